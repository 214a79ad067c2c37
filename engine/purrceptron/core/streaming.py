"""A step whose samples stay on the host, for those that are sparse or are replaced between epochs."""

from functools import partial
from typing import Any

from purrceptron.contract import Buffer, Replay
from purrceptron.core.step import Step

CHUNK_VALUES = 2**22


class StreamedStep(Step):
    """The host sends each chunk as it is needed. Batches must be picked, and the samples are taken whole.

    `samples` is an array or a SciPy CSR matrix of (samples, features). Any of that shape may take its place.
    """

    def capture(self, rows: int) -> Replay:
        backend, starts = self.backend, range(0, rows, self.chunk_rows)
        chunks = {start: backend.capture(partial(self.add_gradient, start, rows)) for start in starts}
        update = backend.capture(self.update)

        def replay(times: int) -> None:
            first = int(backend.read(self.number)[0])
            for number in range(first, first + times):
                batch = number % self.batches
                picked = backend.read(self.picks[batch : batch + 1])[0, :rows, 0]
                for start, add_gradient in chunks.items():
                    self._send(self.samples[picked[start : start + self.chunk_rows]])
                    add_gradient(1)
                update(1)

        return replay

    def _send(self, chunk: Any) -> None:
        dense = chunk.toarray() if hasattr(chunk, "toarray") else chunk
        self.backend.write(self._inputs(0, len(dense)), dense)

    def _most_rows(self) -> int:
        """However wide the samples, a dense chunk of them need be no larger than the first layer."""
        features, units = self.stack.layout.widths[:2]
        return min(super()._most_rows(), max(units, CHUNK_VALUES // features))

    def _hold(self, samples: Any) -> Any:
        return samples

    def _inputs(self, start: int, stop: int) -> Buffer:
        return self.batch[: stop - start].reshape(stop - start, -1)
