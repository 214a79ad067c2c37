"""The forward and backward products in floating point. A task packs its operands as it goes, in cache."""

from functools import partial
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, into
from purrceptron_numba.kernels.grid import (
    CACHED_VALUES,
    FLOAT_DEPTH,
    LISTED_WORDS,
    PRODUCT_BLOCK,
    Grid,
    Side,
    divide_up,
    locate,
    part,
    round_up,
)
from purrceptron_numba.kernels.packing import pack_across, pack_along, pack_transposed, scratch_panels
from purrceptron_numba.kernels.pairs import Pairs, choose_pairs, make_pairs, pair_across, pair_along
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.zeros import list_steps, scratch_steps, shows_zeros
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, prefetch_block
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, Tile, multiply
from purrceptron_numba.simd.vector import LANES, convert, sum_lanes
from purrceptron_numba.simd.wishes import WISHES, keep, wish

UNLISTED = -1


class Factor(NamedTuple):
    """The right-hand factor: W in the backward pass, and Wᵀ in the forward pass."""

    weights: Buffer
    transposed: bool


class Work(NamedTuple):
    panels: Buffer
    rows: Buffer
    steps: Buffer  # a list for each tile of rows
    counts: Buffer
    sums: Buffer
    wishes: Buffer


def float_product(
    resources: Resources,
    kind: Multiply,
    a: Buffer,
    offset: Buffer,
    b: Factor,
    epilogue: Epilogue,
    out: Buffer,
) -> list[Stage]:
    """out = epilogue((a − offset) @ b)."""
    across, through = (Side.UNITS, Side.INPUTS) if b.transposed else (Side.INPUTS, Side.UNITS)
    sizes = {Side.SAMPLES: len(a), across: out.shape[1], through: a.shape[1]}
    tile, cycles = resources.tile(kind, out.shape), resources.cycles(kind, out.shape, a.shape[1])
    tasks, grid = resources.plan_product(sizes, (tile.rows, LANES), cycles, PRODUCT_BLOCK)
    words = min(FLOAT_DEPTH, round_up(divide_up(grid.depth.block, kind.terms), LANES))
    staged = Scratch((grid.rows.block, words), kind.word) if a.dtype != kind.word or len(offset) else None
    pairs = make_pairs(words) if kind.terms == 2 else None
    work = Work(
        scratch_panels(kind.terms, words, tile.width, kind.word),  # a second one takes the sorted pairs
        Scratch((LANES, words), kind.word),
        scratch_steps(divide_up(grid.rows.block, tile.rows)),
        Scratch((divide_up(grid.rows.block, tile.rows),), np.int32),
        Scratch((grid.rows.block, grid.columns.block + tile.width), kind.sum),
        WISHES,
    )
    product = partial(_product, tasks, grid, tile, a, offset, b, staged, pairs, work)
    return into(epilogue, out, product, grid.depth, resources)


@kernel
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
    a: Buffer,
    offset: Buffer,
    b: Factor,
    staged: Buffer | None,
    pairs: Pairs | None,
    work: Work,
    epilogue: Epilogue,
    out: Buffer,
) -> None:
    """Scratch that is used only once keeps to one corner, which stays in the first-level cache."""
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    step, wishes = FLOAT_DEPTH * tile.terms, work.wishes
    mine = b.weights[left:right, first:last] if b.transposed else b.weights[first:last, left:right]
    for start in range(first, last, step):
        stop = min(start + step, last)
        block = a[top:bottom, start:stop]
        work.counts[:] = UNLISTED
        paired = choose_pairs(pairs, a[:, start:stop])
        for column in range(left, right, tile.width):
            _pack_panel(tile, mine, b.transposed, start - first, column - left, offset[:0], work)
            edge, skips = min(column + tile.width, right), False
            panel = work.panels[int(paired), : divide_up(stop - start, tile.terms), : edge - column]
            if paired:
                pair_across(pairs, work.panels[0], panel)
            for number, i in enumerate(range(0, len(block), tile.rows)):
                rows, row = block[i : i + tile.rows], top + i
                result = out[layer, row : row + len(rows), column:edge]
                if stop == last and out.size > CACHED_VALUES:
                    prefetch_block(result, True)
                    prefetch_block(epilogue.gate[row : row + len(rows), column:edge])
                cell = work.sums[i:, column - left :] if last - first > step else work.sums[:, :]
                if staged is None:
                    _multiply(tile, rows, number, skips, panel, cell, start > first, work)
                else:
                    words = staged[i if right - left > tile.width else 0 :][: len(rows), : len(panel)]
                    if column == left:
                        pack_along(rows, offset[start:stop], tile.terms, words)
                        if paired:
                            pair_along(pairs, words)
                        wish(wishes, block[i + tile.rows : i + 2 * tile.rows])
                    _multiply(tile, words, number, skips, panel, cell, start > first, work)
                if number == 0:  # zero times NaN is NaN, so the first tile takes all steps, and finds any
                    skips = len(panel) >= LISTED_WORDS and _is_finite(cell[0, : edge - column])
                if stop == last:
                    finish(epilogue, cell, row, column, result)


@inline
def _multiply(
    tile: Tile, a: Buffer, number: int, skips: bool, panel: Buffer, sums: Buffer, add: bool, work: Work
) -> None:
    """A tile's steps are listed once, and serve for every panel."""
    if skips and work.counts[number] == UNLISTED:
        work.counts[number] = list_steps(a, work.steps[number]) if shows_zeros(a[0]) else len(panel)
    count = work.counts[number] if skips else len(panel)
    steps = work.steps[number, :count] if count < len(panel) else EVERY_STEP[:count]
    multiply(tile, a, steps, panel, sums, add, work.wishes)


@inline
def _is_finite(values: Buffer) -> bool:
    zeros = convert(0, values.dtype)
    for j in range(0, len(values), LANES):
        zeros += load(values, j) * 0
    return bool(sum_lanes(zeros) == 0)


@inline
def _pack_panel(
    tile: Tile, weights: Buffer, transposed: bool, start: int, column: int, no_offset: Buffer, work: Work
) -> None:
    """Pack the panel that starts there. Wish for the one beside it, or else for the first one below."""
    step, width = FLOAT_DEPTH * tile.terms, tile.width
    columns, depth = weights.shape if transposed else weights.shape[::-1]
    ahead, beside = (start, column + width) if column + width < columns else (start + step, 0)
    panels = work.panels[:1, : divide_up(min(step, depth - start), tile.terms)]
    keep(work.wishes, 0)
    if transposed:
        block = weights[column : column + width, start : start + step]
        pack_transposed(block, no_offset, tile.terms, work.rows, panels[0])
        wish(work.wishes, weights[beside : beside + width, ahead : ahead + step])
    else:
        pack_across(weights[start : start + step, column : column + width], no_offset, tile.terms, panels)
        wish(work.wishes, weights[ahead : ahead + step, beside : beside + width])
