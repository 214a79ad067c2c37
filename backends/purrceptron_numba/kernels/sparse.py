"""The pixels' weight gradient without byte products. ReLU zeroes about half the deltas, so it skips those."""

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Sink, finish
from purrceptron_numba.kernels.grid import (
    SPARSE_BLOCK,
    SPARSE_BYTES,
    Axis,
    Grid,
    Side,
    divide_up,
    locate,
    part,
    shared_side,
)
from purrceptron_numba.kernels.packing import pack_across, scratch_panels
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, store
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply, sparse_tile
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep, wish

RUN = 32  # blocks that are summed apart from the rest: one long float32 sum would drift


def sparse_gradient(
    resources: Resources,
    kind: Multiply,
    inputs: Buffer,
    offset: Buffer,
    delta: Buffer,
    sink: Sink,
    out: Buffer,
) -> list[Stage]:
    dtype = kind.sum
    tile = sparse_tile(resources.target, kind)
    samples = SPARSE_BYTES // (tile.width * dtype.itemsize)
    blocks = divide_up(len(delta), samples)
    entries = resources.temporary("entries", (blocks, len(out), samples, 2), dtype)
    counts = resources.temporary("counts", (blocks, len(out)), np.int32)
    listing = _list_non_zeros(*resources.spans(blocks, 2 * delta.size, grain=1), delta, entries, counts)

    cycles = resources.cycles(kind, out.shape, len(delta) // 2)
    by_units = shared_side(len(delta), out.shape[1], len(out)) == Side.UNITS
    plan = resources.plan(out.shape, (1, tile.width), cycles, SPARSE_BLOCK, by_units)
    panel = scratch_panels(1, samples, tile.width, dtype)
    sums, totals = (Scratch((plan[1].rows.block, plan[1].columns.block), dtype) for _ in range(2))
    return [
        listing,
        _gradient(*plan, tile, inputs, offset, entries, counts, sink, out, panel, sums, totals, WISHES),
    ]


@kernel
def _list_non_zeros(task: int, blocks: Axis, delta: Buffer, entries: Buffer, counts: Buffer) -> None:
    """An entry is a value and, in its place's low bits, a row of the block. NaN counts as a non-zero."""
    samples, numbers = entries.shape[2], entries.view(np.int32)
    for block in range(*part(blocks, task)):
        rows = delta[block * samples : (block + 1) * samples]
        for unit in range(delta.shape[1]):
            count = 0
            for row in range(len(rows)):  # always write and seldom keep: a branch here cannot be predicted
                entries[block, unit, count, 0] = rows[row, unit]
                numbers[block, unit, count, entries.itemsize // 4] = row
                count += rows[row, unit] != 0
            counts[block, unit] = count


@kernel
def _gradient(
    task: int,
    grid: Grid,
    tile: Tile,
    inputs: Buffer,
    offset: Buffer,
    entries: Buffer,
    counts: Buffer,
    sink: Sink,
    out: Buffer,
    panel: Buffer,
    sums: Buffer,
    totals: Buffer,
    wishes: Buffer,
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    samples = entries.shape[2]
    for block in range(len(entries)):
        keep(wishes, 0)
        wish(wishes, inputs[(block + 1) * samples : (block + 2) * samples, left:right])
        for start in range(left, right, tile.width):
            strip = inputs[block * samples : (block + 1) * samples, start : start + tile.width]
            pack_across(strip, offset[start : start + tile.width], 1, panel[:, : len(strip)])
            for unit in range(top, bottom):
                a, row = entries[block, unit : unit + 1], sums[unit - top :, start - left :]
                multiply(
                    tile, a, entries.strides[2], panel[0, : counts[block, unit]], row, block % RUN > 0, wishes
                )
        if len(entries) > RUN and (block % RUN == RUN - 1 or block == len(entries) - 1):
            for i in range(bottom - top):
                for j in range(0, right - left, LANES):
                    run = load(sums, (i, j))
                    store(totals, (i, j), run + load(totals, (i, j)) if block >= RUN else run)
    finish(sink, totals if len(entries) > RUN else sums, top, left, out[top:bottom, left:right])
