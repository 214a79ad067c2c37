"""The first layer's forward product in integers: pixels times the limbs of its weights."""

from functools import partial
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, into
from purrceptron_numba.kernels.grid import (
    KEPT_ROWS,
    LIMB_DEPTH,
    PIXEL_PRODUCT_BLOCK,
    Grid,
    Side,
    divide_up,
    locate,
    part,
    round_up,
)
from purrceptron_numba.kernels.light import find_light, light_of
from purrceptron_numba.kernels.limbs import CENTRING, REMAINDER, SCALE, Limbs, joined, measure, split
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.shelf import Group, Shelf, lasting_shelf, passing_shelf
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load_first, load_whole, store_first
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, Tile, multiply
from purrceptron_numba.simd.transposes import transpose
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
    digits: Buffer  # a panel's transpose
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
    if len(limbs) == 2 and min(out.shape) >= ROUGH_SIDE and not len(offset):
        search, lit = find_light(resources, pixels)
        rough, looking = Rough((0,), lit), [search]
    kind, count = Multiply.PIXELS_BY_LIMBS, 1 if rough else len(limbs)
    tile = resources.tile(kind, out.shape, count)
    cycles = resources.cycles(kind, (len(out), count * len(weights)), pixels.shape[1])
    sizes = {Side.SAMPLES: len(out), Side.UNITS: len(weights), Side.INPUTS: pixels.shape[1]}
    tasks, grid = resources.plan_product(sizes, (tile.rows, tile.width // count), cycles, PIXEL_PRODUCT_BLOCK)
    work = Work(
        Scratch((tile.width, LIMB_DEPTH // 4), np.int32),
        Scratch((tile.rows, 1), np.int32),
        Scratch((grid.rows.block,), np.float32),
        Scratch((tile.rows + 2, tile.width), np.int32),  # the last row's vectors reach past its end
        WISHES,
    )
    totals = Scratch((grid.rows.block, grid.columns.block), np.float32)
    kept = layer.frozen and not rough and len(out) <= KEPT_ROWS
    shelf = lasting_shelf(resources, layer, tasks, grid, tile.width) if kept else passing_shelf(tile.width)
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
    lit, kept, turn = rough is not None and rough.lit.all(), len(shelf.filled) > 0, 0
    panels, terms = shelf.panels[task * kept], shelf.terms[task * kept]
    for start in range(first, last, LIMB_DEPTH):
        stop = min(start + LIMB_DEPTH, last)
        a, means = pixels[top:bottom, start:stop], offset[start:stop]
        if lit:
            work.brightness[:] = UNKNOWN
        for unit in range(0, len(mine), width):
            block, group = mine[unit : unit + width, start:stop], Group(panels[turn], terms[turn])
            cell, ready = totals[:, unit : unit + len(block)], kept and shelf.filled[task, turn] > 0
            keep(work.wishes, 0)
            if kept:
                shelf.filled[task, turn] = True
                turn += 1
            if ready:
                wish(work.wishes, panels.reshape(len(panels), -1)[turn : turn + 1])
            else:
                beside, ahead = (unit + width, start) if unit + width < len(mine) else (0, stop)
                wish(work.wishes, mine[beside : beside + width, ahead : ahead + LIMB_DEPTH])
            if rough is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
                if lit and _split_group(rough.limbs, block, means, work.digits, group) < ROUGH_ERROR**2:
                    _multiply_group(tile, rough.limbs, a, group, work, cell, start > first)
                    continue
            units = tile.width // len(limbs)
            for u in range(0, len(block), units):
                if not ready:
                    _split_group(limbs, block[u : u + units], means, work.digits, group)
                _multiply_group(tile, limbs, a, group, work, cell[:, u : u + units], start > first)
    finish(epilogue, totals, top, left, out[layer, top:bottom, left:right])


@inline
def _split_group(limbs: Limbs, weights: Buffer, offset: Buffer, digits: Buffer, group: Group) -> float:
    """Return the highest limb's squared relative error: the group's or, if larger, its mean unit's."""
    units = len(weights)
    errors = energies = shares = 0.0
    coming = measure(weights[0])
    for unit in range(units):
        scale, energy = coming
        if unit + 1 < units:  # first, so that the processor has work while it waits for this unit's scale
            coming = measure(weights[unit + 1])
        rounding = split(limbs, weights[unit], scale, offset, digits[unit::units], group.terms[:, unit])
        if len(limbs) == 1:
            group.terms[CENTRING, unit] = rounding
        error = scale * scale * weights.shape[1] * (1 / 12) if energy else 0.0
        errors, energies, shares = (
            errors + error,
            energies + energy,
            shares + (error / energy if error else 0),
        )
    lanes, words = len(limbs) * units, divide_up(weights.shape[1], 4)
    transpose(digits[:lanes], group.panel[: round_up(words, LANES), : round_up(lanes, LANES)])
    return float(np.maximum(errors / energies, shares / units))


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
