"""Finds the steps of a tile at which all of its rows are zero. Leaving those out changes no sum.

ReLU zeroes half of its values, but not at random: most units are on for nearly all samples, or for nearly
none. So a tile of samples often shares its zeros, and so does a tile of units that are equally often on.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Sink, anticipate, finish
from purrceptron_numba.kernels.grid import SORTED_WORDS, round_up
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch
from purrceptron_numba.simd.access import load, load_first, load_whole, store_whole
from purrceptron_numba.simd.tiles import EVERY_STEP
from purrceptron_numba.simd.vector import LANES, Vector, bits, compress, count_true, lane_numbers


class Strips(NamedTuple):
    """Room to take a gradient's units in strips, from the most often on to the least."""

    order: Buffer
    counts: Buffer
    places: Buffer
    rows: Buffer
    steps: Buffer


def scratch_steps(*lists: int) -> Scratch:
    return Scratch((*lists, len(EVERY_STEP) + LANES), EVERY_STEP.dtype)


def scratch_strips(units: int, rows: int, words: int, word: DTypeLike) -> Strips:
    numbers = (Scratch((size,), np.int32) for size in (units, units, words + 2))
    return Strips(*numbers, Scratch((rows, round_up(words, LANES)), word), scratch_steps())


@inline
def list_steps(rows: Buffer, steps: Buffer) -> int:
    """Write the numbers of the columns that are not all zero, and return how many there are."""
    count, whole = 0, rows.shape[1] // LANES * LANES
    for k in range(0, whole, LANES):
        count = _append(_any_row(rows, k, LANES), k, steps, count)
    if whole < rows.shape[1]:
        count = _append(_any_row(rows, whole, rows.shape[1] - whole), whole, steps, count)
    return count


@inline
def shows_zeros(row: Buffer) -> bool:
    """A glance, which spares dense inputs their lists."""
    return bool(count_true(bits(load(row, 0)) > 0) < min(len(row), LANES))


@inline
def sort_units(rows: Buffer, words: int, strip: int, strips: Strips) -> None:
    """Order the rows by their zeros, so that strips are alike. Rows are padded to whole vectors."""
    counts, places = strips.counts, strips.places
    if words < SORTED_WORDS:
        for unit in range(len(rows)):
            strips.order[unit] = unit
        return
    places[: words + 2] = 0
    for unit in range(len(rows)):
        zeros = words
        for k in range(0, words, LANES):
            zeros -= count_true(bits(load_whole(rows, (unit, k))) > 0)
        counts[unit] = zeros
        places[zeros + 1] += 1
    for zeros in range(words):
        places[zeros + 1] += places[zeros]
    whole = len(rows) // strip
    for unit in range(len(rows)):
        number, place = divmod(places[counts[unit]], strip)
        places[counts[unit]] += 1
        if number < whole:
            number = min(2 * number, 2 * (whole - number) - 1)
        strips.order[number * strip + place] = unit


@inline
def take_strip(rows: Buffer, each: int, units: Buffer, words: int, strips: Strips) -> int:
    """Copy these units' rows, of which they have `each`, and list their steps. Return how many those are."""
    for place in range(len(units)):
        for i in range(each):
            source, target = rows[each * units[place] + i], strips.rows[each * place + i]
            for k in range(0, words, LANES):
                store_whole(target, k, load_whole(source, k))
    return list_steps(strips.rows[: each * len(units), : round_up(words, LANES)], strips.steps)


@inline
def finish_strip(sink: Sink, sums: Buffer, units: Buffer, top: int, left: int, out: Buffer) -> None:
    for place in range(len(units)):
        unit = units[place]
        finish(sink, sums[place:], top + unit, left, out[unit : unit + 1])


@inline
def anticipate_strip(sink: Sink, wishes: Buffer, units: Buffer, top: int, left: int, out: Buffer) -> None:
    for unit in units[::-1]:
        anticipate(sink, wishes, top + unit, left, out[unit : unit + 1])


@inline
def _any_row(rows: Buffer, k: int, count: int) -> Vector:
    seen = bits(load_first(rows, (0, k), count))
    for i in range(1, len(rows)):
        seen = seen | bits(load_first(rows, (i, k), count))
    return seen > 0


@inline
def _append(wanted: Vector, k: int, steps: Buffer, count: int) -> int:
    store_whole(steps, count, compress(lane_numbers() + k, wanted))
    return count + int(count_true(wanted))
