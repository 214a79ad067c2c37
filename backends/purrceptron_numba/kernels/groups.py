"""Splits a forward product's weights into limbs, a group of units over a block of inputs at a time.

On a few samples, splitting takes longer than multiplying does. So a frozen layer is split only once.
"""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.grid import LIMB_DEPTH, divide_up, round_up
from purrceptron_numba.kernels.limbs import CENTRING, TERMS, Limbs, measure, split
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Scratch, Tasks, kernel
from purrceptron_numba.simd.transposes import transpose
from purrceptron_numba.simd.vector import LANES

WORDS = LIMB_DEPTH // 4


class Group(NamedTuple):
    """A row of `panel` holds the units' lowest limbs, then their next."""

    panel: Buffer
    terms: Buffer


class Shelf(NamedTuple):
    """All of a layer's groups, by their block of inputs and then their units."""

    panels: Buffer
    terms: Buffer


NO_SHELF = Shelf(np.empty((0, 0, 0, 0), np.int32), np.empty((0, 0, 0, 0), np.float32))


def scratch_group(width: int) -> Group:
    return Group(Scratch((WORDS, width), np.int32), Scratch((len(TERMS), round_up(width, LANES)), np.float32))


def scratch_digits(width: int) -> Scratch:
    """A panel's transpose."""
    return Scratch((width, WORDS), np.int32)


def shelf_of(layer: Layer, offset: Buffer, limbs: Limbs, width: int, threads: int) -> Shelf:
    """The frozen layer's. The first call fills it at once, so that no capture repeats that."""
    shelf: Shelf | None = layer.packed
    if shelf is None:
        weights = layer.weights
        places = (divide_up(weights.shape[1], LIMB_DEPTH), divide_up(len(weights), width // len(limbs)))
        shelf = Shelf(*(aligned_zeros((*places, *part.shape), part.dtype) for part in scratch_group(width)))
        stage = _fill(Tasks(places[0], weights.size), limbs, weights, offset, scratch_digits(width), shelf)
        Program([stage], threads).run(1)
        layer.packed = shelf
    return shelf


@inline
def group_at(shelf: Shelf, block: int, place: int) -> Group:
    return Group(shelf.panels[block, place], shelf.terms[block, place])


@kernel
def _fill(task: int, limbs: Limbs, weights: Buffer, offset: Buffer, digits: Buffer, shelf: Shelf) -> None:
    start, stop, units = task * LIMB_DEPTH, (task + 1) * LIMB_DEPTH, len(digits) // len(limbs)
    for place, unit in enumerate(range(0, len(weights), units)):
        group = group_at(shelf, task, place)
        split_group(limbs, weights[unit : unit + units, start:stop], offset[start:stop], digits, group)


@inline
def split_group(limbs: Limbs, weights: Buffer, offset: Buffer, digits: Buffer, group: Group) -> float:
    """Return the highest limb's squared relative error: the group's or, if larger, its mean unit's."""
    units = len(weights)
    errors = energies = shares = 0.0
    coming = measure(weights[0])
    for unit in range(units):
        scale, energy = coming
        if unit + 1 < units:  # first, so that the processor has work while it waits for this unit's scale
            coming = measure(weights[unit + 1])
        rounding = split(limbs, weights[unit], scale, offset, digits[unit::units], group.terms[:, unit])
        if len(limbs) == 1:
            group.terms[CENTRING, unit] = rounding
        error = scale * scale * weights.shape[1] * (1 / 12) if energy else 0.0
        errors, energies, shares = (
            errors + error,
            energies + energy,
            shares + (error / energy if error else 0),
        )
    lanes, words = len(limbs) * units, divide_up(weights.shape[1], 4)
    transpose(digits[:lanes], group.panel[: round_up(words, LANES), : round_up(lanes, LANES)])
    return float(np.maximum(errors / energies, shares / units))
