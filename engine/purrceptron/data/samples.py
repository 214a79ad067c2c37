"""Arrays of samples, in the two kinds that kernels take: uint8 pixels and floats."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from purrceptron.errors import DataError

Samples = NDArray[Any]

COURSE_LAYOUT = "x seems to have the (pixels, samples) layout, but samples come first here: pass x.T."


def as_samples(x: ArrayLike) -> Samples:
    """`x` as finite, C-contiguous uint8, float32 or float64, channels last. Copies only if it must."""
    try:
        array = np.asarray(x)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (ValueError, TypeError) as error:
        raise DataError("x must hold numbers, in samples that all have the same shape.") from error
    if array.dtype.kind not in "biuf":
        raise DataError(f"x must hold real numbers, not values of type {array.dtype}.")
    if array.ndim == 0 or 0 in array.shape[1:]:
        raise DataError(f"x must have the shape (samples, ...), with values in each, not {array.shape}.")
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
        array = np.moveaxis(array, 1, 3)
    if array.dtype != np.uint8:
        array = _finite(array) if array.dtype.kind == "f" else _from_integers(array)
    return np.ascontiguousarray(array)


def match_samples(x: ArrayLike, shape: tuple[int, ...], pixels: bool) -> Samples:
    """`x` as samples of this shape: uint8 for a model that was trained on `pixels`, otherwise floats."""
    if pixels and type(x) is np.ndarray and x.dtype == np.uint8 and x.shape[1:] == shape:
        return x  # the usual case; for one image, the checks below would show in the time
    samples = _reshaped(as_samples(x), tuple(shape))
    if pixels and samples.dtype != np.uint8:
        return _pixels_from_floats(samples)
    if not pixels and samples.dtype == np.uint8:
        raise DataError(
            "The model was trained on floats, and got whole-number pixels in 0–255. "
            "Pass floats in the range that it was trained on, such as x / 255 for 0–1."
        )
    return samples


def _finite(array: Samples) -> Samples:
    array = array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    # The extremes show NaN and infinity too, and need no array as large as x.
    if not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
        row = next(row for row, sample in enumerate(array) if not np.isfinite(sample).all())
        found = "NaN" if np.isnan(array[row]).any() else "infinity"
        raise DataError(f"x holds {found}, first in sample {row}. Remove or fill in such values.")
    return array


def _from_integers(array: Samples) -> Samples:
    """Images are pixels in any integer type. Tables of counts, and masks of 0 and 1, are plain numbers."""
    if array.ndim >= 3 and array.min(initial=0) >= 0:
        peak = array.max(initial=0)
        if 1 < peak <= 255:
            return array.astype(np.uint8)
        if peak > 255 and array.dtype.name == "uint16":
            return (array >> 8).astype(np.uint8)
    return array.astype(np.result_type(array.dtype, np.float32))


def _reshaped(samples: Samples, shape: tuple[int, ...]) -> Samples:
    given, values = samples.shape[1:], math.prod(shape)
    flat = 1 in (len(given), len(shape)) and math.prod(given) == values
    if given == shape or flat or _squeezed(given) == _squeezed(shape):
        return samples.reshape(len(samples), *shape)
    if samples.shape == (values,) or _squeezed(samples.shape) == _squeezed(shape):
        return samples.reshape(1, *shape)
    if samples.ndim == 2 and len(samples) == values:
        raise DataError(COURSE_LAYOUT)
    channels_first = len(shape) == 3 and samples.shape[-3:] == (shape[2], *shape[:2])
    hint = " Its channels come first: move them last." if channels_first else ""
    raise DataError(f"The model takes samples of shape {shape}, and x has shape {samples.shape}.{hint}")


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A grey image is the same with or without its channel axis."""
    return shape[:2] if shape[2:] == (1,) else shape


def _pixels_from_floats(samples: Samples) -> Samples:
    low, high = samples.min(initial=0), samples.max(initial=0)
    if low >= 0 and high <= 1:
        return _rounded(samples * 255)
    # Fractions that reach only a little past 1 are standardised or overshot values, not dark pixels.
    if low >= 0 and high <= 255 and (high >= 32 or not (samples % 1).any()):
        return _rounded(samples)
    raise DataError(
        f"The model was trained on pixels, and x ranges from {samples.min():g} to {samples.max():g}. "
        "Pass uint8 pixels, or floats in 0–1 or 0–255."
    )


def _rounded(values: Samples) -> Samples:
    return np.rint(values, out=np.empty(values.shape, np.uint8), casting="unsafe")
