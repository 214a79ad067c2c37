"""The forward product of a few samples, or of a few units: dot products, straight from the weights."""

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, into
from purrceptron_numba.kernels.grid import DOT_DEPTH, PRODUCT_BLOCK, Grid, Side, locate, part
from purrceptron_numba.kernels.packing import pack_along
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, load_whole
from purrceptron_numba.simd.vector import LANES, convert, sum_lanes


def dot_products(
    resources: Resources, a: Buffer, offset: Buffer, weights: Buffer, epilogue: Epilogue, out: Buffer
) -> list[Stage]:
    sizes = {Side.SAMPLES: len(a), Side.UNITS: len(weights), Side.INPUTS: a.shape[1]}
    cycles = len(a) * weights.nbytes / 16 + 4 * out.size
    tasks, grid = resources.plan_product(sizes, (1, LANES), cycles, PRODUCT_BLOCK)
    staged = Scratch((1, DOT_DEPTH), out.dtype)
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
        for i in range(top, bottom):
            pack_along(a[i : i + 1, start:stop], offset[start:stop], 1, staged)
            for unit in range(left, right):
                total = _dot(staged[0, : stop - start], weights[unit, start:stop])
                sums[i - top, unit - left] = total + sums[i - top, unit - left] if start > first else total
    finish(epilogue, sums, top, left, out[layer, top:bottom, left:right])


@inline
def _dot(x: Buffer, y: Buffer) -> float:
    """Two sums, since one would wait for its own last step."""
    even = odd = convert(0, y.dtype)
    whole = len(x) // (2 * LANES) * 2 * LANES
    for k in range(0, whole, 2 * LANES):
        even += load_whole(x, k) * load_whole(y, k)
        odd += load_whole(x, k + LANES) * load_whole(y, k + LANES)
    for k in range(whole, len(x), LANES):
        even += load(x, k) * load(y, k)
    total: float = sum_lanes(even + odd)
    return total
