"""One backend's stream: its memory, its launches, and their capture as CUDA graphs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from purrceptron.contract import BackendError, Buffer, HostArray, Replay
from purrceptron_cupy.card import Card
from purrceptron_cupy.kernel import as_argument, compiled

OUT_OF_MEMORY = 2  # CUDA's error code
BLOCK_THREADS = 256  # of a kernel that loops over elements
BLOCKS_PER_MULTIPROCESSOR = 24  # a whole number of rounds, whether 4, 6 or 8 blocks fit at a time


class CardMemoryError(BackendError):
    """The card has too little free memory."""


class Work(NamedTuple):
    run: Callable[[], None]
    on_host: bool


class Queue:
    """Work runs in the order that it is submitted."""

    def __init__(self, card: Card, real: np.dtype[Any]) -> None:
        self.card, self.real, self.cuda = card, real, card.cupy.cuda
        self._device = self.cuda.Device(card.number)
        with self._device, self.allocating("a CUDA context"):
            self.stream = self.cuda.Stream(non_blocking=True)
        self.runs = 0  # counts replays and uncaptured work: the host may have written between any two
        self._recording: list[Work] | None = None
        self._scratch: dict[tuple[str, DTypeLike], Buffer] = {}

    @contextmanager
    def current(self) -> Iterator[None]:
        """CuPy's current card and stream belong to the thread, which other code shares."""
        with self._device, self.stream:
            yield

    # Memory

    @contextmanager
    def allocating(self, what: str) -> Iterator[None]:
        try:
            yield
        except self.cuda.runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise CardMemoryError(
                f"The {self.card.name} has no memory left for {what}. Close other programs that use it, "
                "choose smaller layers, images or batches, or choose another backend."
            ) from error

    def free_bytes(self) -> int:
        with self.current():
            return int(self.cuda.runtime.memGetInfo()[0])

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """Allocate past CuPy's pool, which would keep the memory for this stream after its last use."""
        size = int(prod(shape)) * np.dtype(dtype).itemsize
        with self.current(), self.allocating(f"another {size / 2**20:,.1f} MiB"):
            pointer = self.cuda.MemoryPointer(self.cuda.Memory(size), 0)
            pointer.memset_async(0, size, self.stream)
            return self.card.cupy.ndarray(shape, dtype, pointer)

    def scratch(self, purpose: str, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """Return a buffer that starts as zeros, and that the next call for this purpose may use again."""
        key, size = (purpose, dtype), prod(shape)
        if key not in self._scratch or len(self._scratch[key]) < size:
            self._scratch[key] = self.zeros((size,), dtype)  # captured work keeps the smaller one alive
        return self._scratch[key][:size].reshape(shape)

    def write(self, buffer: Buffer, values: HostArray) -> None:
        values = np.ascontiguousarray(np.broadcast_to(values, buffer.shape), buffer.dtype)
        with self.current():
            buffer.set(values, self.stream)
            self.stream.synchronize()

    def read(self, buffer: Buffer) -> HostArray:
        with self.current():
            return np.asarray(buffer.get(self.stream))

    # Work

    def launch(self, file: str, name: str, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
        self.submit(self.prepare(file, name, grid, threads, *arguments))

    def launch_over(self, count: int, file: str, name: str, *arguments: Any) -> None:
        """Launch a kernel that shares a loop over `count` elements among its threads."""
        self.launch(file, name, (self.blocks_over(count),), BLOCK_THREADS, *arguments)

    def blocks_over(self, count: int) -> int:
        return max(1, min(-(-count // BLOCK_THREADS), BLOCKS_PER_MULTIPROCESSOR * self.card.multiprocessors))

    def prepare(
        self, file: str, name: str, grid: tuple[int, ...], threads: int, *arguments: Any
    ) -> Callable[[], None]:
        """Compile a kernel, and return its launch, which keeps the buffers in its arguments alive."""
        with self.current():
            kernel = compiled(self.card, file, name, self.real)
        return lambda: kernel(grid, (threads,), tuple(map(as_argument, arguments)))

    def submit(self, run: Callable[[], None], *, on_host: bool = False) -> None:
        """Run this with the stream current, now or in each replay. Work `on_host` stays out of graphs."""
        if self._recording is not None:
            self._recording.append(Work(run, on_host))
            return
        self.runs += 1
        with self.current():
            run()

    def capture(self, calls: Callable[[], None]) -> Replay:
        """List the work first, and only then show it to CUDA.

        So all compiling and allocating is over before CUDA's capture, which allows neither, begins.
        Without work on the host the result is a single graph.
        """
        recording = self._recording = []
        try:
            calls()
        finally:
            self._recording = None
        program: list[Callable[[], None]] = []
        for on_host, stretch in groupby(recording, key=lambda work: work.on_host):
            runs = [work.run for work in stretch]
            program += runs if on_host else [partial(self._launch_graph, self._graph(runs), runs)]

        def replay(times: int) -> None:
            self.runs += 1
            with self.current():
                for _ in range(times):
                    for run in program:
                        run()

        return replay

    def _graph(self, runs: list[Callable[[], None]]) -> Any:
        with self.current():
            self.stream.begin_capture()  # in CuPy's relaxed mode, which lets other threads allocate
            try:
                for run in runs:
                    run()
            finally:
                graph = self.stream.end_capture()
        return graph

    def _launch_graph(self, graph: Any, _owners: object) -> None:
        """A graph holds bare addresses, so the launches that own their buffers must live as long."""
        graph.launch(self.stream)
