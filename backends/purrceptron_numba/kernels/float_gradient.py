"""The weight gradient in floating point."""

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Sink, anticipate, finish, into
from purrceptron_numba.kernels.grid import FLOAT_DEPTH, Grid, Side, divide_up, locate, part, round_up
from purrceptron_numba.kernels.packing import pack_across, scratch_panels
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep, wish, wish_for_next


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
    tasks, grid = resources.plan_product(sizes, (tile.rows, LANES), cycles, resources.gradient_block(kind))
    words = min(FLOAT_DEPTH, divide_up(grid.depth.block, kind.terms))
    count = divide_up(grid.columns.block, tile.width)
    scratch = (
        scratch_panels(count, words, tile.width, kind.word),
        # A tile walks down these rows. An odd number of vectors spreads them over the cache's sets.
        Scratch((1, words, round_up(grid.rows.block, LANES) | LANES), kind.word),
        Scratch((grid.rows.block, count * tile.width), kind.sum),
        WISHES,
    )

    def stage(sink: Sink, out: Buffer) -> Stage:
        return _gradient(tasks, grid, tile, inputs, offset, delta, sink, out, *scratch)

    return into(sink, out, stage, grid.depth, resources)


@kernel
def _gradient(
    task: int,
    grid: Grid,
    tile: Tile,
    inputs: Buffer,
    offset: Buffer,
    delta: Buffer,
    sink: Sink,
    out: Buffer,
    panels: Buffer,
    deltas: Buffer,
    sums: Buffer,
    wishes: Buffer,
) -> None:
    """A tile goes along a strip of units, so that the sink gets long rows."""
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    step, count = FLOAT_DEPTH * tile.terms, divide_up(right - left, tile.width)
    result = out[layer, :bottom, left:right]
    for start in range(first, last, step):
        stop = min(start + step, last)
        words = divide_up(stop - start, tile.terms)
        pack_across(inputs[start:stop, left:right], offset[left:right], tile.terms, panels[:count, :words])
        pack_across(delta[start:stop, top:bottom], offset[:0], tile.terms, deltas[:, :words])
        keep(wishes, 0)
        wish(wishes, delta[stop : min(stop + step, last), top:bottom])
        operands = wish_for_next(wishes, inputs[first:last], stop - first, step, left, right)
        for row in range(top, bottom, tile.rows):
            end = min(row + tile.rows, bottom)
            a, strip = deltas[0, 0, row - top : end - top], sums[row - top if last - first > step else 0 :]
            if stop == last:
                operands = keep(wishes, operands)
                anticipate(sink, wishes, end, left, result[end : end + tile.rows])
            for number in range(count):
                j = number * tile.width
                panel = panels[number, :words, : right - left - j]
                multiply(tile, a, deltas.strides[1], panel, strip[:, j:], start > first, wishes)
            if stop == last:
                finish(sink, strip, row, left, result[row:end])
