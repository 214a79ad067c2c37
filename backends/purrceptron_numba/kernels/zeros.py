"""Finds the steps at which all of a tile's rows are zero. Leaving those out changes no sum.

ReLU zeroes half of its values, but not at random: many units are on for nearly all samples, or for nearly
none. So a few samples often share their zeros, and so do a few units that are seldom on.
"""

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch
from purrceptron_numba.simd.access import load, load_first, store_whole
from purrceptron_numba.simd.tiles import EVERY_STEP
from purrceptron_numba.simd.vector import LANES, Vector, bits, compress, count_true, lane_numbers


def room_for_steps(depth: int) -> int:
    """`list_steps` writes whole vectors."""
    return depth + LANES


def scratch_steps(*lists: int) -> Scratch:
    return Scratch((*lists, room_for_steps(len(EVERY_STEP))), EVERY_STEP.dtype)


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
def count_non_zeros(words: Vector) -> int:
    return int(count_true(bits(words) > 0))


@inline
def shows_zeros(row: Buffer) -> bool:
    """A glance, which spares dense inputs their lists."""
    return count_non_zeros(load(row, 0)) < min(len(row), LANES)


@inline
def _any_row(rows: Buffer, k: int, count: int) -> Vector:
    """It goes by the bits, so NaN counts."""
    seen = bits(load_first(rows, (0, k), count))
    for i in range(1, len(rows)):
        seen = seen | bits(load_first(rows, (i, k), count))
    return seen > 0


@inline
def _append(wanted: Vector, k: int, steps: Buffer, count: int) -> int:
    store_whole(steps, count, compress(lane_numbers() + k, wanted))
    return count + int(count_true(wanted))
