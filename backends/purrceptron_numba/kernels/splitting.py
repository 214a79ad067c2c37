"""Splits a factor into limbs, and joins the limbs' sums again.

A block of each unit's values is rounded to whole multiples of one scale, and each multiple is written in
base 256, as signed digits. Those are the limbs.
"""

from typing import TypeAlias

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.simd.access import load, load_first, load_whole, store_whole
from purrceptron_numba.simd.vector import (
    LANES,
    Vector,
    convert,
    largest_lane,
    maximum,
    sum_lanes,
    unzip,
    view,
)

SIGN_BITS = 0x80808080  # adding them and flipping them back turns the bytes of a number into signed digits
SMALLEST_PEAK = 2.0**-104  # keeps 1 / scale finite, for a dead unit too

# A unit's terms, in steps of its highest limb: that step, and Σ offset·value as a float32 and a remainder.
SCALE, CENTRING, REMAINDER = TERMS = range(3)

Limbs: TypeAlias = tuple[int, ...]
"""0, 1, ...: the compiler knows a tuple's length, and unrolls loops over it."""


@inline
def split(limbs: Limbs, values: Buffer, offset: Buffer, digits: Buffer, terms: Buffer) -> None:
    """Write a unit's `terms`, and whole vectors of words in a row of `digits` for each limb, lowest first."""
    # As integers, unsigned floats order by size, with NaN on top. So NaN reaches the scale, and the result.
    peaks, whole = convert(0, np.uint32), len(values) // (4 * LANES) * 4 * LANES
    for k in range(0, whole, 2 * LANES):
        peaks = maximum(peaks, maximum(_size(load_whole(values, k)), _size(load_whole(values, k + LANES))))
    for k in range(whole, len(values), LANES):
        peaks = maximum(peaks, _size(load(values, k)))
    peak = np.uint32(largest_lane(peaks)).view(np.float32)
    scale = (SMALLEST_PEAK if peak < SMALLEST_PEAK else peak) * (1 / 127)
    fine = 1 << 8 * (len(limbs) - 1)
    inverse, centring = np.float32(fine / scale), convert(0, np.float64)

    for k in range(0, whole, 4 * LANES):
        _write_digits(limbs, values, inverse, digits, k, 4 * LANES)
    if whole < len(values):
        _write_digits(limbs, values, inverse, digits, whole, len(values) - whole)

    for k in range(0, len(values) if len(offset) else 0, LANES):
        centring += convert(convert(load(values, k) * inverse, np.int32), np.float64) * load(offset, k)
    total = sum_lanes(centring) * (1 / fine)
    terms[SCALE], terms[CENTRING], terms[REMAINDER] = scale, total, total - np.float32(total)


@inline
def joined(
    limbs: Limbs, sums: Buffer, row: int, column: int, down: int, across: int
) -> tuple[Vector, Vector]:
    """Return the highest limb's sums, and the others' in its steps. Limbs lie `down` and `across` apart.

    The first is exact, and so a centring that cancels nearly all of it loses nothing.
    """
    lower = convert(0, np.float32)
    for limb in range(len(limbs) - 1):
        lower += convert(load_whole(sums, (row, column)), np.float32) * 256.0 ** (limb + 1 - len(limbs))
        row, column = row + down, column + across
    return convert(load_whole(sums, (row, column)), np.float32), lower


@inline
def _size(values: Vector) -> Vector:
    return view(values, np.uint32) & 0x7FFFFFFF


@inline
def _write_digits(
    limbs: Limbs, values: Buffer, inverse: np.float32, digits: Buffer, k: int, count: int
) -> None:
    """Four vectors of values, of which `count` exist, give a vector of words for each limb."""
    first = _halves(load_first(values, k, count) * inverse)
    second = _halves(load_first(values, k + LANES, count - LANES) * inverse)
    third = _halves(load_first(values, k + 2 * LANES, count - 2 * LANES) * inverse)
    fourth = _halves(load_first(values, k + 3 * LANES, count - 3 * LANES) * inverse)
    (early_low, early_high), (late_low, late_high) = unzip(first, second), unzip(third, fourth)
    low = unzip(view(early_low, np.uint8), view(late_low, np.uint8))
    places = low + unzip(view(early_high, np.uint8), view(late_high, np.uint8))
    for limb in range(len(limbs)):
        store_whole(digits, (limb, k // 4), view(places[limb], np.int32) ^ SIGN_BITS)


@inline
def _halves(multiples: Vector) -> Vector:
    return view(convert(multiples, np.int32) + SIGN_BITS, np.uint16)
