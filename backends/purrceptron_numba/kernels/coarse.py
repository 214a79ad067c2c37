"""Where `mixed` may round the first layer's deltas so coarsely that nearly all fit their lower limb.

Tiles then skip the higher one, which holds only the tails. Small deltas lose most of their digits, so every
sum needs many terms of about one size, whose errors are independent. All other units keep the finest scale.
"""

import math
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import Axis, part
from purrceptron_numba.kernels.limbs import CENTRING, Limbs, measure, split
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.zeros import count_non_zeros
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, load_whole, store, store_whole
from purrceptron_numba.simd.vector import LANES, absolute, convert, count_true, maximum, sum_lanes

COARSE_ERROR = 6e-3  # to be expected, of the 1e-2 that `mixed` promises
COARSE_STEP = COARSE_ERROR * math.sqrt(12)  # rounding errs by 1/√12 of a step
# (Σ|v|)² / Σv² counts the values that carry a sum. Of normally distributed ones, that is 64%.
ENOUGH_DELTAS, ENOUGH_SHARE = 32, 0.4
ENOUGH_SIDE = 16  # units and pixels, over which a norm averages
GLANCE = 32  # samples
LIMB = 256  # steps of the lower limb in one of the higher


class Survey(NamedTuple):
    even: Buffer  # for each span of the pixels, whether enough samples carry all of their sums
    brightness: Buffer  # each pixel's mean, where there is no offset


def survey_pixels(resources: Resources, pixels: Buffer, offset: Buffer) -> tuple[Stage, Survey]:
    """The stage fills the survey, from a glance at some of the samples."""
    tasks, spans = resources.spans(pixels.shape[1], GLANCE * pixels.shape[1] / 4)
    survey = Survey(
        resources.temporary("even", (spans.parts,), np.int64),
        resources.temporary("brightness", pixels.shape[1:], np.float32),
    )
    return _survey(tasks, spans, pixels, offset, survey, Scratch((2, spans.block), np.float32)), survey


def may_be_coarse(limbs: Limbs, samples: int, pixels: int, units: int) -> bool:
    return len(limbs) == 2 and samples >= 2 * ENOUGH_DELTAS and min(pixels, units) >= ENOUGH_SIDE


@inline
def split_unit(limbs: Limbs, deltas: Buffer, even: bool, ones: Buffer, digits: Buffer, terms: Buffer) -> None:
    """`split` a unit's deltas: coarsely if they allow it, and the survey found the pixels `even`."""
    finest, energy = measure(deltas)
    scale = coarse_scale(deltas, finest, energy) if even else finest
    errors = split(limbs, deltas, scale, ones, digits, terms)
    if scale > finest:
        if _adds_up(errors, len(deltas)):
            split(limbs, deltas, finest, ones, digits, terms)
        elif not len(ones):  # the pixels' brightness then stands for an offset
            terms[CENTRING] = errors


@inline
def coarse_scale(deltas: Buffer, finest: float, energy: float) -> float:
    """The scale of two limbs, from what `measure` returned. It follows the typical delta, not the largest."""
    sizes, count = convert(0, np.float32), 0
    for k in range(0, len(deltas), LANES):
        some = absolute(load(deltas, k))
        sizes, count = sizes + some, count + count_non_zeros(some)  # zeros round exactly
    if np.float64(sum_lanes(sizes)) ** 2 > max(ENOUGH_DELTAS, ENOUGH_SHARE * count) * energy:
        return max(finest, LIMB * min(finest, COARSE_STEP * math.sqrt(energy / count)))
    return finest


@inline
def _adds_up(errors: float, deltas: int) -> bool:
    """Whether a sum from `split` is three times what chance gives. Equal deltas all round the same way."""
    return (LIMB * errors) ** 2 > 3**2 * deltas / 12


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
        # A pixel that stays within a shade of its offset cancels too much.
        even += count_true(sizes * sizes > maximum(squares * ENOUGH_SHARE, GLANCE) * GLANCE)
        store(out.brightness, left + j, sizes * (1 / GLANCE))
    out.even[task] = even == right - left
