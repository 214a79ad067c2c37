"""The pixels' weight gradient without byte products. ReLU zeroes about half the deltas, so it skips those."""

from typing import NamedTuple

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
    round_up,
    shared_side,
)
from purrceptron_numba.kernels.packing import pack_across, scratch_panels
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.zeros import list_steps, room_for_steps
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, store
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, Tile, multiply, sparse_tile
from purrceptron_numba.simd.transposes import transpose
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep, wish

RUN = 32  # blocks that are summed apart from the rest: one long float32 sum would drift


class Lists(NamedTuple):
    """For each block of so many samples, and each unit: its deltas, and which of them are not zero."""

    samples: int
    columns: Buffer
    steps: Buffer
    counts: Buffer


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
    padded = round_up(samples, LANES)
    lists = Lists(
        samples,
        resources.temporary("columns", (blocks, round_up(len(out), LANES), padded), dtype),
        resources.temporary("steps", (blocks, len(out), room_for_steps(padded)), EVERY_STEP.dtype),
        resources.temporary("counts", (blocks, len(out)), np.int32),
    )
    listing = _list_non_zeros(*resources.spans(blocks, 2 * delta.size, grain=1), delta, lists)

    cycles = resources.cycles(kind, out.shape, len(delta) // 2)
    by_units = shared_side(len(delta), out.shape[1], len(out)) == Side.UNITS
    plan = resources.plan(out.shape, (1, tile.width), cycles, SPARSE_BLOCK, by_units)
    panel = scratch_panels(1, samples, tile.width, dtype)
    sums, totals = (Scratch((plan[1].rows.block, plan[1].columns.block), dtype) for _ in range(2))
    return [
        listing,
        _gradient(*plan, tile, inputs, offset, lists, sink, out, panel, sums, totals, WISHES),
    ]


@kernel
def _list_non_zeros(task: int, blocks: Axis, delta: Buffer, out: Lists) -> None:
    for block in range(*part(blocks, task)):
        transpose(delta[block * out.samples : (block + 1) * out.samples], out.columns[block])
        for unit in range(delta.shape[1]):
            out.counts[block, unit] = list_steps(out.columns[block, unit : unit + 1], out.steps[block, unit])


@kernel
def _gradient(
    task: int,
    grid: Grid,
    tile: Tile,
    inputs: Buffer,
    offset: Buffer,
    lists: Lists,
    sink: Sink,
    out: Buffer,
    panel: Buffer,
    sums: Buffer,
    totals: Buffer,
    wishes: Buffer,
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    samples, blocks = lists.samples, len(lists.counts)
    for block in range(blocks):
        keep(wishes, 0)
        wish(wishes, inputs[(block + 1) * samples : (block + 2) * samples, left:right])
        for start in range(left, right, tile.width):
            strip = inputs[block * samples : (block + 1) * samples, start : start + tile.width]
            pack_across(strip, offset[start : start + tile.width], 1, panel[:, : len(strip)])
            for unit in range(top, bottom):
                a, row = lists.columns[block, unit : unit + 1], sums[unit - top :, start - left :]
                steps = lists.steps[block, unit, : lists.counts[block, unit]]
                multiply(tile, a, steps, panel[0], row, block % RUN > 0, wishes)
        if blocks > RUN and (block % RUN == RUN - 1 or block == blocks - 1):
            for i in range(bottom - top):
                for j in range(0, right - left, LANES):
                    run = load(sums, (i, j))
                    store(totals, (i, j), run + load(totals, (i, j)) if block >= RUN else run)
    finish(sink, totals if blocks > RUN else sums, top, left, out[top:bottom, left:right])
