"""The first layer's weight gradient in integers: the limbs of its deltas times pixels."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.coarse import Survey, may_be_coarse, split_unit, survey_pixels
from purrceptron_numba.kernels.epilogue import Sink, into
from purrceptron_numba.kernels.grid import (
    LIMB_DEPTH,
    ONE_BLOCK,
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
from purrceptron_numba.kernels.limbs import TERMS, Limbs, joined
from purrceptron_numba.kernels.packing import pack_across, scratch_panels
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.strips import (
    Strips,
    anticipate_strips,
    finish_strip,
    make_strips,
    multiply_strip,
    order_units,
)
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, Tasks, kernel
from purrceptron_numba.simd.access import load, load_whole, store_whole
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile
from purrceptron_numba.simd.transposes import transpose
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import keep, wish_for_next


class Deltas(NamedTuple):
    """The deltas as limbs, for each block of the samples."""

    limbs: Limbs
    blocks: Axis
    digits: Buffer  # (blocks, each unit's limbs, words)
    terms: Buffer  # (blocks, units, TERMS)


def limb_gradient(
    resources: Resources, limbs: Limbs, pixels: Buffer, offset: Buffer, delta: Buffer, sink: Sink, out: Buffer
) -> list[Stage]:
    kind, (samples, units) = Multiply.LIMBS_BY_PIXELS, delta.shape
    shape = (len(limbs) * units, out.shape[1])
    tile = resources.tile(kind, shape)
    survey, looking, means = None, [], offset
    strip = math.lcm(tile.rows, len(limbs))  # rows of whole tiles and whole units
    if may_be_coarse(limbs, samples, out.shape[1], units):
        glance, survey = survey_pixels(resources, pixels, offset)
        looking, means = [glance], offset if len(offset) else survey.brightness
        strip = 2 * tile.rows  # each limb gets a tile, and so a list of steps, of its own
    sizes = {Side.UNITS: units, Side.INPUTS: out.shape[1], Side.SAMPLES: samples}
    cycles = resources.cycles(kind, shape, samples)
    grain = (strip // len(limbs), LANES)
    words = round_up(min(samples, LIMB_DEPTH), LIMB_DEPTH // 2) // 4
    largest = resources.gradient_block(kind, 2 * words)  # the next block's pixels need as much cache again
    tasks, grid = resources.plan_product(sizes, grain, cycles, largest)

    blocks = cut(samples, LANES, grid.depth.parts * divide_up(grid.depth.block, LIMB_DEPTH))
    digits = resources.temporary(
        "digits", (blocks.parts, shape[0], round_up(blocks.block // 4, LANES)), np.int32
    )
    terms = resources.temporary("terms", (blocks.parts, units, len(TERMS)), np.float32)
    deltas = Deltas(limbs, blocks, digits, terms)
    count = divide_up(grid.columns.block, tile.width)
    scratch = (
        scratch_panels(count, blocks.block // 4, tile.width, np.int32),
        make_strips(kind, tile, grid.rows, len(limbs), blocks.block // 4),
        Scratch((strip, count * tile.width + LANES), np.int32),
        Scratch((grid.rows.block, grid.columns.block), np.float32),
    )
    product = partial(_gradient, tasks, grid, tile, deltas, pixels, means, *scratch)
    return [
        *looking,
        _splitting(delta, len(offset) > 0, survey, deltas),
        *into(sink, out, product, grid.depth, resources),
    ]


def _splitting(delta: Buffer, centred: bool, survey: Survey | None, deltas: Deltas) -> Stage:
    grid = Grid(deltas.blocks, blocks_of(delta.shape[1], LANES), ONE_BLOCK, True)
    tasks = Tasks(grid.rows.parts * grid.columns.parts, delta.size)
    ones = np.ones(grid.rows.block * centred, np.float32)  # so that the centring is Σ delta
    columns = Scratch((LANES, grid.rows.block), np.float32)
    return _split_deltas(tasks, grid, delta, ones, survey, deltas, columns)


@kernel
def _split_deltas(
    task: int, grid: Grid, delta: Buffer, ones: Buffer, survey: Survey | None, out: Deltas, columns: Buffer
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    even = survey is not None and survey.even.all()
    block = task // grid.columns.parts
    transpose(delta[top:bottom, left:right], columns)
    for unit in range(left, right):
        digits = out.digits[block, len(out.limbs) * unit :]
        values, terms = columns[unit - left, : bottom - top], out.terms[block, unit]
        split_unit(out.limbs, values, even, ones, digits, terms)


@kernel
def _gradient(
    task: int,
    grid: Grid,
    tile: Tile,
    deltas: Deltas,
    pixels: Buffer,
    means: Buffer,
    panels: Buffer,
    strips: Strips,
    sums: Buffer,
    totals: Buffer,
    sink: Sink,
    out: Buffer,
) -> None:
    """A tile's rows are the limbs of a few units. Their sums are joined after each block of the samples."""
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    limbs, count, blocks = deltas.limbs, divide_up(right - left, tile.width), deltas.blocks.parts
    result, order = out[layer, top:bottom, left:right], strips.order[: bottom - top]
    for block in range(layer * blocks // len(out), (layer + 1) * blocks // len(out)):
        start, stop = part(deltas.blocks, block)
        digits, terms = deltas.digits[block, len(limbs) * top :], deltas.terms[block, top:]
        words = divide_up(stop - start, 4)
        pack_across(pixels[start:stop, left:right], means[:0], 4, panels[:count, :words])
        if start == first:
            order_units(strips, digits, words, order)
        keep(strips.wishes, 0)
        operands = wish_for_next(strips.wishes, pixels[first:last], stop - first, stop - start, left, right)
        for place in range(0, len(order), strips.units):
            units = order[place : place + strips.units]
            cell = totals[place if stop - start < last - first else 0 :, : right - left]
            if stop == last:
                operands = anticipate_strips(strips, sink, order, place, operands, top, left, result)
            multiply_strip(strips, tile, digits, units, words, panels, sums[:, : right - left], False)
            _join(limbs, sums, units, terms, means[left:right], cell, start > first)
            if stop == last:
                finish_strip(strips, sink, cell, units, top, left, result)


@inline
def _join(
    limbs: Limbs, sums: Buffer, units: Buffer, terms: Buffer, means: Buffer, totals: Buffer, add: bool
) -> None:
    for i in range(len(units)):
        scale, centring, remainder = terms[units[i]]
        for j in range(0, totals.shape[1], LANES):
            high, low = joined(limbs, sums, i, j, len(units), 0)
            if len(means):
                mean = load(means, j)
                high, low = high - mean * centring, low - mean * remainder
            value = (high + low) * scale
            store_whole(totals, (i, j), value + load_whole(totals, (i, j)) if add else value)
