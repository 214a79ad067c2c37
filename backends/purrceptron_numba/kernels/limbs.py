"""The first layer's products in integers, straight from the pixels.

The other factor is split into limbs of a byte each. Byte products are exact and four times as fast as float
ones, so three limbs beat float32 in both accuracy and time. Centring is subtracted afterwards, and comes from
the rounded factor: on bright images it cancels nearly all of the sum.
"""

import math
from dataclasses import dataclass

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Epilogue, Sink, anticipate, finish, into
from purrceptron_numba.kernels.grid import (
    LIMB_DEPTH,
    PIXEL_GRADIENT_BLOCK,
    PIXEL_PRODUCT_BLOCK,
    Axis,
    Grid,
    Side,
    blocks_of,
    cut,
    divide_up,
    locate,
    part,
    round_up,
)
from purrceptron_numba.kernels.packing import pack_across, scratch_panels
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.splitting import CENTRING, REMAINDER, SCALE, TERMS, Limbs, joined, split
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, Tasks, kernel
from purrceptron_numba.simd.access import load, load_whole, store, store_whole, transpose
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep, wish, wish_for_next

WORDS = LIMB_DEPTH // 4


@dataclass(frozen=True)
class LimbProducts:
    resources: Resources
    limbs: Limbs

    def product(
        self, pixels: Buffer, offset: Buffer, weights: Buffer, epilogue: Epilogue, out: Buffer
    ) -> list[Stage]:
        resources, kind, limbs = self.resources, Multiply.PIXELS_BY_LIMBS, len(self.limbs)
        tile = resources.tile(kind, out.shape, limbs)
        cycles = resources.cycles(kind, (len(out), limbs * len(weights)), pixels.shape[1])
        sizes = {Side.SAMPLES: len(out), Side.UNITS: len(weights), Side.INPUTS: pixels.shape[1]}
        tasks, grid = resources.plan_product(
            sizes, (tile.rows, tile.width // limbs), cycles, PIXEL_PRODUCT_BLOCK
        )
        scratch = (
            Scratch((tile.width, WORDS), np.int32),
            Scratch((len(TERMS), round_up(tile.width, LANES)), np.float32),
            Scratch((WORDS, tile.width), np.int32),
            Scratch((tile.rows, 1), np.int32),
            Scratch((tile.rows + 2, tile.width), np.int32),  # the last row's vectors reach past its end
            Scratch((grid.rows.block, grid.columns.block), np.float32),
            WISHES,
        )

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return _product(tasks, grid, tile, self.limbs, pixels, offset, weights, epilogue, out, *scratch)

        return into(epilogue, out, stage, grid.depth, resources)

    def gradient(self, pixels: Buffer, offset: Buffer, delta: Buffer, sink: Sink, out: Buffer) -> list[Stage]:
        resources, kind, limbs, (samples, units) = (
            self.resources,
            Multiply.LIMBS_BY_PIXELS,
            len(self.limbs),
            delta.shape,
        )
        tile = resources.tile(kind, (limbs * units, out.shape[1]))
        strip = math.lcm(tile.rows, limbs) // limbs
        cycles = resources.cycles(kind, (limbs * units, out.shape[1]), samples)
        sizes = {Side.UNITS: units, Side.INPUTS: out.shape[1], Side.SAMPLES: samples}
        tasks, grid = resources.plan_product(sizes, (strip, LANES), cycles, PIXEL_GRADIENT_BLOCK)

        blocks = cut(samples, LANES, grid.depth.parts * divide_up(grid.depth.block, LIMB_DEPTH))
        digits = resources.temporary(
            "digits", (blocks.parts, limbs * units, round_up(blocks.block // 4, LANES)), np.int32
        )
        terms = resources.temporary("terms", (blocks.parts, units, len(TERMS)), np.float32)
        groups = Grid(blocks, blocks_of(units, LANES), Axis(1, 1, 1), True)
        ones = np.ones(blocks.block if len(offset) else 0, np.float32)  # so that the centring is Σ delta
        columns = Scratch((LANES, blocks.block), np.float32)
        splitting = _split_deltas(
            Tasks(blocks.parts * groups.columns.parts, delta.size),
            groups,
            self.limbs,
            delta,
            ones,
            digits,
            terms,
            columns,
        )

        count = divide_up(grid.columns.block, tile.width)
        scratch = (
            scratch_panels(count, blocks.block // 4, tile.width, np.int32),
            Scratch((limbs * strip, count * tile.width + LANES), np.int32),
            Scratch((grid.rows.block, grid.columns.block), np.float32),
            WISHES,
        )

        def stage(sink: Sink, out: Buffer) -> Stage:
            return _gradient(
                tasks, grid, tile, self.limbs, blocks, pixels, offset, digits, terms, sink, out, *scratch
            )

        return [splitting, *into(sink, out, stage, grid.depth, resources)]


@kernel
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
    limbs: Limbs,
    pixels: Buffer,
    offset: Buffer,
    weights: Buffer,
    epilogue: Epilogue,
    out: Buffer,
    digits: Buffer,
    terms: Buffer,
    panels: Buffer,
    last_words: Buffer,
    sums: Buffer,
    totals: Buffer,
    wishes: Buffer,
) -> None:
    """A panel holds a group of units: their lowest limbs side by side, then their next."""
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    group = grid.columns.grain
    for start in range(first, last, LIMB_DEPTH):
        stop = min(start + LIMB_DEPTH, last)
        for unit in range(left, right, group):
            units = min(group, right - unit)
            for u in range(units):
                split(limbs, weights[unit + u, start:stop], offset[start:stop], digits[u::units], terms[:, u])
            lanes, words = len(limbs) * units, divide_up(stop - start, 4)
            transpose(digits[:lanes], panels[: round_up(words, LANES), : round_up(lanes, LANES)])
            keep(wishes, 0)
            if unit + group < right:
                wish(wishes, weights[unit + group : min(unit + 2 * group, right), start:stop])
            else:
                wish(wishes, weights[left : min(left + group, right), stop : min(stop + LIMB_DEPTH, last)])
            for row in range(top, bottom, tile.rows):
                a = pixels[row : min(row + tile.rows, bottom), start:stop]
                _multiply_pixels(tile, a, panels[:words, :lanes], last_words, sums, wishes)
                cell = totals[row - top :, unit - left : unit - left + units]
                for j in range(0, units, LANES):
                    scale = load_whole(terms, (SCALE, j))
                    centring, remainder = load_whole(terms, (CENTRING, j)), load_whole(terms, (REMAINDER, j))
                    for i in range(len(a)):
                        high, low = joined(limbs, sums, i, j, 0, units)
                        value = ((high - centring) + (low - remainder)) * scale
                        store(cell, (i, j), value + load(cell, (i, j)) if start > first else value)
    finish(epilogue, totals, top, left, out[layer, top:bottom, left:right])


@inline
def _multiply_pixels(
    tile: Tile, a: Buffer, panel: Buffer, last_words: Buffer, sums: Buffer, wishes: Buffer
) -> None:
    whole, odd = divmod(a.shape[1], 4)
    multiply(tile, a, 4, panel[:whole], sums, False, wishes)
    if odd:  # a whole word here would read past the row
        for i in range(len(a)):
            last_words[i, 0] = 0
            for byte in range(odd):
                last_words[i, 0] |= a[i, 4 * whole + byte] << 8 * byte
        multiply(tile, last_words[: len(a)], 4, panel[whole:], sums, True, wishes)


@kernel
def _split_deltas(
    task: int,
    grid: Grid,
    limbs: Limbs,
    delta: Buffer,
    ones: Buffer,
    digits: Buffer,
    terms: Buffer,
    columns: Buffer,
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    block = task // grid.columns.parts
    transpose(delta[top:bottom, left:right], columns)
    for unit in range(left, right):
        values = columns[unit - left, : bottom - top]
        split(limbs, values, ones, digits[block, len(limbs) * unit :], terms[block, unit])


@kernel
def _gradient(
    task: int,
    grid: Grid,
    tile: Tile,
    limbs: Limbs,
    blocks: Axis,
    pixels: Buffer,
    offset: Buffer,
    digits: Buffer,
    terms: Buffer,
    sink: Sink,
    out: Buffer,
    panels: Buffer,
    sums: Buffer,
    totals: Buffer,
    wishes: Buffer,
) -> None:
    """A tile's rows are the limbs of a few units. It goes along their strip, which is then joined."""
    top, bottom, left, right, layer = locate(grid, task)
    strip, count = grid.rows.grain, divide_up(right - left, tile.width)
    first, last = layer * blocks.parts // grid.depth.parts, (layer + 1) * blocks.parts // grid.depth.parts
    first_row, last_row = part(grid.depth, layer)
    for block in range(first, last):
        start, stop = part(blocks, block)
        words = divide_up(stop - start, 4)
        pack_across(pixels[start:stop, left:right], offset, 4, panels[:count, :words])
        keep(wishes, 0)
        wish_for_next(wishes, pixels[first_row:last_row], stop - first_row, stop - start, left, right)
        operands = keep(wishes, len(wishes))
        for unit in range(top, bottom, strip):
            end = min(unit + strip, bottom)
            a = digits[block, len(limbs) * unit : len(limbs) * end]
            if block == last - 1:
                operands = keep(wishes, operands)
                anticipate(sink, wishes, end, left, out[layer, end : min(end + strip, bottom), left:right])
            for number in range(count):
                column = left + number * tile.width
                panel = panels[number, :words, : right - column]
                for row in range(0, len(a), tile.rows):
                    multiply(tile, a[row:], 4, panel, sums[row:, column - left :], False, wishes)
            cell = totals[unit - top if last - first > 1 else 0 :]
            for i in range(end - unit):
                scale, centring, remainder = terms[block, unit + i]
                for j in range(0, right - left, LANES):
                    high, low = joined(limbs, sums, len(limbs) * i, j, 1, 0)
                    if len(offset):
                        mean = load(offset, left + j)
                        high, low = high - mean * centring, low - mean * remainder
                    value = (high + low) * scale
                    store_whole(cell, (i, j), value + load_whole(cell, (i, j)) if block > first else value)
            if block == last - 1:
                finish(sink, cell, unit, left, out[layer, unit:end, left:right])
