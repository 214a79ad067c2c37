"""What a model does to samples on the host, before the network sees windows of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from purrceptron.contract import HostArray

BLOCK_VALUES = 2**19  # the sums of a block stay in cache


def as_images(shape: tuple[int, ...]) -> tuple[int, int, int] | None:
    """Return the (height, width, channels) of samples of this shape, or None if they are no images."""
    if len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4):
        return shape[0], shape[1], shape[2] if len(shape) == 3 else 1
    return None


@dataclass(frozen=True, eq=False)
class Intake:
    shape: tuple[int, ...]  # of a sample as it was loaded
    reduction: int = 1  # each square of this many pixels a side becomes their mean
    mean: HostArray | None = None  # features that are no images become (x − mean) / spread
    spread: HostArray | None = None
    views: HostArray | None = None  # a prediction is the mean logit of these windows: (top, left, mirrored)
    peaks: tuple[float, float] | None = None  # the scale of float training samples, as `peaks_of` gives it

    @cached_property
    def _image_shape(self) -> tuple[int, int, int]:
        return as_images(self.shape) or (1, 1, math.prod(self.shape))

    def prepare(self, x: HostArray) -> HostArray:
        """Return (samples, height, width, channels). Features that are no images stand as channels."""
        samples = x.reshape(len(x), *self._image_shape)
        if self.mean is None or self.spread is None:
            return _reduce(samples, self.reduction) if self.reduction > 1 else samples
        with np.errstate(all="ignore"):  # an overflow shows in the logits or the loss, with advice
            return np.asarray(((samples - self.mean) / self.spread).astype(x.dtype, copy=False))


@np.errstate(all="ignore")
def _reduce(images: HostArray, factor: int) -> HostArray:
    """Rows and columns that do not fill a square are dropped. Pixels are rounded, with halves going up."""
    count, height, width, channels = images.shape
    height, width, pixels = height // factor, width // factor, images.dtype == np.uint8
    total = np.min_scalar_type(256 * factor**2) if pixels else images.dtype
    reduced = np.empty((count, height, width, channels), images.dtype)
    block = max(1, BLOCK_VALUES // int(np.prod(images.shape[1:])))
    for start in range(0, count, block):
        part = images[start : start + block, : height * factor, : width * factor]
        rows = sum((part[:, row::factor] for row in range(1, factor)), part[:, ::factor].astype(total))
        # NumPy is slow along three channels, so every pixel gets the sum of the square that starts there.
        rows = rows.reshape(len(part), height, -1)
        length = rows.shape[2] - (factor - 1) * channels
        squares = np.zeros_like(rows)
        for column in range(factor):
            squares[..., :length] += rows[..., column * channels : column * channels + length]
        means = (squares + factor**2 // 2) // factor**2 if pixels else squares / factor**2
        for channel in range(channels):
            reduced[start : start + block, ..., channel] = means[..., channel :: factor * channels]
    return reduced
