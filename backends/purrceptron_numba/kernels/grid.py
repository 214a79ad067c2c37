"""Divides work into tasks. Block sizes stand here.

Only cuts along the depth of a sum change its rounding. Those follow from the shape alone, and the others may
follow the number of threads.
"""

from functools import lru_cache
from typing import NamedTuple

from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Tasks

FLOAT_DEPTH = 256  # words that a float tile sums in one go: its panel of b fills about a first-level cache
PIXEL_DEPTH = 2_048  # pixels that share a scale in a forward product; int32 would hold 65,793
SAMPLE_DEPTH = 512  # samples that share a scale in a weight gradient
SPARSE_BYTES = 24_576  # a sparse tile's panel, which must stay in the first-level cache
TASK_ROWS, TASK_COLUMNS = 256, 256  # the largest block of a product: its sums stay in the second-level cache
PACKED_BLOCK = (64, 512)  # weights that are updated and packed in one go
PIXEL_BLOCK, STRIP_BLOCK = (256, 64), (512, 512)  # the same for a forward product and a gradient of pixels
CHUNK_BYTES, CHUNK_ROWS = 2**22, (512, 8_192)  # a chunk should still be in cache for its backward pass

TASK_CYCLES = 8_000  # a shorter task is not worth handing to another core
TASKS_PER_THREAD = 2  # so that a slow thread does not keep the others waiting long


class Axis(NamedTuple):
    size: int
    block: int


class Grid(NamedTuple):
    rows: Axis
    columns: Axis
    depth: Axis


def divide_up(size: int, block: int) -> int:
    return -(-size // block)


inline(divide_up)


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
    rows, columns = (
        divide_up(grid.rows.size, grid.rows.block),
        divide_up(grid.columns.size, grid.columns.block),
    )
    layer, place = divmod(task, rows * columns)
    row, column = (
        divmod(place, columns) if grid.rows.size >= grid.columns.size else (place % rows, place // rows)
    )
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


def plan_axis(size: int, grain: int, cycles: float, threads: int) -> tuple[Tasks, Axis]:
    axis = cut(size, grain, wanted_tasks(cycles, threads))
    return Tasks(divide_up(*axis), cycles), axis


@lru_cache(maxsize=1_024)
def plan_grid(
    shape: tuple[int, int],
    grain: tuple[int, int],
    depth: Axis,
    cycles: float,
    threads: int,
    largest: tuple[int, int] = (TASK_ROWS, TASK_COLUMNS),
) -> tuple[Tasks, Grid]:
    """Cut a matrix into blocks of at most about `largest`, then halve their longer side until there are enough."""
    parts = [divide_up(size, most) for size, most in zip(shape, largest, strict=True)]
    wanted = wanted_tasks(cycles, threads)
    while True:
        axes = [cut(*each) for each in zip(shape, grain, parts, strict=True)]
        count = divide_up(*axes[0]) * divide_up(*axes[1]) * divide_up(*depth)
        divisible = [side for side in (0, 1) if axes[side].block > grain[side]]
        if count >= wanted or not divisible:
            return Tasks(count, cycles), Grid(axes[0], axes[1], depth)
        parts[max(divisible, key=lambda side: axes[side].block)] *= 2


def whole_grid(shape: tuple[int, int], block: tuple[int, int], cycles: float) -> tuple[Tasks, Grid]:
    """One task for each block of exactly this size."""
    rows, columns = map(Axis, shape, block)
    return Tasks(divide_up(*rows) * divide_up(*columns), cycles), Grid(rows, columns, Axis(1, 1))


def split_depth(rows: int, columns: int, depth: int, grain: int) -> Axis:
    """Cut the sums of a small, deep product, which would otherwise give many cores nothing to do."""
    blocks = divide_up(rows, 16) * divide_up(columns, 32)
    return cut(depth, grain, max(1, 64 // blocks))


def split_samples(samples: int, outputs: int, inputs: int) -> Axis:
    """Cut the sums of a gradient that is smaller than its factors. Each core then reads only rows that it wrote."""
    parts = min(divide_up(samples, FLOAT_DEPTH), samples * (outputs + inputs) // (outputs * inputs))
    return cut(samples, 2, 1 << max(parts, 1).bit_length() - 1)
