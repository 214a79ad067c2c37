"""The first layer's products in integers, straight from the pixels.

The other factor is split into limbs of a byte each. Byte products are exact and four times as fast as float
ones, so three limbs beat float32 in both accuracy and time. Centring is subtracted afterwards, in float64 and
from the rounded factor: on bright images it cancels nearly all of the sum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, with_epilogue
from purrceptron_numba.kernels.grid import (
    PIXEL_GRADIENT_BLOCK,
    PIXEL_PRODUCT_BLOCK,
    SAMPLE_DEPTH,
    Axis,
    Grid,
    cut,
    divide_up,
    input_blocks,
    locate,
    part,
    round_up,
    split_depth,
    whole_grid,
)
from purrceptron_numba.kernels.packing import pack_across
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.splitting import CENTRING, SCALE, Limbs, split_deltas, split_weights
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, load_whole, prefetch_block, store
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply
from purrceptron_numba.simd.vector import LANES, Vector, convert


@dataclass(frozen=True)
class LimbProducts:
    resources: Resources
    limbs: int

    def allocate(self, inputs: int, outputs: int) -> Limbs:
        width = self.resources.width(Multiply.PIXELS_BY_LIMBS, outputs, self.limbs)
        return self._limbs(aligned_zeros, width // self.limbs, outputs, input_blocks(inputs), width)

    def pack(self, layer: Layer, b: Limbs) -> Stage:
        plan = whole_grid(layer.weights.shape, (b.units, b.block), layer.weights.size)
        return split_weights(*plan, layer.weights, _offset(layer), b, Scratch((b.block, LANES), np.float32))

    def product(self, pixels: Buffer, b: Limbs, epilogue: Epilogue, out: Buffer) -> list[Stage]:
        resources, kind = self.resources, Multiply.PIXELS_BY_LIMBS
        tile = resources.tile(kind, len(pixels), b.words.shape[2])
        depth = split_depth(len(pixels), out.shape[1], pixels.shape[1])
        cycles = resources.cycles(kind, len(pixels) * b.words.size)
        tasks, grid = resources.plan(out.shape, (tile.rows, b.units), cycles, PIXEL_PRODUCT_BLOCK, depth)
        words = Scratch((tile.rows, 1), np.int32)
        sums = Scratch((tile.rows + LANES, tile.width), np.int32)  # the last row's vectors reach past its end
        totals = Scratch((grid.rows.block, grid.columns.block), np.float32)

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return _product(tasks, grid, tile, pixels, b, epilogue, out, words, sums, totals)

        return with_epilogue(stage, depth, epilogue, out, resources)

    def gradient(
        self, layer: Layer, pixels: Buffer, delta: Buffer, accumulate: bool, out: Buffer
    ) -> list[Stage]:
        resources, kind, (samples, outputs) = self.resources, Multiply.LIMBS_BY_PIXELS, delta.shape
        units = cut(outputs, 1, divide_up(outputs, 2 * LANES)).block
        rows = cut(samples, 4, divide_up(samples, SAMPLE_DEPTH))
        a = self._limbs(partial(resources.temporary, "limbs"), units, outputs, rows, self.limbs * units)
        ones = np.ones(0 if layer.offset is None else a.block, np.float32)  # so its centring is Σ multiple
        blocks = whole_grid(delta.shape, (a.block, units), delta.size)
        split = split_deltas(
            *blocks, delta, ones, float(layer.scale), a, Scratch((a.block, LANES), np.float32)
        )

        width = resources.width(kind, out.shape[1])
        tile = resources.tile(kind, self.limbs * units, width)
        cycles = resources.cycles(kind, a.words.size * out.shape[1])
        tasks, grid = resources.plan(out.shape, (units, width), cycles, PIXEL_GRADIENT_BLOCK)
        panels = Scratch((grid.columns.block // width, a.block // 4, width), np.int32)
        sums = Scratch((round_up(self.limbs * units, tile.rows) + LANES, width), np.int32)
        return [split, _gradient(tasks, grid, tile, pixels, _offset(layer), a, accumulate, out, panels, sums)]

    def _limbs(self, make: Callable[..., Buffer], units: int, outputs: int, depth: Axis, width: int) -> Limbs:
        words = make((divide_up(outputs, units), divide_up(depth.size, 4), width), np.int32)
        scales = make((2, divide_up(*depth), outputs), np.float64)
        return Limbs(tuple(range(self.limbs)), units, depth.block, words, scales)


def _offset(layer: Layer) -> Buffer:
    return np.empty(0, np.float32) if layer.offset is None else layer.offset


@kernel
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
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
    for start in range(first, last, b.block):
        block, (whole, odd) = start // b.block, divmod(min(b.block, last - start), 4)
        for row in range(top, bottom, tile.rows):
            a = pixels[row : min(row + tile.rows, bottom), start : start + b.block]
            for i in range(len(a) if odd else 0):  # a whole word here would read past the row
                last_words[i, 0] = 0
                for byte in range(odd):
                    last_words[i, 0] |= a[i, 4 * whole + byte] << 8 * byte
            for unit in range(left, right, b.units):
                panel = b.words[unit // b.units, start // 4 :]
                multiply(tile, a, 4, panel[:whole], sums, False)
                if odd:
                    multiply(tile, last_words[: len(a)], 4, panel[whole:], sums, True)
                group = totals[row - top :, unit - left : unit - left + b.units]
                for j in range(0, b.units, LANES):
                    scale = load(b.scales, (SCALE, block, unit + j))
                    centring = load(b.scales, (CENTRING, block, unit + j))
                    for i in range(len(a)):
                        value = convert((_joined(b, sums, i, j, 0, b.units) - centring) * scale, np.float32)
                        store(group, (i, j), value + load(group, (i, j)) if start > first else value)
    finish(epilogue, totals, top, left, out[layer, top:bottom, left:right])


@kernel
def _gradient(
    task: int,
    grid: Grid,
    tile: Tile,
    pixels: Buffer,
    offset: Buffer,
    a: Limbs,
    accumulate: bool,
    out: Buffer,
    scratch: Buffer,
    sums: Buffer,
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for block in range(a.scales.shape[1]):
        start = block * a.block
        strip = pixels[start : start + a.block, left:right]
        panels = scratch[: divide_up(right - left, tile.width), : divide_up(len(strip), 4)]
        pack_across(strip, offset, 4, panels)
        for unit in range(top, bottom, a.units):
            for column in range(left, right, tile.width):
                group = out[unit : unit + a.units, column : column + tile.width]
                prefetch_block(group)
                words, panel = a.words[unit // a.units, start // 4], panels[(column - left) // tile.width]
                multiply(tile, words, a.words.strides[1], panel, sums, False)
                for i in range(len(group)):
                    scale, centring = a.scales[SCALE, block, unit + i], a.scales[CENTRING, block, unit + i]
                    for j in range(0, group.shape[1], LANES):
                        total = _joined(a, sums, i, j, a.units, 0)
                        if len(offset):
                            total = total - convert(load(offset, column + j), np.float64) * centring
                        value = convert(total * scale, np.float32)
                        store(group, (i, j), value + load(group, (i, j)) if accumulate or block else value)


@inline
def _joined(factor: Limbs, sums: Buffer, row: int, column: int, down: int, across: int) -> Vector:
    """Σ 256ˡ·(limb l's sums), exactly. Each limb's sums lie `down` and `across` from the last one's."""
    total = convert(load_whole(sums, (row, column)), np.float64)
    for limb in range(1, len(factor.numbers)):
        higher = load_whole(sums, (row + limb * down, column + limb * across))
        total += convert(higher, np.float64) * (1 << 8 * limb)
    return total
