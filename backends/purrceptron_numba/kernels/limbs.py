"""The first layer's products in integers, straight from the pixels.

A block of the other factor is rounded to whole multiples of one scale, and each multiple is written in base 256,
as signed digits called limbs. The byte products are exact and four times as fast as float ones, so three limbs
beat float32 in both accuracy and time. Centring is subtracted afterwards, in float64 and from the rounded
factor: on bright images it cancels nearly all of the sum.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, with_epilogue
from purrceptron_numba.kernels.grid import (
    PIXEL_DEPTH,
    SAMPLE_DEPTH,
    Axis,
    Grid,
    cut,
    divide_up,
    locate,
    part,
    plan_grid,
    round_up,
    split_depth,
)
from purrceptron_numba.kernels.packing import pack_across
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.stage import Scratch, Stage, Tasks, kernel
from purrceptron_numba.simd.access import load, store, transpose
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, choose_tile, multiply
from purrceptron_numba.simd.vector import LANES, Vector, convert, largest_lane, maximum, sum_lanes, view

SIGN_BITS = 0x808080  # adding them and flipping them back turns the bytes of a number into signed digits
SMALLEST_PEAK = 2.0**-104  # keeps 1 / scale finite, for a dead unit too


class Limbs(NamedTuple):
    """A factor with `units` units to a group. In a row of `words`, each limb holds one word for every unit."""

    tile: Tile
    limbs: int
    units: int
    words: Buffer  # (groups, depth / 4, at least limbs·units) int32
    scales: Buffer  # (blocks of the depth, all units) float64
    centring: Buffer  # like scales: Σ offset·multiple for weights, and Σ multiple for deltas


@dataclass(frozen=True)
class LimbProducts:
    target: Target
    limbs: int
    threads: int

    def allocate(self, inputs: int, outputs: int) -> Limbs:
        tile = choose_tile(self.target, Multiply.PIXELS_BY_LIMBS, outputs, self.limbs)
        return self._allocate(tile, tile.width // self.limbs, outputs, Axis(inputs, PIXEL_DEPTH), tile.width)

    def pack(self, layer: Layer, b: Limbs) -> Stage:
        outputs, inputs = layer.weights.shape
        grid = Grid(Axis(outputs, b.units), Axis(inputs, PIXEL_DEPTH), Axis(1, 1))
        rows = Scratch((b.tile.width, round_up(min(inputs, PIXEL_DEPTH), 4 * LANES) + 4 * LANES), np.int8)
        tasks = Tasks(len(b.words) * len(b.scales), layer.weights.size / 2)
        return _split_weights(tasks, grid, layer.weights, _offset(layer), b, rows)

    def product(self, pixels: Buffer, b: Limbs, epilogue: Epilogue, out: Buffer) -> list[Stage]:
        depth = split_depth(*out.shape, pixels.shape[1], PIXEL_DEPTH)
        cycles = self._cycles(len(pixels) * b.words.size)
        tasks, grid = plan_grid(out.shape, (b.tile.rows, b.units), depth, cycles, self.threads, (256, 64))
        words = Scratch((grid.rows.block, 1), np.int32)
        sums = Scratch((grid.rows.block, b.tile.width), np.int32)
        totals = Scratch((grid.rows.block, grid.columns.block), np.float32)

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return _product(tasks, grid, pixels, b, epilogue, out, words, sums, totals)

        return with_epilogue(stage, depth, epilogue, out, self.threads)

    def gradient(
        self, layer: Layer, pixels: Buffer, delta: Buffer, accumulate: bool, out: Buffer
    ) -> list[Stage]:
        (samples, outputs), inputs = delta.shape, pixels.shape[1]
        tile = choose_tile(self.target, Multiply.LIMBS_BY_PIXELS, inputs)
        units = cut(outputs, 1, divide_up(outputs, 2 * LANES)).block
        a = self._allocate(tile, units, outputs, Axis(samples, SAMPLE_DEPTH), self.limbs * units)
        blocks = Grid(Axis(samples, SAMPLE_DEPTH), Axis(outputs, units), Axis(1, 1))
        split = _split_deltas(
            Tasks(len(a.words) * len(a.scales), delta.size), blocks, delta, float(layer.scale), a
        )

        depth, cycles = Axis(samples, samples), self._cycles(a.words.size * inputs)
        tasks, grid = plan_grid(out.shape, (units, tile.width), depth, cycles, self.threads, (512, 256))
        words = divide_up(min(samples, SAMPLE_DEPTH), 4)
        panels = Scratch((grid.columns.block // tile.width, words, tile.width), np.int32)
        sums = Scratch((round_up(self.limbs * units, tile.rows), grid.columns.block), np.int32)
        return [split, _gradient(tasks, grid, pixels, _offset(layer), a, accumulate, out, panels, sums)]

    def _allocate(self, tile: Tile, units: int, outputs: int, depth: Axis, width: int) -> Limbs:
        words = aligned_zeros((divide_up(outputs, units), divide_up(depth.size, 4), width), np.int32)
        scales, centring = np.zeros((2, divide_up(*depth), outputs))
        return Limbs(tile, self.limbs, units, words, scales, centring)

    def _cycles(self, words: int) -> float:
        return 2 * words / self.target.vector_bytes


def _offset(layer: Layer) -> Buffer:
    return np.empty(0, np.float32) if layer.offset is None else layer.offset


@kernel
def _product(
    task: int,
    grid: Grid,
    pixels: Buffer,
    b: Limbs,
    epilogue: Epilogue,
    out: Buffer,
    last_words: Buffer,
    sums: Buffer,
    totals: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    for start in range(first, last, PIXEL_DEPTH):
        block, a = start // PIXEL_DEPTH, pixels[top:bottom, start : start + PIXEL_DEPTH]
        whole, odd = divmod(a.shape[1], 4)
        for i in range(len(a) if odd else 0):  # a whole word here would read past the row
            store(last_words, (i, 0), view(load(a, (i, 4 * whole)), np.int32))
        for unit in range(left, right, b.units):
            panel = b.words[unit // b.units, start // 4 :]
            multiply(b.tile, a, 4, panel[:whole], sums, False)
            if odd:
                multiply(b.tile, last_words[: len(a)], 4, panel[whole:], sums, True)
            group = totals[:, unit - left : unit - left + b.units]
            for j in range(0, b.units, LANES):
                scale, centring = load(b.scales, (block, unit + j)), load(b.centring, (block, unit + j))
                for i in range(len(a)):
                    total = convert(load(sums, (i, (b.limbs - 1) * b.units + j)), np.float64)
                    for limb in range(b.limbs - 2, -1, -1):
                        total = total * 256 + load(sums, (i, limb * b.units + j))
                    value = convert((total - centring) * scale, np.float32)
                    store(group, (i, j), value + load(group, (i, j)) if start > first else value)
    finish(epilogue, totals, top, left, out[layer, top:bottom, left:right])


@kernel
def _gradient(
    task: int,
    grid: Grid,
    pixels: Buffer,
    offset: Buffer,
    a: Limbs,
    accumulate: bool,
    out: Buffer,
    scratch: Buffer,
    sums: Buffer,
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for block in range(len(a.scales)):
        start = block * SAMPLE_DEPTH
        strip = pixels[start : start + SAMPLE_DEPTH, left:right]
        panels = scratch[: divide_up(right - left, a.tile.width), : divide_up(len(strip), 4)]
        pack_across(strip, offset, 4, panels)
        for unit in range(top, bottom, a.units):
            words = a.words[unit // a.units, start // 4]
            for number in range(len(panels)):
                multiply(
                    a.tile, words, a.words.strides[1], panels[number], sums[:, number * a.tile.width :], False
                )
            group = out[unit : unit + a.units, left:right]
            for i in range(len(group)):
                scale, centring = a.scales[block, unit + i], a.centring[block, unit + i]
                for j in range(0, right - left, LANES):
                    total = convert(load(sums, ((a.limbs - 1) * a.units + i, j)), np.float64)
                    for limb in range(a.limbs - 2, -1, -1):
                        total = total * 256 + load(sums, (limb * a.units + i, j))
                    if len(offset):
                        total = total - convert(load(offset, left + j), np.float64) * centring
                    value = convert(total * scale, np.float32)
                    store(group, (i, j), value + load(group, (i, j)) if accumulate or block else value)


@kernel
def _split_weights(task: int, grid: Grid, weights: Buffer, offset: Buffer, b: Limbs, rows: Buffer) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    block, means = weights[top:bottom, left:right], offset[left:right]
    rows[b.limbs * b.units :] = 0
    for i in range(b.units):
        peaks = convert(0, np.uint32)
        for k in range(0, right - left, LANES):
            peaks = maximum(peaks, _size_bits(load(block, (i, k))))
        scale = _scale(convert(largest_lane(peaks), np.uint32), b.limbs)
        inverse, centring = convert(1 / scale, np.float32), convert(0, np.float64)
        for k in range(0, right - left, LANES):
            multiples = convert(load(block, (i, k)) * inverse, np.int32)
            if len(means):
                centring += convert(multiples, np.float64) * load(means, k)
            for limb in range(b.limbs):
                store(rows, (limb * b.units + i, k), _digit(multiples, limb))
        if i < len(block):
            b.scales[left // PIXEL_DEPTH, top + i] = sum_lanes(scale) / LANES
            b.centring[left // PIXEL_DEPTH, top + i] = sum_lanes(centring)
    transpose(rows.view(np.int32)[:, : divide_up(right - left, 4)], b.words[top // b.units, left // 4 :])


@kernel
def _split_deltas(task: int, grid: Grid, delta: Buffer, pixel_scale: float, a: Limbs) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    block, words = delta[top:bottom, left:right], a.words[left // a.units, top // 4 :]
    for j in range(0, a.units, LANES):
        peaks = convert(0, np.uint32)
        for i in range(len(block)):
            peaks = maximum(peaks, _size_bits(load(block, (i, j))))
        scale = _scale(peaks, a.limbs)
        inverse, total = convert(1 / scale, np.float32), convert(0, np.float64)
        for k in range(divide_up(len(block), 4)):
            first = convert(load(block, (4 * k, j)) * inverse, np.int32)
            second = convert(load(block, (4 * k + 1, j)) * inverse, np.int32)
            third = convert(load(block, (4 * k + 2, j)) * inverse, np.int32)
            fourth = convert(load(block, (4 * k + 3, j)) * inverse, np.int32)
            total += first + second + third + fourth
            for limb in range(a.limbs):
                low = _digit(first, limb) | _digit(second, limb) << 8
                high = _digit(third, limb) | _digit(fourth, limb) << 8
                store(words[k, limb * a.units : (limb + 1) * a.units], j, low | high << 16)
        store(a.scales[top // SAMPLE_DEPTH, left:right], j, scale * pixel_scale)
        store(a.centring[top // SAMPLE_DEPTH, left:right], j, total)


@inline
def _size_bits(values: Vector) -> Vector:
    """These order like |values|, with NaN on top. So NaN reaches the scale, and from there the result."""
    return view(values, np.uint32) & 0x7FFFFFFF


@inline
def _scale(peak_bits: Vector, limbs: int) -> Vector:
    """The spacing at which the peak just fits the limbs."""
    peak = maximum(SMALLEST_PEAK, view(peak_bits, np.float32))
    return convert(peak, np.float64) / (127 << 8 * (limbs - 1))


@inline
def _digit(multiples: Vector, limb: int) -> Vector:
    return ((multiples + SIGN_BITS) ^ SIGN_BITS) >> 8 * limb & 0xFF
