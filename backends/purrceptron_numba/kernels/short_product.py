"""The first layer's forward product in `mixed`, without byte products: pixels times one limb of 16 bits."""

from functools import partial
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, into
from purrceptron_numba.kernels.grid import (
    LIMB_DEPTH,
    SHORT_PRODUCT_BLOCK,
    Grid,
    Side,
    divide_up,
    locate,
    part,
    round_up,
)
from purrceptron_numba.kernels.limbs import split_short
from purrceptron_numba.kernels.packing import pack_along
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, load_whole, store
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, Tile, multiply_panels
from purrceptron_numba.simd.transposes import transpose
from purrceptron_numba.simd.vector import LANES, convert
from purrceptron_numba.simd.wishes import WISHES, keep, wish

WORDS = LIMB_DEPTH // 2


class Work(NamedTuple):
    """A task's units over a block of inputs."""

    limbs: Buffer  # of one panel, transposed
    panels: Buffer
    scales: Buffer
    centrings: Buffer
    pixels: Buffer  # of one tile, widened
    sums: Buffer
    totals: Buffer
    wishes: Buffer


def short_product(
    resources: Resources, pixels: Buffer, offset: Buffer, layer: Layer, epilogue: Epilogue, out: Buffer
) -> list[Stage]:
    kind, weights = Multiply.SHORTS, layer.weights
    tile, cycles = resources.tile(kind, out.shape), resources.cycles(kind, out.shape, pixels.shape[1])
    sizes = {Side.SAMPLES: len(out), Side.UNITS: len(weights), Side.INPUTS: pixels.shape[1]}
    tasks, grid = resources.plan_product(sizes, (tile.rows, tile.width), cycles, SHORT_PRODUCT_BLOCK)
    units = round_up(grid.columns.block, LANES)
    work = Work(
        Scratch((tile.width, WORDS), np.int32),
        Scratch((grid.columns.block // tile.width, WORDS, tile.width), np.int32),
        Scratch((units,), np.float32),
        Scratch((units,), np.float32),
        Scratch((tile.rows, WORDS), np.int32),
        Scratch((tile.rows, units), np.int32),
        Scratch((grid.rows.block, units), np.float32),
        WISHES,
    )
    product = partial(_product, tasks, grid, tile, pixels, offset, weights, work)
    return into(epilogue, out, product, grid.depth, resources)


@kernel
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
    pixels: Buffer,
    offset: Buffer,
    weights: Buffer,
    work: Work,
    epilogue: Epilogue,
    out: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    for start in range(first, last, LIMB_DEPTH):
        stop = min(start + LIMB_DEPTH, last)
        _pack_panels(tile, weights[left:right, start:stop], offset[start:stop], work)
        keep(work.wishes, 0)
        wish(work.wishes, weights[left:right, stop:last][:, :LIMB_DEPTH])
        block, steps = pixels[top:bottom, start:stop], EVERY_STEP[: divide_up(stop - start, 2)]
        for row in range(0, len(block), tile.rows):
            rows = block[row : row + tile.rows]
            pack_along(rows, offset[:0], 2, work.pixels)
            wish(work.wishes, block[row + tile.rows : row + 2 * tile.rows])
            sums = work.sums[:, : right - left]
            multiply_panels(tile, work.pixels[: len(rows)], steps, work.panels, sums, False, work.wishes)
            _scale_sums(work, work.totals[row : row + len(rows), : right - left], start > first)
    finish(epilogue, work.totals, top, left, out[layer, top:bottom, left:right])


@inline
def _pack_panels(tile: Tile, weights: Buffer, offset: Buffer, work: Work) -> None:
    words = round_up(divide_up(weights.shape[1], 2), LANES)
    for number, first in enumerate(range(0, len(weights), tile.width)):
        units = min(tile.width, len(weights) - first)
        for i in range(units):
            terms = split_short(weights[first + i], offset, work.limbs[i])
            work.scales[first + i], work.centrings[first + i] = terms
        transpose(work.limbs[:units], work.panels[number, :words])


@inline
def _scale_sums(work: Work, totals: Buffer, add: bool) -> None:
    for j in range(0, totals.shape[1], LANES):
        scale, centring = load_whole(work.scales, j), load_whole(work.centrings, j)
        for i in range(len(totals)):
            value = (convert(load_whole(work.sums, (i, j)), np.float32) - centring) * scale
            store(totals, (i, j), value + load(totals, (i, j)) if add else value)
