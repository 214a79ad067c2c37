"""The first layer's forward product in integers: pixels times the limbs of its weights."""

from functools import partial
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, into
from purrceptron_numba.kernels.grid import (
    LIMB_DEPTH,
    PIXEL_PRODUCT_BLOCK,
    Grid,
    Side,
    locate,
    part,
)
from purrceptron_numba.kernels.groups import (
    NO_SHELF,
    Group,
    Shelf,
    group_at,
    scratch_digits,
    scratch_group,
    shelf_of,
    split_group,
)
from purrceptron_numba.kernels.light import find_light, light_of
from purrceptron_numba.kernels.limbs import CENTRING, REMAINDER, SCALE, Limbs, joined
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load_first, load_whole, store_first
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, Tile, multiply
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep, wish

# `mixed` promises 1e-2. One limb of normally distributed weights errs by 7.4e-3, and training hardly changes
# that. So one serves where the error is no larger, and enough units, samples and lit pixels average it.
ROUGH_ERROR, ROUGH_SIDE = 8e-3, 32
UNKNOWN = -1  # a brightness, until the first group of units needs it


class Rough(NamedTuple):
    """One limb, and the flags of `find_light`."""

    limbs: Limbs
    lit: Buffer


class Work(NamedTuple):
    digits: Buffer
    group: Group
    last_words: Buffer
    brightness: Buffer
    sums: Buffer
    wishes: Buffer


def limb_product(
    resources: Resources,
    limbs: Limbs,
    pixels: Buffer,
    offset: Buffer,
    layer: Layer,
    epilogue: Epilogue,
    out: Buffer,
) -> list[Stage]:
    # Centred inputs are often whitened next, and then their sums cancel far more than one limb allows.
    weights, rough, looking = layer.weights, None, []
    if len(limbs) == 2 and min(out.shape) >= ROUGH_SIDE and not (len(offset) or layer.frozen):
        search, lit = find_light(resources, pixels)
        rough, looking = Rough((0,), lit), [search]
    kind, count = Multiply.PIXELS_BY_LIMBS, 1 if rough else len(limbs)
    tile = resources.tile(kind, out.shape, count)
    cycles = resources.cycles(kind, (len(out), count * len(weights)), pixels.shape[1])
    sizes = {Side.SAMPLES: len(out), Side.UNITS: len(weights), Side.INPUTS: pixels.shape[1]}
    shelf = shelf_of(layer, offset, limbs, tile.width, resources.threads) if layer.frozen else NO_SHELF
    grain, depth_grain = (tile.rows, tile.width // count), LIMB_DEPTH if layer.frozen else LANES
    tasks, grid = resources.plan_product(sizes, grain, cycles, PIXEL_PRODUCT_BLOCK, depth_grain)
    work = Work(
        scratch_digits(tile.width),
        scratch_group(tile.width),
        Scratch((tile.rows, 1), np.int32),
        Scratch((grid.rows.block,), np.float32),
        Scratch((tile.rows + 2, tile.width), np.int32),  # the last row's vectors reach past its end
        WISHES,
    )
    totals = Scratch((grid.rows.block, grid.columns.block), np.float32)
    product = partial(_product, tasks, grid, tile, limbs, rough, pixels, offset, weights, shelf, work, totals)
    return looking + into(epilogue, out, product, grid.depth, resources)


@kernel
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
    limbs: Limbs,
    rough: Rough | None,
    pixels: Buffer,
    offset: Buffer,
    weights: Buffer,
    shelf: Shelf,
    work: Work,
    totals: Buffer,
    epilogue: Epilogue,
    out: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    width, mine = grid.columns.grain, weights[left:right, :last]
    lit = rough is not None and rough.lit.all()
    for start in range(first, last, LIMB_DEPTH):
        stop = min(start + LIMB_DEPTH, last)
        a, means = pixels[top:bottom, start:stop], offset[start:stop]
        if lit:
            work.brightness[:] = UNKNOWN
        for unit in range(0, len(mine), width):
            block, group = mine[unit : unit + width, start:stop], work.group
            cell = totals[:, unit : unit + len(block)]
            beside, ahead = (unit + width, start) if unit + width < len(mine) else (0, stop)
            keep(work.wishes, 0)
            if len(shelf.panels):
                group = group_at(shelf, start // LIMB_DEPTH, (left + unit) // width)
                if ahead < last:
                    coming = group_at(shelf, ahead // LIMB_DEPTH, (left + beside) // width)
                    wish(work.wishes, coming.panel.reshape(1, -1))
            else:
                wish(work.wishes, mine[beside : beside + width, ahead : ahead + LIMB_DEPTH])
            if rough is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
                if lit and split_group(rough.limbs, block, means, work.digits, group) < ROUGH_ERROR**2:
                    _multiply_group(tile, rough.limbs, a, group, work, cell, start > first)
                    continue
            units = tile.width // len(limbs)
            for u in range(0, len(block), units):
                if not len(shelf.panels):
                    split_group(limbs, block[u : u + units], means, work.digits, group)
                _multiply_group(tile, limbs, a, group, work, cell[:, u : u + units], start > first)
    finish(epilogue, totals, top, left, out[layer, top:bottom, left:right])


@inline
def _multiply_group(
    tile: Tile, limbs: Limbs, pixels: Buffer, group: Group, work: Work, totals: Buffer, add: bool
) -> None:
    units, (whole, odd) = totals.shape[1], divmod(pixels.shape[1], 4)
    panel = group.panel[:, : len(limbs) * units]
    for row in range(0, len(pixels), tile.rows):
        a = pixels[row : row + tile.rows]
        multiply(tile, a, EVERY_STEP[:whole], panel, work.sums, False, work.wishes)
        if odd:  # a whole word here would read past the row
            for i in range(len(a)):
                work.last_words[i, 0] = 0
                for byte in range(odd):
                    work.last_words[i, 0] |= a[i, 4 * whole + byte] << 8 * byte
            rest = work.last_words[: len(a)]
            multiply(tile, rest, EVERY_STEP[:1], panel[whole:], work.sums, True, work.wishes)
        if len(limbs) == 1 and work.brightness[row] == UNKNOWN:
            for i in range(len(a)):
                work.brightness[row + i] = light_of(a[i]) * (1 / pixels.shape[1])
        for j in range(0, units, LANES):
            scale, centring = load_whole(group.terms, (SCALE, j)), load_whole(group.terms, (CENTRING, j))
            remainder = load_whole(group.terms, (REMAINDER, j))
            for i in range(len(a)):
                high, low = joined(limbs, work.sums, i, j, 0, units)
                if len(limbs) == 1:  # the brightness is made exact, so only the contrast meets errors
                    value = (high - centring * work.brightness[row + i]) * scale
                else:
                    value = ((high - centring) + (low - remainder)) * scale
                at = (row + i, j)
                store_first(
                    totals, at, units - j, value + load_first(totals, at, units - j) if add else value
                )
