"""The first layer's forward product in integers: pixels times the limbs of its weights."""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, into
from purrceptron_numba.kernels.grid import (
    LIMB_DEPTH,
    PIXEL_PRODUCT_BLOCK,
    Grid,
    Side,
    divide_up,
    locate,
    part,
    round_up,
)
from purrceptron_numba.kernels.limbs import CENTRING, REMAINDER, SCALE, TERMS, Limbs, joined, split
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load_first, load_whole, store_first, transpose
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep, wish

# `mixed` promises 1e-2. One limb of normally distributed weights errs by 7.4e-3, and training hardly changes
# that. It serves where the error is no larger, enough units average it, and no centring cancels the sums.
ROUGH_ERROR, ROUGH_UNITS = 8e-3, 32


class Work(NamedTuple):
    """A group of units over a block of inputs. A row of `panel` holds their lowest limbs, then their next."""

    digits: Buffer  # the panel's transpose
    terms: Buffer
    panel: Buffer
    last_words: Buffer
    sums: Buffer
    wishes: Buffer


def limb_product(
    resources: Resources,
    limbs: Limbs,
    pixels: Buffer,
    offset: Buffer,
    weights: Buffer,
    epilogue: Epilogue,
    out: Buffer,
) -> list[Stage]:
    rough = (0,) if len(limbs) == 2 and len(weights) >= ROUGH_UNITS and not len(offset) else None
    kind, count = Multiply.PIXELS_BY_LIMBS, len(rough or limbs)
    tile = resources.tile(kind, out.shape, count)
    cycles = resources.cycles(kind, (len(out), count * len(weights)), pixels.shape[1])
    sizes = {Side.SAMPLES: len(out), Side.UNITS: len(weights), Side.INPUTS: pixels.shape[1]}
    tasks, grid = resources.plan_product(sizes, (tile.rows, tile.width // count), cycles, PIXEL_PRODUCT_BLOCK)
    work = Work(
        Scratch((tile.width, LIMB_DEPTH // 4), np.int32),
        Scratch((len(TERMS), round_up(tile.width, LANES)), np.float32),
        Scratch((LIMB_DEPTH // 4, tile.width), np.int32),
        Scratch((tile.rows, 1), np.int32),
        Scratch((tile.rows + 2, tile.width), np.int32),  # the last row's vectors reach past its end
        WISHES,
    )
    totals = Scratch((grid.rows.block, grid.columns.block), np.float32)

    def stage(epilogue: Epilogue, out: Buffer) -> Stage:
        return _product(tasks, grid, tile, limbs, rough, pixels, offset, weights, epilogue, out, work, totals)

    return into(epilogue, out, stage, grid.depth, resources)


@kernel
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
    limbs: Limbs,
    rough: Limbs | None,
    pixels: Buffer,
    offset: Buffer,
    weights: Buffer,
    epilogue: Epilogue,
    out: Buffer,
    work: Work,
    totals: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    group, mine = grid.columns.grain, weights[left:right, :last]
    for start in range(first, last, LIMB_DEPTH):
        stop = min(start + LIMB_DEPTH, last)
        a, means = pixels[top:bottom, start:stop], offset[start:stop]
        for unit in range(0, len(mine), group):
            keep(work.wishes, 0)
            beside, ahead = (unit + group, start) if unit + group < len(mine) else (0, stop)
            wish(work.wishes, mine[beside : beside + group, ahead : ahead + LIMB_DEPTH])
            block = mine[unit : unit + group, start:stop]
            cell = totals[:, unit : unit + len(block)]
            if rough is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
                if _split_group(rough, block, means, work) < ROUGH_ERROR**2:
                    _multiply_group(tile, rough, a, work, cell, start > first)
                    continue
            units = tile.width // len(limbs)
            for u in range(0, len(block), units):
                _split_group(limbs, block[u : u + units], means, work)
                _multiply_group(tile, limbs, a, work, cell[:, u : u + units], start > first)
    finish(epilogue, totals, top, left, out[layer, top:bottom, left:right])


@inline
def _split_group(limbs: Limbs, weights: Buffer, offset: Buffer, work: Work) -> float:
    """Return the mean of what `split` returns."""
    units, errors = len(weights), 0.0
    for unit in range(units):
        errors += split(limbs, weights[unit], offset, work.digits[unit::units], work.terms[:, unit])
    lanes, words = len(limbs) * units, divide_up(weights.shape[1], 4)
    transpose(work.digits[:lanes], work.panel[: round_up(words, LANES), : round_up(lanes, LANES)])
    return errors / units


@inline
def _multiply_group(tile: Tile, limbs: Limbs, pixels: Buffer, work: Work, totals: Buffer, add: bool) -> None:
    units, (whole, odd) = totals.shape[1], divmod(pixels.shape[1], 4)
    panel, last_row = (
        work.panel[:whole, : len(limbs) * units],
        work.panel[whole : whole + 1, : len(limbs) * units],
    )
    for row in range(0, len(pixels), tile.rows):
        a = pixels[row : row + tile.rows]
        multiply(tile, a, 4, panel, work.sums, False, work.wishes)
        if odd:  # a whole word here would read past the row
            for i in range(len(a)):
                work.last_words[i, 0] = 0
                for byte in range(odd):
                    work.last_words[i, 0] |= a[i, 4 * whole + byte] << 8 * byte
            multiply(tile, work.last_words[: len(a)], 4, last_row, work.sums, True, work.wishes)
        for j in range(0, units, LANES):
            scale, centring = load_whole(work.terms, (SCALE, j)), load_whole(work.terms, (CENTRING, j))
            remainder = load_whole(work.terms, (REMAINDER, j))
            for i in range(len(a)):
                high, low = joined(limbs, work.sums, i, j, 0, units)
                value, at = ((high - centring) + (low - remainder)) * scale, (row + i, j)
                store_first(
                    totals, at, units - j, value + load_first(totals, at, units - j) if add else value
                )
