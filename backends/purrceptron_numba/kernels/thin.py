"""Products with a few samples or a few units, which would not repay packing and would leave a tile idle."""

from functools import partial

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Epilogue, Sink, finish, into
from purrceptron_numba.kernels.grid import DOT_DEPTH, FEW, PRODUCT_BLOCK, Grid, Side, locate, part, round_up
from purrceptron_numba.kernels.packing import pack_along
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, Strided, kernel
from purrceptron_numba.simd.access import load, load_first, load_whole, store_whole
from purrceptron_numba.simd.vector import LANES, sum_lanes

RUN = 8  # samples that are summed before they join a long sum, which is in float64


def dot_products(
    resources: Resources, a: Buffer, offset: Buffer, weights: Buffer, epilogue: Epilogue, out: Buffer
) -> list[Stage]:
    """The forward product."""
    sizes = {Side.SAMPLES: len(a), Side.UNITS: len(weights), Side.INPUTS: a.shape[1]}
    cycles = len(a) * weights.nbytes / 10 + 16 * out.size
    tasks, grid = resources.plan_product(sizes, (1, LANES), cycles, PRODUCT_BLOCK)
    staged = Scratch((FEW, DOT_DEPTH), out.dtype)
    sums = Scratch((grid.rows.block, grid.columns.block), out.dtype)
    product = partial(_dots, tasks, grid, a, offset, weights, staged, sums)
    return into(epilogue, out, product, grid.depth, resources)


@kernel
def _dots(
    task: int,
    grid: Grid,
    a: Buffer,
    offset: Buffer,
    weights: Buffer,
    staged: Buffer,
    sums: Buffer,
    epilogue: Epilogue,
    out: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    for start in range(first, last, DOT_DEPTH):
        stop = min(start + DOT_DEPTH, last)
        for row in range(top, bottom, FEW):
            end = min(row + FEW, bottom)
            pack_along(a[row:end, start:stop], offset[start:stop], 1, staged)
            x, w = staged[: end - row, : stop - start], weights[left:right, start:stop]
            if len(a) > FEW:
                for unit in range(len(w)):
                    _four_dots(x, w[unit], sums[row - top : end - top, unit], start > first)
            else:
                for unit in range(0, len(w), 4):
                    for i in range(len(x)):
                        _four_dots(w[unit : unit + 4], x[i], sums[row - top + i, unit:], start > first)
    finish(epilogue, sums, top, left, out[layer, top:bottom, left:right])


@inline
def _four_dots(rows: Buffer, other: Buffer, sums: Buffer, add: bool) -> None:
    """sums (+)= rows @ other, for up to four rows. One sum alone would wait for its own last step."""
    last, whole = len(rows) - 1, len(other) // LANES * LANES
    a, b, c, d = rows[0], rows[min(1, last)], rows[min(2, last)], rows[last]
    x = load(other, whole)
    first, second, third, fourth = (
        x * load(a, whole),
        x * load(b, whole),
        x * load(c, whole),
        x * load(d, whole),
    )
    for k in range(0, whole, LANES):
        x = load_whole(other, k)
        first, second = first + x * load_whole(a, k), second + x * load_whole(b, k)
        third, fourth = third + x * load_whole(c, k), fourth + x * load_whole(d, k)
    totals = (sum_lanes(first), sum_lanes(second), sum_lanes(third), sum_lanes(fourth))
    for i in range(4):
        if i <= last:
            sums[i] = sums[i] + totals[i] if add else totals[i]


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


def weighted_sums(
    resources: Resources, inputs: Buffer, delta: Buffer, sink: Sink, out: Buffer
) -> list[Stage]:
    """The weight gradient of a few units."""
    sizes = {Side.UNITS: len(out), Side.INPUTS: out.shape[1], Side.SAMPLES: len(delta)}
    tasks, grid = resources.plan_product(sizes, (len(out), LANES), len(out) * inputs.size / 2, out.shape)
    sums = Scratch((len(out), round_up(grid.columns.block, LANES)), np.float64)
    product = partial(_weighted_sums, tasks, grid, inputs, Strided(delta), sums)
    return into(sink, out, product, grid.depth, resources)


def bias_gradient(resources: Resources, delta: Buffer, sink: Sink, out: Buffer) -> list[Stage]:
    """The deltas' column sums: they stand as the inputs, each with a factor of 1. `out` is (1, units)."""
    return weighted_sums(resources, delta, np.broadcast_to(out.dtype.type(1), (len(delta), 1)), sink, out)


@kernel
def _weighted_sums(
    task: int, grid: Grid, inputs: Buffer, delta: Buffer, sums: Buffer, sink: Sink, out: Buffer
) -> None:
    _, _, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    whole, rest = divmod(right - left, LANES)
    sums[:] = 0
    for start in range(first, last, RUN):
        rows, factors = inputs[start : min(start + RUN, last), left:right], delta[start:]
        for unit in range(len(sums)):
            for j in range(0, whole * LANES, LANES):
                _add_run(rows, factors[:, unit], j, LANES, sums[unit])
            if rest:
                _add_run(rows, factors[:, unit], whole * LANES, rest, sums[unit])
    finish(sink, sums, 0, left, out[layer, :, left:right])


@inline
def _add_run(rows: Buffer, factors: Buffer, j: int, count: int, sums: Buffer) -> None:
    run = load_first(rows, (0, j), count) * factors[0]
    for i in range(1, len(rows)):
        run += load_first(rows, (i, j), count) * factors[i]
    store_whole(sums, j, load_whole(sums, j) + run)
