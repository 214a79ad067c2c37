"""The forward pass over any number of samples."""

import threading
from functools import cached_property

import numpy as np

from purrceptron.contract import Backend, Buffer, HostArray, Parameters, Replay
from purrceptron.core.feed import Feed, make_picks
from purrceptron.core.passes import Forward
from purrceptron.core.stack import Stack

MOST_ROWS = 4_096


class Predictor:
    """Keeps a stack on the device between calls. Threads may share one."""

    def __init__(self, backend: Backend, stack: Stack, parameters: Parameters | None = None) -> None:
        """Given `parameters` that are being trained, it follows them."""
        self.backend, self._stack = backend, stack
        self._rows = min(backend.prediction_rows(*stack.path), MOST_ROWS)
        self._feed = Feed(backend, stack, self._rows)
        self._passes = Forward(backend, parameters or stack.place(backend), stack.activation, self._rows)
        self._lock = threading.Lock()

    def logits(self, samples: HostArray, views: HostArray | None = None) -> HostArray:
        """Return (samples, outputs). With views, rows of (top, left, mirrored), return their mean."""
        with self._lock:
            if views is None and len(samples) == 1:
                x, replay, logits = self._single
                self.backend.write(x, samples.reshape(x.shape))
                replay(1)
                return self.backend.read(logits)
            logits = np.empty((len(samples), self._stack.layout.widths[-1]), self.backend.dtype)
            # Floats may need a cast, and a card an upload. A block at a time keeps both small.
            block = 4 * self._rows
            for start in range(0, len(samples), block):
                part = samples[start : start + block]
                logits[start : start + block] = (
                    self._whole(part) if views is None else self._viewed(part, views)
                )
            return logits

    def _whole(self, samples: HostArray) -> HostArray:
        held, starts = self._feed.hold(samples), range(0, len(samples), self._rows)
        chunks = (self._feed.stored(held, start, min(start + self._rows, len(samples))) for start in starts)
        return np.concatenate([self._read_logits(chunk) for chunk in chunks])

    def _viewed(self, samples: HostArray, views: HostArray) -> HostArray:
        backend, held, count = self.backend, self._feed.hold(samples), len(samples)
        picks = make_picks(np.arange(count).repeat(len(views)), np.tile(views, (count, 1)))
        table, step = backend.upload(picks[np.newaxis], np.int32), backend.zeros((1,), np.int64)
        starts = range(0, len(picks), self._rows)
        chunks = (self._feed.picked(held, table[:, start : start + self._rows], step) for start in starts)
        logits = np.concatenate([self._read_logits(chunk) for chunk in chunks])
        with np.errstate(all="ignore"):  # callers check that logits are finite, and say what to do
            return np.asarray(logits.reshape(count, len(views), -1).mean(axis=1))

    def _read_logits(self, x: Buffer) -> HostArray:
        return self.backend.read(self._passes.forward(x)[-1])

    @cached_property
    def _single(self) -> tuple[Buffer, Replay, Buffer]:
        """For one sample the calls cost more than the sums, so they are captured."""
        x = self.backend.zeros((1, int(np.prod(self._stack.window))), self._feed.dtype)
        replay = self.backend.capture(lambda: self._forward_only(x))
        return x, replay, self._passes.logits(1)

    def _forward_only(self, x: Buffer) -> None:
        self._passes.forward(self._feed.project(x))
