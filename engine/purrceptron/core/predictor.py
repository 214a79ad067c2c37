"""The forward pass over any number of samples."""

import math
import threading

import numpy as np

from purrceptron.contract import Backend, Buffer, HostArray, Parameters
from purrceptron.core.feed import Feed, make_picks
from purrceptron.core.passes import Forward
from purrceptron.core.stack import Stack

MOST_ROWS, BLOCK_CHUNKS = 8_192, 4
COPIED_BYTES = 2**22  # copying this much into place takes about as long as making a pass's calls


class Predictor:
    """Keeps a stack on the device between calls. Threads may share one."""

    def __init__(self, backend: Backend, stack: Stack, parameters: Parameters | None = None) -> None:
        """Given `parameters` that are being trained, it follows them."""
        self.backend, self._stack = backend, stack
        self._rows = min(backend.prediction_rows(*stack.path), MOST_ROWS)
        self._feed = Feed(backend, stack, self._rows)
        parameters = parameters or stack.place(backend).freeze()
        self._passes = Forward(backend, parameters, stack.activation, self._rows)
        self._few_rows = min(
            self._rows, COPIED_BYTES // (math.prod(stack.window) * self._feed.dtype.itemsize)
        )
        self._captured: dict[int, _Captured] = {}
        self._rooms: dict[int, tuple[Buffer, Buffer]] = {}
        self._step = backend.zeros((1,), np.int64)
        self._lock = threading.Lock()

    def logits(self, samples: HostArray, views: HostArray | None = None) -> HostArray:
        """Return (samples, outputs). With views, rows of (top, left, mirrored), return their mean."""
        with self._lock:
            if views is None and 0 < len(samples) <= self._few_rows:
                captured, rows = self._capture_for(len(samples)), len(samples)
                self.backend.write(
                    captured.batch[:rows], self._feed.cast(samples).reshape(rows, *self._stack.window)
                )
                return captured.logits(rows)
            logits = np.empty((len(samples), self._stack.layout.widths[-1]), self.backend.dtype)
            # Floats may need a cast, and a card an upload. A block at a time keeps both small.
            block = BLOCK_CHUNKS * self._rows
            for start in range(0, len(samples), block):
                part = samples[start : start + block]
                logits[start : start + block] = (
                    self._whole(part) if views is None else self._viewed(part, views)
                )
            return logits

    def _whole(self, samples: HostArray) -> HostArray:
        held, logits = self._feed.hold(samples), self._make_logits(len(samples))
        for start in range(0, len(samples), self._rows):
            stop = min(start + self._rows, len(samples))
            self._passes.forward(self._feed.stored(held, start, stop), logits=logits[start:stop])
        return self.backend.read(logits)

    def _viewed(self, samples: HostArray, views: HostArray) -> HostArray:
        backend, held, count = self.backend, self._feed.hold(samples), len(samples)
        picks = make_picks(np.arange(count).repeat(len(views)), np.tile(views, (count, 1)))
        table, logits = backend.upload(picks[np.newaxis], np.int32), []
        for start in range(0, len(picks), self._rows):
            rows = min(self._rows, len(picks) - start)
            captured = self._capture_for(rows)
            backend.gather(held, table[:, start : start + rows], self._step, captured.batch[:rows])
            logits.append(captured.logits(rows))
        with np.errstate(all="ignore"):  # callers check that logits are finite, and say what to do
            return np.asarray(np.concatenate(logits).reshape(count, len(views), -1).mean(axis=1))

    def _capture_for(self, rows: int) -> "_Captured":
        """Sizes are rounded up by at most an eighth, so that a few dozen captures serve all."""
        grain = 1 << max(rows.bit_length() - 4, 0)
        size = min(rows + -rows % grain, self._rows)
        if size not in self._captured:
            room = min(1 << (size - 1).bit_length(), self._rows)
            if room not in self._rooms:
                self._rooms[room] = self._feed.make_batch(room), self._make_logits(room)
            batch, logits = self._rooms[room]
            self._captured[size] = _Captured(self._feed, self._passes, batch[:size], logits[:size])
        return self._captured[size]

    def _make_logits(self, rows: int) -> Buffer:
        return self.backend.zeros((rows, self._stack.layout.widths[-1]), self.backend.dtype)


class _Captured:
    """The forward pass on whatever `batch` holds. For a few rows, its calls cost more than its sums."""

    def __init__(self, feed: Feed, passes: Forward, batch: Buffer, logits: Buffer) -> None:
        self.batch, self._logits, self._backend = batch, logits, feed.backend

        def calls() -> None:
            passes.forward(feed.project(batch), logits=logits)

        self._replay = feed.backend.capture(calls)

    def logits(self, rows: int) -> HostArray:
        self._replay(1)
        return self._backend.read(self._logits)[:rows]
