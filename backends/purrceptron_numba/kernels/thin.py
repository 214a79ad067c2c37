"""Products with a few samples or a few units, which would not repay packing and would leave a tile idle."""

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, into
from purrceptron_numba.kernels.grid import DOT_DEPTH, FEW, PRODUCT_BLOCK, Grid, Side, locate, part
from purrceptron_numba.kernels.packing import pack_along
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load_first, load_whole, store_whole
from purrceptron_numba.simd.vector import LANES, convert, sum_lanes


def dot_products(
    resources: Resources, a: Buffer, offset: Buffer, weights: Buffer, epilogue: Epilogue, out: Buffer
) -> list[Stage]:
    """The forward product."""
    sizes = {Side.SAMPLES: len(a), Side.UNITS: len(weights), Side.INPUTS: a.shape[1]}
    cycles = len(a) * weights.nbytes / 16 + 16 * out.size
    tasks, grid = resources.plan_product(sizes, (1, LANES), cycles, PRODUCT_BLOCK)
    staged = Scratch((FEW, DOT_DEPTH), out.dtype)
    sums = Scratch((grid.rows.block, grid.columns.block), out.dtype)

    def stage(epilogue: Epilogue, out: Buffer) -> Stage:
        return _dots(tasks, grid, a, offset, weights, epilogue, out, staged, sums)

    return into(epilogue, out, stage, grid.depth, resources)


@kernel
def _dots(
    task: int,
    grid: Grid,
    a: Buffer,
    offset: Buffer,
    weights: Buffer,
    epilogue: Epilogue,
    out: Buffer,
    staged: Buffer,
    sums: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    for start in range(first, last, DOT_DEPTH):
        stop = min(start + DOT_DEPTH, last)
        for row in range(top, bottom, FEW):
            end = min(row + FEW, bottom)
            pack_along(a[row:end, start:stop], offset[start:stop], 1, staged)
            x, w = staged[: end - row], weights[left:right, start:stop]
            for unit in range(len(w)):
                for i in range(len(x)):
                    earlier = sums[row - top + i, unit] if start > first else sums.dtype.type(0)
                    sums[row - top + i, unit] = earlier + _dot(x, i, w, unit)
    finish(epilogue, sums, top, left, out[layer, top:bottom, left:right])


@inline
def _dot(x: Buffer, i: int, w: Buffer, unit: int) -> float:
    """Four sums, since one would wait for its own last step."""
    first = second = third = fourth = convert(0, w.dtype)
    whole = w.shape[1] // (4 * LANES) * 4 * LANES
    for k in range(0, whole, 4 * LANES):
        first += load_whole(x, (i, k)) * load_whole(w, (unit, k))
        second += load_whole(x, (i, k + LANES)) * load_whole(w, (unit, k + LANES))
        third += load_whole(x, (i, k + 2 * LANES)) * load_whole(w, (unit, k + 2 * LANES))
        fourth += load_whole(x, (i, k + 3 * LANES)) * load_whole(w, (unit, k + 3 * LANES))
    for k in range(whole, w.shape[1], LANES):
        first += load_whole(x, (i, k)) * load_first(w, (unit, k), w.shape[1] - k)
    total: float = sum_lanes((first + second) + (third + fourth))
    return total


def outer_products(
    resources: Resources, delta: Buffer, weights: Buffer, epilogue: Epilogue, out: Buffer
) -> Stage:
    """The backward product of a few units."""
    tasks, grid = resources.plan(out.shape, (1, LANES), out.size / 2, out.shape)
    return _outer(tasks, grid, delta, weights, epilogue, out, Scratch((FEW, grid.columns.block), out.dtype))


@kernel
def _outer(
    task: int, grid: Grid, delta: Buffer, weights: Buffer, epilogue: Epilogue, out: Buffer, sums: Buffer
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for row in range(top, bottom, FEW):
        result = out[row : min(row + FEW, bottom), left:right]
        for i in range(len(result)):
            for unit in range(len(weights)):
                factor = delta[row + i, unit]
                for j in range(0, right - left, LANES):
                    term = load_first(weights, (unit, left + j), right - left - j) * factor
                    store_whole(sums, (i, j), term + load_whole(sums, (i, j)) if unit else term)
        finish(epilogue, sums, row, left, result)
