"""Takes a weight gradient a strip of units at a time, so that the sink gets long rows.

A strip's units are about equally often on, wherever they stand in the layer, so that its tiles skip the most.
Full and nearly empty strips take turns: each pair then has steps enough to fetch the next pair's weights.
"""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Sink, anticipate, finish
from purrceptron_numba.kernels.grid import SORTED_WORDS, Axis, round_up
from purrceptron_numba.kernels.zeros import count_non_zeros, list_steps, scratch_steps
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch
from purrceptron_numba.simd.access import load_whole, store_whole
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep


class Strips(NamedTuple):
    """The deltas come as rows of words, padded with zeros to whole vectors."""

    units: int  # in a strip
    limbs: int  # rows of each unit
    order: Buffer
    zeros: Buffer
    ranks: Buffer
    rows: Buffer
    steps: Buffer
    wishes: Buffer


def make_strips(kind: Multiply, units: Axis, limbs: int, words: int) -> Strips:
    order, zeros, ranks = (Scratch((size,), np.int32) for size in (units.block, units.block, words + 2))
    rows = Scratch((limbs * units.grain, round_up(words, LANES)), kind.word)
    return Strips(units.grain, limbs, order, zeros, ranks, rows, scratch_steps(), WISHES)


@inline
def order_units(strips: Strips, deltas: Buffer, words: int, order: Buffer) -> None:
    """A counting sort, by the zeros in each unit's first row."""
    if words < SORTED_WORDS:
        for unit in range(len(order)):
            order[unit] = unit
        return
    zeros, ranks, whole = strips.zeros, strips.ranks, len(order) // strips.units
    ranks[: words + 2] = 0
    for unit in range(len(order)):
        count = words
        for k in range(0, words, LANES):
            count -= count_non_zeros(load_whole(deltas, (strips.limbs * unit, k)))
        zeros[unit] = count
        ranks[count + 1] += 1
    for count in range(words):
        ranks[count + 1] += ranks[count]
    for unit in range(len(order)):
        strip, place = divmod(ranks[zeros[unit]], strips.units)
        ranks[zeros[unit]] += 1
        # The fuller half takes the even turns; the rest, backwards, the odd ones. A short strip is last.
        turn = min(2 * strip, 2 * (whole - strip) - 1) if strip < whole else strip
        order[turn * strips.units + place] = unit


@inline
def multiply_strip(
    strips: Strips,
    tile: Tile,
    deltas: Buffer,
    units: Buffer,
    words: int,
    panels: Buffer,
    sums: Buffer,
    add: bool,
) -> None:
    """sums (+)= these units' deltas @ the panels, side by side. Tiles write past the columns of `sums`."""
    a = strips.rows[: strips.limbs * len(units), : round_up(words, LANES)]
    for place in range(len(units)):
        for limb in range(strips.limbs):
            source, target = deltas[strips.limbs * units[place] + limb], a[strips.limbs * place + limb]
            for k in range(0, words, LANES):
                store_whole(target, k, load_whole(source, k))
    steps = strips.steps[: list_steps(a, strips.steps)]
    for row in range(0, len(a), tile.rows):
        for number, j in enumerate(range(0, sums.shape[1], tile.width)):
            panel = panels[number, :, : sums.shape[1] - j]
            multiply(tile, a[row:], steps, panel, sums[row:, j:], add, strips.wishes)


@inline
def anticipate_strips(
    strips: Strips, sink: Sink, order: Buffer, place: int, kept: int, top: int, left: int, out: Buffer
) -> int:
    """Where a pair starts, wish for the next. Of the earlier wishes keep so many, and return their count."""
    pair = 2 * strips.units
    if place % pair == 0:
        kept = keep(strips.wishes, kept)
        for unit in order[place + pair : place + 2 * pair][::-1]:
            anticipate(sink, strips.wishes, top + unit, left, out[unit : unit + 1])
    return kept


@inline
def finish_strip(sink: Sink, sums: Buffer, units: Buffer, top: int, left: int, out: Buffer) -> None:
    for place, unit in enumerate(units):
        finish(sink, sums[place:], top + unit, left, out[unit : unit + 1])
