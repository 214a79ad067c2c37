"""Brings chunks of samples to the first dense layer."""

from typing import Any

import numpy as np

from purrceptron.contract import Activation, Backend, Buffer, HostArray, Layout
from purrceptron.core.stack import Stack


def make_picks(samples: HostArray, views: HostArray | None = None) -> HostArray:
    """Return what `gather` takes: rows of (sample, top, left, mirrored), from views of the last three."""
    picks = np.zeros((len(samples), 4), np.int32)
    picks[:, 0] = samples
    if views is not None:
        picks[:, 1:] = views
    return picks


class Feed:
    """Serves up to `rows` samples at a time. A result is valid until the next call."""

    def __init__(self, backend: Backend, stack: Stack, rows: int) -> None:
        self.backend = backend
        self.dtype = np.dtype(np.uint8) if stack.encoding.pixels else backend.dtype
        self._window = stack.window
        self._projection = None
        if stack.projection is not None:
            components, features = stack.projection.shape
            layout = Layout((features, components), bias=False)
            projection = backend.parameters(layout, stack.projection.ravel(), stack.encoding)
            (self._projection,) = projection.freeze().layers
            self._projected = backend.zeros((rows, components), backend.dtype)

    def make_batch(self, rows: int) -> Buffer:
        """Room for this many windows."""
        return self.backend.zeros((rows, *self._window), self.dtype)

    def cast(self, samples: HostArray) -> HostArray:
        if samples.dtype == self.dtype:
            return samples
        with np.errstate(over="ignore"):  # a float too large for its type shows in the result
            return samples.astype(self.dtype, order="C")

    def hold(self, samples: HostArray) -> Any:
        return self.backend.hold(np.ascontiguousarray(self.cast(samples)))

    def stored(self, held: Any, start: int, stop: int) -> Buffer:
        """These samples, whole and in place."""
        return self.project(self.backend.rows(held, start, stop))

    def project(self, batch: Buffer) -> Buffer:
        x = batch.reshape(len(batch), -1)
        if self._projection is None:
            return x
        projected = self._projected[: len(x)]
        self.backend.layer_forward(self._projection, x, Activation.IDENTITY, projected)
        return projected
