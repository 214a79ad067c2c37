"""Pairs like units in bfloat16 words, since a tile can skip a word only where both of its values are zero.

The values of each vector of words are sorted by how often they are on, in both factors alike.
"""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import PAIRED_ROWS
from purrceptron_numba.kernels.zeros import shows_zeros
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch
from purrceptron_numba.simd.access import load, load_whole, store_whole
from purrceptron_numba.simd.vector import (
    LANES,
    Vector,
    bits,
    convert,
    count_true,
    join,
    lane_numbers,
    take,
    view,
    where,
)

GROUP = 2 * LANES
GLANCE = 24  # samples


class Pairs(NamedTuple):
    """Kernels whose words are single values pass None, and the compiler drops the code."""

    order: Buffer  # for each place, the value of its group that goes there
    keys: Buffer


def make_pairs(words: int) -> Pairs:
    return Pairs(Scratch((2 * words,), np.int32), Scratch((GROUP,), np.int32))


@inline
def choose_pairs(pairs: Pairs | None, a: Buffer) -> bool:
    """Return whether to sort. Ties keep their order, so the padding of a last group stays at its end."""
    if pairs is None:
        return False
    if len(a) < PAIRED_ROWS or not shows_zeros(a[0]):
        return False
    for start in range(0, a.shape[1], GROUP):
        keys = join(_keys(a[:GLANCE], start), _keys(a[:GLANCE], start + LANES) + LANES)
        store_whole(pairs.keys, 0, keys)
        for value in range(GROUP):
            pairs.order[start + count_true(keys < pairs.keys[value])] = value
    return True


@inline
def pair_along(pairs: Pairs | None, rows: Buffer) -> None:
    """Sort rows from `pack_along` in place."""
    if pairs is None:
        return
    for k in range(0, rows.shape[1], LANES):
        places = join(load_whole(pairs.order, 2 * k), load_whole(pairs.order, 2 * k + LANES))
        order = convert(places, np.uint16)
        for i in range(len(rows)):
            store_whole(rows, (i, k), view(take(view(load_whole(rows, (i, k)), np.uint16), order), np.uint32))


@inline
def pair_across(pairs: Pairs | None, panel: Buffer, out: Buffer) -> None:
    """Sort a panel's rows."""
    if pairs is None:
        return
    for k in range(len(out)):
        group, even, odd = panel[k - k % LANES :], pairs.order[2 * k], pairs.order[2 * k + 1]
        for j in range(0, out.shape[1], LANES):
            store_whole(out, (k, j), _half(group, even, j) & 0xFFFF | _half(group, odd, j) << 16)


@inline
def _keys(a: Buffer, start: int) -> Vector:
    """A column's zeros and then its lane, so that no two are equal."""
    keys = lane_numbers()
    for i in range(len(a)):
        keys = where(bits(load(a, (i, start))) > 0, keys, keys + GROUP)
    return keys


@inline
def _half(words: Buffer, value: int, j: int) -> Vector:
    return load_whole(words, (value >> 1, j)) >> 16 * (value & 1)
