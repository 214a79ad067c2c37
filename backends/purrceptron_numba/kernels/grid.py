"""Divides work into tasks. Block sizes stand here.

Only cuts along the depth of a sum change its rounding. Those follow from the shape alone, and the others may
follow the number of threads.
"""

from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from purrceptron.contract import Layout
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Tasks
from purrceptron_numba.simd.vector import LANES

# A tile takes at most 256 steps, since a byte numbers them.
FLOAT_DEPTH = 256  # words that a float tile sums in one go: its panel of b fills about a first-level cache
LIMB_DEPTH = 512  # terms that share a scale. Their sum stays below 2²⁴, which a float32 holds exactly
DOT_DEPTH = 2_048  # terms that one dot product sums, before its lanes are added
SPARSE_BYTES = 24_576  # a sparse tile's panel, which must stay in the first-level cache
SORTED_WORDS = 32  # a shallower gradient waits for memory, which is faster in order
LISTED_WORDS = 32  # a shallower product saves less on zeros than it spends finding them
PAIRED_ROWS = 96  # fewer do not repay the sorting of a bfloat16 panel
FEW = 4  # so few rows or units do not repay packing, and get plain loops

# The largest (rows, columns) of a task. Its operands and sums stay in the second-level cache.
PRODUCT_BLOCK, PIXEL_PRODUCT_BLOCK = (1_024, 512), (2_048, 128)
SHORT_PRODUCT_BLOCK, SPARSE_BLOCK, LAYERS_BLOCK = (1_024, 96), (128, 384), (32, 512)
GRADIENT_ROWS, GRADIENT_VECTORS, PANEL_VECTORS = 512, 64, 8_192  # narrow vectors come with small caches

LOSS_BLOCK, PENALTY_BLOCK = 512, 2**15  # values that one task adds up
PIECE, PIECE_LINES = 16 * LANES, 32  # columns that a sink takes at a time, and the wishes granted before each
CACHED_VALUES = 2**13  # a result this small is still in cache from the last step
SAMPLES_AHEAD = 8  # shuffled samples lie anywhere in memory, so they are asked for this early
CHUNK_BYTES, LARGEST_CHUNK_BYTES, PREDICTION_BYTES = 16 * 2**20, 40 * 2**20, 160 * 2**20

TASK_CYCLES = 8_000  # a shorter task is not worth handing to another core
BORDER = 16  # packing a block's factors costs as much as this many more rows and columns
SPLIT_PRODUCTS = 2**19  # multiply-adds, below which a sum is not worth cutting
SPLIT_DEPTH, REUSE = 2_048, 256  # a shallower sum is not cut either, if it uses each operand that often
FAVOUR = 1.25  # samples are shared even if somewhat fewer, since that needs no partial sums until the end
SEAM = 3_072  # weights and moments that pass between two cores that share a row, as each reads ahead

Pair = tuple[int, int]


class Axis(NamedTuple):
    """`size` things in `parts` blocks of whole grains, as nearly equal as they can be."""

    size: int
    grain: int
    parts: int

    @property
    def block(self) -> int:
        """The largest block."""
        return self.grain * divide_up(divide_up(self.size, self.grain), self.parts)


class Grid(NamedTuple):
    rows: Axis
    columns: Axis
    depth: Axis
    by_rows: bool  # whether threads share out the rows, if not the depth


class Side(Enum):
    """The three sizes of a layer's products."""

    SAMPLES, INPUTS, UNITS = range(3)


ONE_BLOCK = Axis(1, 1, 1)


