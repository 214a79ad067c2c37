"""The weight gradient in floating point."""

from functools import partial

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Sink, into
from purrceptron_numba.kernels.grid import FLOAT_DEPTH, Grid, Side, divide_up, locate, part, round_up
from purrceptron_numba.kernels.packing import pack_across, pack_columns, scratch_panels
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.strips import (
    Strips,
    anticipate_strips,
    finish_strip,
    make_strips,
    multiply_strip,
    order_units,
)
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import keep, wish, wish_for_next


def float_gradient(
    resources: Resources,
    kind: Multiply,
    inputs: Buffer,
    offset: Buffer,
    delta: Buffer,
    sink: Sink,
    out: Buffer,
) -> list[Stage]:
    sizes = {Side.UNITS: len(out), Side.INPUTS: out.shape[1], Side.SAMPLES: len(delta)}
    tile, cycles = resources.tile(kind, out.shape), resources.cycles(kind, out.shape, len(delta))
    largest = resources.gradient_block(kind, FLOAT_DEPTH)
    tasks, grid = resources.plan_product(sizes, (tile.rows, LANES), cycles, largest)
    words = min(FLOAT_DEPTH, divide_up(grid.depth.block, kind.terms))
    count, units = divide_up(grid.columns.block, tile.width), round_up(grid.rows.block, LANES)
    scratch = (
        scratch_panels(count, words, tile.width, kind.word),
        # Transposing walks down these rows. An odd number of vectors spreads them over the cache's sets.
        scratch_panels(1, LANES, units | LANES, kind.word),
        Scratch((units, round_up(words, LANES) | LANES), kind.word),
        make_strips(kind, tile, grid.rows, 1, words),
        Scratch((grid.rows.block, count * tile.width), kind.sum),
    )
    product = partial(_gradient, tasks, grid, tile, inputs, offset, delta, *scratch)
    return into(sink, out, product, grid.depth, resources)


@kernel
def _gradient(
    task: int,
    grid: Grid,
    tile: Tile,
    inputs: Buffer,
    offset: Buffer,
    delta: Buffer,
    panels: Buffer,
    staged: Buffer,
    deltas: Buffer,
    strips: Strips,
    sums: Buffer,
    sink: Sink,
    out: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    step, count = FLOAT_DEPTH * tile.terms, divide_up(right - left, tile.width)
    result, order = out[layer, top:bottom, left:right], strips.order[: bottom - top]
    for start in range(first, last, step):
        stop = min(start + step, last)
        words = divide_up(stop - start, tile.terms)
        pack_across(inputs[start:stop, left:right], offset[left:right], tile.terms, panels[:count, :words])
        pack_columns(delta[start:stop, top:bottom], offset[:0], tile.terms, staged, deltas)
        if start == first:
            order_units(strips, deltas, words, order)
        keep(strips.wishes, 0)
        wish(strips.wishes, delta[stop : min(stop + step, last), top:bottom])
        operands = wish_for_next(strips.wishes, inputs[first:last], stop - first, step, left, right)
        for place in range(0, len(order), strips.units):
            units = order[place : place + strips.units]
            cell = sums[place if last - first > step else 0 :, : right - left]
            if stop == last:
                operands = anticipate_strips(strips, sink, order, place, operands, top, left, result)
            multiply_strip(strips, tile, deltas, units, words, panels, cell, start > first)
            if stop == last:
                finish_strip(strips, sink, cell, units, top, left, result)
