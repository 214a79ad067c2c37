"""Where `mixed` may round the first layer's deltas so coarsely that nearly all fit their lower limb.

Tiles then skip the higher one, which holds only the tails. The step follows the typical delta, not the
largest, so the error is the same however heavy those are. But small deltas lose most of their digits, and so
every sum needs many terms of about one size: many of the unit's deltas, and many of the pixel's values.
"""

import math
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import Axis, part
from purrceptron_numba.kernels.limbs import measure
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.zeros import count_non_zeros
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, load_whole, store, store_whole
from purrceptron_numba.simd.vector import LANES, absolute, convert, count_true, sum_lanes

COARSE_ERROR = 6e-3  # of the 1e-2 that `mixed` promises
# (Σ|v|)² / Σv² counts the values that carry a sum. Of normally distributed ones, that is 64%.
ENOUGH_DELTAS, ENOUGH_SHARE = 32, 0.4
GLANCE = 32  # samples


class Survey(NamedTuple):
    even: Buffer  # for each span of the pixels, whether enough samples carry all of their sums
    brightness: Buffer  # each pixel's mean


def survey_pixels(resources: Resources, pixels: Buffer, offset: Buffer) -> tuple[Stage, Survey]:
    """The stage fills the survey, from a glance at some of the samples."""
    tasks, spans = resources.spans(pixels.shape[1], GLANCE * pixels.shape[1] / 4)
    survey = Survey(
        resources.temporary("even", (spans.parts,), np.int64),
        resources.temporary("brightness", pixels.shape[1:], np.float32),
    )
    return _survey(tasks, spans, pixels, offset, survey, Scratch((2, spans.block), np.float32)), survey


@inline
def coarse_scale(deltas: Buffer) -> float:
    """The scale at which two limbs err by `COARSE_ERROR` at most or, where few deltas count, the finest."""
    sizes, count = convert(0, np.float32), 0
    for k in range(0, len(deltas), LANES):
        some = load(deltas, k)
        sizes, count = sizes + absolute(some), count + count_non_zeros(some)  # zeros round exactly
    finest, energy = measure(deltas)
    if np.float64(sum_lanes(sizes)) ** 2 > ENOUGH_DELTAS * energy:
        return max(finest, 256 * min(finest, COARSE_ERROR * math.sqrt(12 * energy / count)))
    return finest


@kernel
def _survey(task: int, spans: Axis, pixels: Buffer, offset: Buffer, out: Survey, sums: Buffer) -> None:
    left, right = part(spans, task)
    sums[:] = 0
    for glance in range(GLANCE):
        sample, means = pixels[glance * len(pixels) // GLANCE, left:right], offset[left:right]
        for j in range(0, right - left, LANES):
            x = convert(load(sample, j), np.float32)
            size = absolute(x - load(means, j)) if len(offset) else x
            store_whole(sums, (0, j), load_whole(sums, (0, j)) + size)
            store_whole(sums, (1, j), load_whole(sums, (1, j)) + size * size)
    even = 0
    for j in range(0, right - left, LANES):
        sizes, squares = load_whole(sums, (0, j)), load_whole(sums, (1, j))
        even += count_true(sizes * sizes > squares * (ENOUGH_SHARE * GLANCE))
        store(out.brightness, left + j, sizes * (1 / GLANCE))
    out.even[task] = even == right - left
