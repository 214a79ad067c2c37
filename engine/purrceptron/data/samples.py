"""Arrays of samples, in the two kinds that kernels take: uint8 pixels and floats."""

import logging
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from purrceptron.errors import DataError

Samples = NDArray[Any]
Peaks = tuple[float, float]  # the largest magnitude in the dimmest sample that is not blank, and in any

COURSE_LAYOUT = "x seems to have the (pixels, samples) layout, but samples come first here: pass x.T."
BLACKENED = "uint16 images span 0–65535, so these, all below 256, become black. Pass 8-bit images as uint8."
BRIGHT = 32  # values that reach this are not on a scale of 0–1
GROSSLY = 20  # times the largest training value
FEWEST_PIXELS = 64  # fewer features make a table, where one far outlier is nothing strange

log = logging.getLogger(__name__)


def as_samples(x: ArrayLike) -> Samples:
    """`x` as finite, C-contiguous uint8, float32 or float64, channels last. Copies only if it must."""
    array = _numbers(x)
    if _is_deep(array) and array.max(initial=0) <= 255 and array.any():
        raise DataError(BLACKENED)
    # Images are pixels in any integer type. Tables of counts are plain numbers.
    images = array.ndim >= 3 and array.dtype.kind in "iu"
    pixels = array.dtype == np.uint8 or _is_deep(array) or (images and _fits_a_byte(array))
    return np.ascontiguousarray(_pixels(array) if pixels else _floats(array))


def match_samples(x: ArrayLike, shape: tuple[int, ...], pixels: bool, peaks: Peaks | None = None) -> Samples:
    """`x` as samples of this shape: uint8 for a model that was trained on `pixels`, otherwise floats.

    The model's kind decides what integers stand for, so that no sample's fate depends on its batch.
    """
    if pixels and type(x) is np.ndarray and x.dtype == np.uint8 and x.shape[1:] == shape:
        return x  # the usual case; for one image, the checks below would show in the time
    samples = _reshaped(_numbers(x), tuple(shape))
    if pixels:
        return np.ascontiguousarray(_pixels(samples))
    if samples.dtype == np.uint8 and not (peaks and peaks[1] >= BRIGHT):
        raise DataError(
            "The model was trained on floats, and got uint8 pixels. "
            "Pass floats in the range that it was trained on, such as x / 255 for 0–1."
        )
    samples = np.ascontiguousarray(_floats(samples))
    if peaks:
        _check_scale(samples, *peaks)
    return samples


def peaks_of(x: Samples) -> Peaks | None:
    """The scale of training samples that may be images in floats, for `match_samples` to hold others to."""
    if x.dtype == np.uint8 or (x.ndim < 3 and x.shape[1] < FEWEST_PIXELS):
        return None
    peaks = _peaks(x)
    return (float(peaks[peaks > 0].min()), float(peaks.max())) if peaks.any() else None


def _numbers(x: ArrayLike) -> Samples:
    """Integers or finite floats, channels last."""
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
    return _finite(array) if array.dtype.kind == "f" else array


def _finite(array: Samples) -> Samples:
    array = array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    # The extremes show NaN and infinity too, and need no array as large as x.
    if not np.isfinite([array.min(initial=0), array.max(initial=0)]).all():
        row = next(row for row, sample in enumerate(array) if not np.isfinite(sample).all())
        found = "NaN" if np.isnan(array[row]).any() else "infinity"
        raise DataError(f"x holds {found}, first in sample {row}. Remove or fill in such values.")
    return array


def _floats(array: Samples) -> Samples:
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


def _is_deep(array: Samples) -> bool:
    return array.ndim >= 3 and array.dtype.name == "uint16"


def _fits_a_byte(array: Samples) -> bool:
    return bool(array.min(initial=0) >= 0 and array.max(initial=0) <= 255)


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


def _pixels(samples: Samples) -> Samples:
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype == bool:
        raise DataError("The model was trained on pixels, and x is boolean. Pass uint8, as in training.")
    if _is_deep(samples):
        if 0 < samples.max(initial=0) <= 255:  # they may be dark ones, which must not fail for being alone
            log.warning(BLACKENED)
        return (samples >> 8).astype(np.uint8)
    if _fits_a_byte(samples):
        if samples.dtype.kind != "f":
            return samples.astype(np.uint8)
        if (high := samples.max(initial=0)) <= 1:
            return _rounded(samples * 255)
        # Fractions that reach only a little past 1 are standardised or overshot values, not dark pixels.
        if high >= BRIGHT or not (samples % 1).any():
            return _rounded(samples)
    raise DataError(
        f"The model was trained on pixels, and x ranges from {samples.min():g} to {samples.max():g}. "
        "Pass uint8 pixels, or floats in 0–1 or 0–255."
    )


def _rounded(values: Samples) -> Samples:
    return np.rint(values, out=np.empty(values.shape, np.uint8), casting="unsafe")


def _check_scale(samples: Samples, dimmest: float, brightest: float) -> None:
    """Refuse 0–255 for 0–1, and the reverse. A dark image in 0–255 has whole numbers, or passes 1."""
    peaks = _peaks(samples)
    peak = float(peaks.max(initial=0))
    too_large = 2 * np.count_nonzero(peaks / GROSSLY > brightest) > len(peaks)
    too_small = peak <= 1 <= dimmest and brightest >= BRIGHT and (samples % 1).any()
    if too_large or too_small:
        raise DataError(
            f"The model was trained on floats that reach {brightest:g}, and x reaches {peak:g}. "
            f"Scale it as the training samples were, such as x {'/' if too_large else '*'} 255."
        )


def _peaks(samples: Samples) -> Samples:
    axes = tuple(range(1, samples.ndim))
    return np.asarray(np.maximum(samples.max(axes), -samples.min(axes)), np.float64)
