"""Serves a data set that is too large for the card from the host's memory.

The host fills one pinned buffer while the other crosses the bus, on a stream of its own, and the card
computes on the batch before. Batches arrive in one landing buffer, and the first thing that the card does
with each is to move it on, which makes room for the next.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from purrceptron.contract import Buffer, HostArray
from purrceptron_cupy.queue import Queue


class Streamer:
    """Its methods submit work on the host, which a replay does anew between its graphs."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        with queue.current():
            self._bus = queue.cuda.Stream(non_blocking=True)
            self._sent = [queue.cuda.Event(disable_timing=True) for _ in range(2)]
            self._moved_on = queue.cuda.Event(disable_timing=True)
        self._pinned: list[HostArray] = []
        self._landing: Buffer = None
        self._turn = 0
        self._copies: dict[tuple[int, tuple[int, ...]], HostArray] = {}
        self._copies_run = -1

    def rows(self, samples: HostArray) -> Buffer:
        out = self._queue.scratch("rows", (len(samples), prod(samples.shape[1:])), samples.dtype)

        def move_on(landed: Buffer) -> None:
            out.data.copy_from_device_async(landed.data, out.nbytes, self._queue.stream)

        self._submit(samples, len(samples), lambda pinned: np.copyto(pinned, samples), move_on)
        return out

    def gather(self, samples: HostArray, picks: Buffer, step: Buffer, cut: Callable[[Buffer], None]) -> None:
        """Send the picked samples whole and in order, for the card to `cut` their windows."""

        def fill(pinned: HostArray) -> None:
            chosen = self._copy_of(picks)[self._copy_of(step)[0] % len(picks), :, 0]
            np.take(samples, chosen, axis=0, out=pinned, mode="clip")  # "raise" would copy twice

        self._submit(samples, picks.shape[1], fill, cut)

    def before_advance(self, step: Buffer) -> None:
        def advance() -> None:
            self._copy_of(step)[0] += 1

        self._queue.submit(advance, on_host=True)

    def _copy_of(self, buffer: Buffer) -> HostArray:
        """A read waits for the card, so a replay reads each table once and counts the steps by itself."""
        if self._copies_run != self._queue.runs:
            self._copies, self._copies_run = {}, self._queue.runs
        key = (buffer.data.ptr, buffer.shape)
        if key not in self._copies:
            self._copies[key] = self._queue.read(buffer)
        return self._copies[key]

    def _submit(
        self,
        samples: HostArray,
        count: int,
        fill: Callable[[HostArray], Any],
        move_on: Callable[[Buffer], None],
    ) -> None:
        shape, stream = (count, *samples.shape[1:]), self._queue.stream
        size = prod(shape) * samples.itemsize
        self._reserve(size)

        def send() -> None:
            self._turn = 1 - self._turn
            pinned, sent, landed = (
                self._pinned[self._turn][:size],
                self._sent[self._turn],
                self._landing[:size],
            )
            sent.synchronize()
            fill(pinned.view(samples.dtype).reshape(shape))
            self._bus.wait_event(self._moved_on)
            landed.set(pinned, self._bus)
            sent.record(self._bus)
            stream.wait_event(sent)
            move_on(landed)
            self._moved_on.record(stream)

        self._queue.submit(send, on_host=True)

    def _reserve(self, size: int) -> None:
        if self._landing is not None and len(self._landing) >= size:
            return
        queue = self._queue
        with queue.current(), queue.allocating("streaming"):
            self._bus.synchronize()
            self._pinned = [
                np.frombuffer(queue.cuda.alloc_pinned_memory(size), np.uint8, size) for _ in range(2)
            ]
            self._landing = queue.zeros((size,), np.uint8)
            self._moved_on.record(queue.stream)  # the bus must not overtake the zeros