@inline
def divide_up(size: int, block: int) -> int:
    return -(-size // block)


@inline
def round_up(size: int, block: int) -> int:
    return divide_up(size, block) * block


@inline
def part(axis: Axis, number: int) -> tuple[int, int]:
    """Return where this block starts and stops."""
    grains = divide_up(axis.size, axis.grain)
    stop = grains * (number + 1) // axis.parts * axis.grain
    return grains * number // axis.parts * axis.grain, min(stop, axis.size)


@inline
def locate(grid: Grid, task: int) -> tuple[int, int, int, int, int]:
    """Return a task's top, bottom, left and right, and the number of its block of the depth.

    A thread's tasks are neighbours in this order.
    """
    layer, place = divmod(task, grid.rows.parts * grid.columns.parts)
    if grid.by_rows:
        row, column = divmod(place, grid.columns.parts)
    else:
        column, row = divmod(place, grid.rows.parts)
    top, bottom = part(grid.rows, row)
    left, right = part(grid.columns, column)
    return top, bottom, left, right, layer


def cut(size: int, grain: int, parts: int) -> Axis:
    return Axis(size, grain, min(parts, divide_up(size, grain)))


def blocks_of(size: int, block: int) -> Axis:
    return cut(size, block, size)


def shared_side(samples: int, inputs: int, units: int) -> Side:
    """The side along which threads share all three of a layer's products, so that least passes between them.

    A line that another core wrote can take twenty times as long to read as one's own. So each thread keeps
    its samples or, where the layer is the larger, its weights and their moments.
    """
    if samples * FAVOUR >= max(inputs, units):
        return Side.SAMPLES
    return Side.INPUTS if (samples + SEAM) * units < samples * inputs else Side.UNITS


def depth_parts(shape: Pair, depth: int, side: Side) -> int:
    """Cut a product's sums in two or, where its result would leave many cores idle, in more."""
    rows, columns = shape
    small = round_up(rows, LANES) * round_up(columns, LANES) * depth < SPLIT_PRODUCTS
    if small or (side != Side.SAMPLES and depth < SPLIT_DEPTH and min(shape) >= REUSE):
        return 1
    least = FLOAT_DEPTH if side == Side.SAMPLES else SPLIT_DEPTH
    pairs = min(32 // (divide_up(rows, 16) * divide_up(columns, 32)), depth // (2 * least))
    return 2 * max(pairs, 1)


def wanted_tasks(cycles: float, threads: int) -> int:
    """One for each thread, where the work allows."""
    return max(1, min(int(cycles // TASK_CYCLES), threads))


@lru_cache(maxsize=1_024)
def plan_grid(
    shape: Pair, grain: Pair, depth: Axis, by_rows: bool, cycles: float, threads: int, largest: Pair
) -> tuple[Tasks, Grid]:
    """Cut a matrix into enough blocks of at most about `largest`, such that the threads finish together."""

    def grid_of(parts: Sequence[int]) -> Grid:
        return Grid(cut(shape[0], grain[0], parts[0]), cut(shape[1], grain[1], parts[1]), depth, by_rows)

    def duration(grid: Grid) -> tuple[bool, float]:
        uneven = depth.parts * (grid.rows if by_rows else grid.columns).parts % 2 == 1
        rows, columns = (axis.size / axis.parts + BORDER for axis in (grid.rows, grid.columns))
        return uneven, divide_up(_count(grid), threads) * rows * columns

    fewest, wanted = list(map(divide_up, shape, largest)), wanted_tasks(cycles, threads)
    parts = list(fewest)
    while _count(grid := grid_of(parts)) < wanted:
        blocks = (grid.rows.block, grid.columns.block)
        if not (divisible := [side for side in (0, 1) if blocks[side] > grain[side]]):
            break
        parts[max(divisible, key=blocks.__getitem__)] *= 2
    if wanted > 1:
        nearby = product(*(range(max(parts[side] - 1, fewest[side]), parts[side] + 3) for side in (0, 1)))
        grid = min(map(grid_of, nearby), key=duration)
    return Tasks(_count(grid), cycles), grid


def _count(grid: Grid) -> int:
    return grid.rows.parts * grid.columns.parts * grid.depth.parts


def chunk_rows(layout: Layout, row_bytes: int) -> int:
    """A chunk should still be in cache for its backward pass, yet be worth a pass over every gradient."""
    inputs, units = layout.widths[:2]
    for_first_layer = min(16 * units, LIMB_DEPTH)
    for_later_layers = min(
        (layout.weight_count - inputs * units) // 64, 4 * LIMB_DEPTH, LARGEST_CHUNK_BYTES // row_bytes
    )
    return min(max(CHUNK_BYTES // row_bytes, for_first_layer, for_later_layers, 64), 16 * LIMB_DEPTH)
