"""Divides work into tasks. Block sizes stand here.

Only cuts along the depth of a sum change its rounding. Those follow from the shape alone, and the others may
follow the number of threads.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from purrceptron.contract import Layout
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Tasks

FLOAT_DEPTH = 256  # words that a float tile sums in one go: its panel of b fills about a first-level cache
INPUT_DEPTH = 2_048  # pixels that share a scale in a forward product; int32 would hold 65,793
SAMPLE_DEPTH = 512  # samples that share a scale in a weight gradient
SPARSE_BYTES = 24_576  # a sparse tile's panel, which must stay in the first-level cache

# The largest (rows, columns) of a task. Its operands and sums stay in the second-level cache.
PRODUCT_BLOCK, GRADIENT_BLOCK = (256, 256), (384, 192)
PIXEL_PRODUCT_BLOCK, PIXEL_GRADIENT_BLOCK, SPARSE_BLOCK = (256, 64), (512, 512), (128, 384)
PACKED_BLOCK = (64, 1_024)  # weights that are updated and packed in one go

LOSS_BLOCK, PENALTY_BLOCK = 512, 2**15  # values that one task adds up
CACHED_VALUES = 2**13  # a result this small is still in cache from the last step
SAMPLES_AHEAD = 8  # shuffled samples lie anywhere in memory, so they are asked for this early
PARTIAL_GRADIENTS = 2**19  # values, in all the parts of a gradient that is summed in parts
CHUNK_BYTES, PREDICTION_BYTES = 6 * 2**20, 80 * 2**20

TASK_CYCLES = 8_000  # a shorter task is not worth handing to another core
TASKS_PER_THREAD = 2  # so that a slow thread does not keep the others waiting long
BORDER = 16  # packing a block's factors costs as much as this many more rows and columns

Pair = tuple[int, int]


class Axis(NamedTuple):
    size: int
    block: int


class Grid(NamedTuple):
    rows: Axis
    columns: Axis
    depth: Axis


ONE_BLOCK = Axis(1, 1)


@inline
def divide_up(size: int, block: int) -> int:
    return -(-size // block)


def round_up(size: int, block: int) -> int:
    return divide_up(size, block) * block


@inline
def part(axis: Axis, number: int) -> tuple[int, int]:
    """Return where this block starts and stops."""
    return number * axis.block, min((number + 1) * axis.block, axis.size)


@inline
def locate(grid: Grid, task: int) -> tuple[int, int, int, int, int]:
    """Return a task's top, bottom, left and right, and the number of its block of the depth.

    A thread's tasks are neighbours in this order, which cuts the longer side. So from one kernel to the next,
    a thread keeps the same share of the larger operand.
    """
    rows = divide_up(grid.rows.size, grid.rows.block)
    columns = divide_up(grid.columns.size, grid.columns.block)
    layer, place = divmod(task, rows * columns)
    if grid.rows.size >= grid.columns.size:
        row, column = divmod(place, columns)
    else:
        column, row = divmod(place, rows)
    top, bottom = part(grid.rows, row)
    left, right = part(grid.columns, column)
    return top, bottom, left, right, layer


def cut(size: int, grain: int, parts: int) -> Axis:
    """Return about this many equal blocks, each a multiple of `grain`."""
    return Axis(size, round_up(divide_up(size, parts), grain))


def wanted_tasks(cycles: float, threads: int) -> int:
    """A multiple of the threads where the work allows, so that they finish together."""
    affordable = int(cycles // TASK_CYCLES)
    if threads == 1 or affordable < threads:
        return max(1, min(affordable, threads))
    return threads * max(1, min(affordable // (8 * threads), TASKS_PER_THREAD))


@lru_cache(maxsize=1_024)
def plan_grid(
    shape: Pair, grain: Pair, depth: Axis, cycles: float, threads: int, largest: Pair
) -> tuple[Tasks, Grid]:
    """Cut a matrix into enough blocks of at most about `largest`, such that the threads finish together."""

    def grid_of(parts: Sequence[int]) -> Grid:
        return Grid(cut(shape[0], grain[0], parts[0]), cut(shape[1], grain[1], parts[1]), depth)

    def duration(grid: Grid) -> int:
        return divide_up(_count(grid), threads) * (grid.rows.block + BORDER) * (grid.columns.block + BORDER)

    parts, wanted = list(map(divide_up, shape, largest)), wanted_tasks(cycles, threads)
    while _count(grid := grid_of(parts)) < wanted:
        if not (divisible := [side for side in (0, 1) if grid[side].block > grain[side]]):
            break
        parts[max(divisible, key=lambda side: grid[side].block)] *= 2
    if wanted > 1:
        nearby = product(*(range(count, count + 3) for count in parts))
        grid = min(map(grid_of, nearby), key=duration)
    return Tasks(_count(grid), cycles), grid


def _count(grid: Grid) -> int:
    return divide_up(*grid.rows) * divide_up(*grid.columns) * divide_up(*grid.depth)


def whole_grid(shape: Pair, block: Pair, cycles: float) -> tuple[Tasks, Grid]:
    """One task for each block of exactly this size."""
    grid = Grid(Axis(shape[0], block[0]), Axis(shape[1], block[1]), ONE_BLOCK)
    return Tasks(_count(grid), cycles), grid


def input_blocks(inputs: int) -> Axis:
    """Cut a layer's inputs into equal blocks: one, or an even number."""
    return cut(inputs, 64, 1 if inputs <= INPUT_DEPTH else round_up(divide_up(inputs, INPUT_DEPTH), 2))


def split_depth(rows: int, columns: int, inputs: int) -> Axis:
    """Cut the sums of a small, deep product, which would otherwise give many cores nothing to do."""
    blocks = input_blocks(inputs)
    most = 64 // (divide_up(rows, 16) * divide_up(columns, 32))
    parts = max(count for count in range(1, max(most, 1) + 1) if divide_up(*blocks) % count == 0)
    return cut(inputs, blocks.block, parts)


def split_samples(samples: int, outputs: int, inputs: int) -> Axis:
    """Cut the sums of a small gradient, so that each core reads only the rows that it wrote."""
    room = min(samples * (outputs + inputs), PARTIAL_GRADIENTS) // (outputs * inputs)
    parts = max(1, min(divide_up(samples, FLOAT_DEPTH), room))
    return cut(samples, 2, 1 << parts.bit_length() - 1)


def chunk_rows(layout: Layout, row_bytes: int) -> int:
    """A chunk should still be in cache for its backward pass, yet be worth a pass over every gradient."""
    inputs, units = layout.widths[:2]
    for_first_layer = min(16 * units, SAMPLE_DEPTH)
    for_later_layers = min((layout.weight_count - inputs * units) // 64, 4 * SAMPLE_DEPTH)
    return min(max(CHUNK_BYTES // row_bytes, for_first_layer, for_later_layers, 64), 16 * SAMPLE_DEPTH)
