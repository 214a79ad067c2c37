"""Splits a factor into limbs.

A block of each unit's values is rounded to whole multiples of one scale, and each multiple is written in
base 256, as signed digits. Those are the limbs.
"""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import Grid, divide_up, locate
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import kernel
from purrceptron_numba.simd.access import load, load_whole, store, store_whole, transpose
from purrceptron_numba.simd.vector import LANES, Vector, convert, maximum, view

SIGN_BITS = 0x80808080  # adding them and flipping them back turns the bytes of a number into signed digits
SMALLEST_PEAK = 2.0**-104  # keeps 1 / scale finite, for a dead unit too
SCALE, CENTRING = 0, 1  # the planes of `Limbs.scales`. The centring is Σ offset·multiple


class Limbs(NamedTuple):
    """A factor with `units` units to a group. In a row of `words`, each limb has a word for every unit."""

    numbers: tuple[int, ...]  # 0, 1, ...: the compiler knows a tuple's length, and unrolls loops over it
    units: int
    block: int  # how much of the depth shares a scale
    words: Buffer  # (groups, depth / 4, at least limbs·units) int32
    scales: Buffer  # (2, blocks of the depth, all units) float64


@kernel
def split_weights(
    task: int, grid: Grid, weights: Buffer, offset: Buffer, limbs: Limbs, columns: Buffer
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for unit in range(top, bottom, LANES):
        block = weights[unit : min(unit + LANES, bottom), left:right]
        transpose(block, columns[: 4 * divide_up(right - left, 4)])
        _split(columns, right - left, offset[left:right], 1.0, limbs, unit, left // 4, left // limbs.block)


@kernel
def split_deltas(
    task: int, grid: Grid, delta: Buffer, ones: Buffer, pixel_scale: float, limbs: Limbs, columns: Buffer
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    block = delta[top:bottom, left:right]
    for unit in range(left, right, LANES):
        for k in range(4 * divide_up(len(block), 4)):
            store_whole(columns, (k, 0), load(block, (k, unit - left)))
        _split(columns, len(block), ones, pixel_scale, limbs, unit, top // 4, top // limbs.block)


@inline
def _split(
    columns: Buffer, depth: int, offset: Buffer, factor: float, limbs: Limbs, unit: int, word: int, block: int
) -> None:
    """Split a vector's worth of units. `columns` is (depth, lanes), with zeros up to a multiple of four."""
    group, place = divmod(unit, limbs.units)
    # As integers, unsigned floats order by size, with NaN on top. So NaN reaches the scale, and the result.
    peaks = convert(0, np.uint32)
    for k in range(0, depth, 2):
        pair = maximum(_size_bits(load_whole(columns, (k, 0))), _size_bits(load_whole(columns, (k + 1, 0))))
        peaks = maximum(peaks, pair)
    peak = maximum(SMALLEST_PEAK, view(peaks, np.float32))
    scale = convert(peak, np.float64) / (127 << 8 * (len(limbs.numbers) - 1))
    inverse, centring = convert(1 / scale, np.float32), convert(0, np.float64)

    words = limbs.words[group, word:]
    for k in range(0, depth, 4):
        first, second = _multiples(columns, k, inverse), _multiples(columns, k + 1, inverse)
        third, fourth = _multiples(columns, k + 2, inverse), _multiples(columns, k + 3, inverse)
        if len(offset):
            early = _weighted(first, offset, k) + _weighted(second, offset, k + 1)
            centring += early + (_weighted(third, offset, k + 2) + _weighted(fourth, offset, k + 3))
        for limb in range(len(limbs.numbers)):
            low = _digit(first, limb, 0) | _digit(second, limb, 1)
            digits = (low | _digit(third, limb, 2) | _digit(fourth, limb, 3)) ^ SIGN_BITS
            store(words[:, : (limb + 1) * limbs.units], (k // 4, limb * limbs.units + place), digits)
    stop = (group + 1) * limbs.units
    store(limbs.scales[SCALE, block, :stop], unit, scale * factor)
    store(limbs.scales[CENTRING, block, :stop], unit, centring)


@inline
def _size_bits(values: Vector) -> Vector:
    return view(values, np.uint32) & 0x7FFFFFFF


@inline
def _multiples(columns: Buffer, k: int, inverse: Vector) -> Vector:
    return convert(load_whole(columns, (k, 0)) * inverse, np.int32)


@inline
def _weighted(multiples: Vector, offset: Buffer, k: int) -> Vector:
    return convert(multiples, np.float64) * offset[min(k, len(offset) - 1)]  # multiples past the end are zero


@inline
def _digit(multiples: Vector, limb: int, byte: int) -> Vector:
    """Return the limb plus 128, in this byte of a word."""
    return ((multiples + SIGN_BITS) >> 8 * limb & 0xFF) << 8 * byte
