"""Splits a factor into limbs, so that it can be multiplied with pixels in integers, and joins their sums.

A block of each unit's values is rounded to whole multiples of one scale, and each multiple is written in
base 256, as signed digits. Those are the limbs. Byte products are exact and four times as fast as float
ones, so three limbs beat float32 in both accuracy and time. Centring is subtracted afterwards, and comes
from the rounded factor: on bright images it cancels nearly all of the sum.
"""

from typing import TypeAlias

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import LIMB_DEPTH
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.simd.access import load, load_first, load_whole, store_whole
from purrceptron_numba.simd.vector import (
    LANES,
    Vector,
    convert,
    join,
    largest_lane,
    maximum,
    sum_lanes,
    unzip,
    view,
)

SIGN_BITS = 0x80808080  # adding them and flipping them back turns the bytes of a number into signed digits
SMALLEST_PEAK = 2.0**-104  # keeps 1 / scale finite, for a dead unit too
LARGEST_SHORT = 2**31 // (255 * LIMB_DEPTH)  # so that a block's sum fits an int32

# A unit's terms, in steps of its highest limb: that step, and Σ offset·value as a float32 and a remainder.
# Coarse limbs without an offset put the sum that `split` returns in its place.
SCALE, CENTRING, REMAINDER = TERMS = range(3)

Limbs: TypeAlias = tuple[int, ...]
"""0, 1, ...: the compiler knows a tuple's length, and unrolls loops over it."""


@inline
def measure(values: Buffer, largest: int = 127) -> tuple[float, float]:
    """Return the step of which the largest size is that multiple, and the sum of squares."""
    peaks, even, odd = convert(0, np.uint32), convert(0, np.float32), convert(0, np.float32)
    whole = len(values) // (2 * LANES) * 2 * LANES
    for k in range(0, whole, 2 * LANES):
        first, second = load_whole(values, k), load_whole(values, k + LANES)
        peaks = maximum(peaks, maximum(_size(first), _size(second)))
        even, odd = even + first * first, odd + second * second
    for k in range(whole, len(values), LANES):
        last = load(values, k)
        peaks, even = maximum(peaks, _size(last)), even + last * last
    peak = np.uint32(largest_lane(peaks)).view(np.float32)
    step = float(SMALLEST_PEAK if peak < SMALLEST_PEAK else peak) * (1 / largest)  # this order passes NaN on
    return step, float(sum_lanes(even + odd))


@inline
def split(limbs: Limbs, values: Buffer, scale: float, offset: Buffer, digits: Buffer, terms: Buffer) -> float:
    """Write a unit's `terms`, and whole vectors of words in a row of `digits` for each limb, lowest first.

    Return the sum of the rounding errors. Take away that times the pixels' brightness, and only their
    contrast meets the errors.
    """
    whole, fine = len(values) // (4 * LANES) * 4 * LANES, 1 << 8 * (len(limbs) - 1)
    inverse, errors = np.float32(fine / scale), convert(0, np.float32)
    for k in range(0, whole, 4 * LANES):
        errors += _write_digits(limbs, values, inverse, digits, k, 4 * LANES)
    if whole < len(values):
        errors += _write_digits(limbs, values, inverse, digits, whole, len(values) - whole)
    total = _centring(values, inverse, offset) * (1 / fine) if len(offset) else 0.0
    terms[SCALE], terms[CENTRING], terms[REMAINDER] = scale, total, total - np.float32(total)
    return float(sum_lanes(errors)) * (1 / fine)


@inline
def split_short(values: Buffer, offset: Buffer, words: Buffer) -> tuple[float, float]:
    """Write whole vectors of words, of two 16-bit multiples each. Return their step, and the centring."""
    scale, _ = measure(values, LARGEST_SHORT)
    inverse = np.float32(1 / scale)
    for k in range(0, len(values), 2 * LANES):
        multiples = convert(join(load(values, k), load(values, k + LANES)) * inverse, np.int32)
        store_whole(words, k // 2, view(convert(multiples, np.int16), np.int32))
    return scale, _centring(values, inverse, offset) if len(offset) else 0.0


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
def _centring(values: Buffer, inverse: np.float32, offset: Buffer) -> float:
    """Σ offset·multiple, in float64."""
    whole = len(values) // LANES * LANES
    total = convert(convert(load(values, whole) * inverse, np.int32), np.float64) * load(offset, whole)
    for k in range(0, whole, LANES):
        multiples = convert(load_whole(values, k) * inverse, np.int32)
        total += convert(multiples, np.float64) * load_whole(offset, k)
    return float(sum_lanes(total))


@inline
def _size(values: Vector) -> Vector:
    """As integers, unsigned floats order by size, with NaN on top. So NaN reaches scale and result."""
    return view(values, np.uint32) & 0x7FFFFFFF


@inline
def _write_digits(
    limbs: Limbs, values: Buffer, inverse: np.float32, digits: Buffer, k: int, count: int
) -> Vector:
    """Four vectors of values, of which `count` exist, give one of words a limb. Return their errors."""
    exact = (
        load_first(values, k, count) * inverse,
        load_first(values, k + LANES, count - LANES) * inverse,
        load_first(values, k + 2 * LANES, count - 2 * LANES) * inverse,
        load_first(values, k + 3 * LANES, count - 3 * LANES) * inverse,
    )
    first, second = convert(exact[0], np.int32), convert(exact[1], np.int32)
    third, fourth = convert(exact[2], np.int32), convert(exact[3], np.int32)
    early_low, early_high = unzip(_halves(first), _halves(second))
    late_low, late_high = unzip(_halves(third), _halves(fourth))
    low = unzip(view(early_low, np.uint8), view(late_low, np.uint8))
    places = low + unzip(view(early_high, np.uint8), view(late_high, np.uint8))
    for limb in range(len(limbs)):
        store_whole(digits, (limb, k // 4), view(places[limb], np.int32) ^ SIGN_BITS)
    return convert((first + second) + (third + fourth), np.float32) - (
        (exact[0] + exact[1]) + (exact[2] + exact[3])
    )


@inline
def _halves(multiples: Vector) -> Vector:
    return view(multiples + SIGN_BITS, np.uint16)
