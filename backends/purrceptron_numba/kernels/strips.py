"""Takes a weight gradient a strip of units at a time, so that the sink gets long rows.

A strip's units are about equally often on, wherever they stand in the layer, so that its tiles skip the most.
Full and nearly empty strips take turns, so that there are always some steps to fetch the coming weights.
"""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Sink, anticipate, finish
from purrceptron_numba.kernels.grid import PIECE, PIECE_LINES, SORTED_WORDS, Axis, divide_up, round_up
from purrceptron_numba.kernels.zeros import count_non_zeros, list_steps, scratch_steps
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch
from purrceptron_numba.simd.access import load_whole, store_whole
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply_panels
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, grant, keep


class Strips(NamedTuple):
    """The deltas come as rows of words, padded with zeros to whole vectors."""

    units: int  # in a strip
    ahead: int  # units whose weights are wished for at a time: two tiles' worth, in whole strips
    limbs: int  # rows of each unit
    order: Buffer
    zeros: Buffer
    ranks: Buffer
    rows: Buffer
    steps: Buffer
    wishes: Buffer


def make_strips(kind: Multiply, tile: Tile, units: Axis, limbs: int, words: int) -> Strips:
    order, zeros, ranks = (Scratch((size,), np.int32) for size in (units.block, units.block, words + 2))
    rows = Scratch((limbs * units.grain, round_up(words, LANES)), kind.word)
    ahead = round_up(divide_up(2 * tile.rows, limbs), units.grain)
    return Strips(units.grain, ahead, limbs, order, zeros, ranks, rows, scratch_steps(), WISHES)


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
    """sums (+)= these units' deltas, limb after limb, @ the panels."""
    a = strips.rows[: strips.limbs * len(units), : round_up(words, LANES)]
    for place in range(len(units)):
        for limb in range(strips.limbs):
            source, target = deltas[strips.limbs * units[place] + limb], a[len(units) * limb + place]
            for k in range(0, words, LANES):
                store_whole(target, k, load_whole(source, k))
    for row in range(0, len(a), tile.rows):
        steps = strips.steps[: list_steps(a[row : row + tile.rows], strips.steps)]
        multiply_panels(tile, a[row:], steps, panels, sums[row:], add, strips.wishes)


@inline
def anticipate_strips(
    strips: Strips, sink: Sink, order: Buffer, place: int, kept: int, top: int, left: int, out: Buffer
) -> int:
    """Wish for the coming units. Of the earlier wishes keep so many, and return their count."""
    if place % strips.ahead == 0:
        kept = keep(strips.wishes, kept)
        for unit in order[place + strips.ahead : place + 2 * strips.ahead][::-1]:
            anticipate(sink, strips.wishes, top + unit, left, out[unit : unit + 1])
    return kept


@inline
def finish_strip(
    strips: Strips, sink: Sink, sums: Buffer, units: Buffer, top: int, left: int, out: Buffer
) -> None:
    """Wishes that the tiles had too few steps for are granted on the way, so that memory is never idle."""
    for place, unit in enumerate(units):
        piece = PIECE if strips.wishes[0, 0] else out.shape[1]
        for j in range(0, out.shape[1], piece):
            grant(strips.wishes, PIECE_LINES)
            finish(sink, sums[place:, j:], top + unit, left + j, out[unit : unit + 1, j : j + piece])
