"""Products in floating point. Each task packs its own operands, and widens pixels, a block at a time."""

from dataclasses import dataclass
from typing import NamedTuple

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import Epilogue, Sink, anticipate, finish, into
from purrceptron_numba.kernels.grid import (
    CACHED_VALUES,
    FLOAT_DEPTH,
    GRADIENT_BLOCK,
    PRODUCT_BLOCK,
    Grid,
    Side,
    divide_up,
    locate,
    part,
    round_up,
)
from purrceptron_numba.kernels.packing import pack_across, pack_along, pack_transposed, scratch_panels
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import prefetch_block
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply
from purrceptron_numba.simd.vector import LANES
from purrceptron_numba.simd.wishes import WISHES, keep, wish, wish_for_next


class Factor(NamedTuple):
    """The right-hand factor of a product: W in the backward pass, and Wᵀ in the forward pass."""

    weights: Buffer
    transposed: bool


@dataclass(frozen=True)
class FloatProducts:
    resources: Resources
    kind: Multiply

    def product(self, a: Buffer, offset: Buffer, b: Factor, epilogue: Epilogue, out: Buffer) -> list[Stage]:
        """out = epilogue((a − offset) @ b)."""
        resources, kind = self.resources, self.kind
        across, through = (Side.UNITS, Side.INPUTS) if b.transposed else (Side.INPUTS, Side.UNITS)
        tile = resources.tile(kind, out.shape)
        cycles = resources.cycles(kind, out.shape, a.shape[1])
        sizes = {Side.SAMPLES: len(a), across: out.shape[1], through: a.shape[1]}
        tasks, grid = resources.plan_product(sizes, (tile.rows, LANES), cycles, PRODUCT_BLOCK)
        words = min(FLOAT_DEPTH, round_up(divide_up(grid.depth.block, kind.terms), LANES))
        scratch = (
            Scratch((grid.rows.block, words), kind.word) if a.dtype != kind.word or len(offset) else None,
            scratch_panels(1, words, tile.width, kind.word),
            Scratch((LANES, words), kind.word),
            Scratch((grid.rows.block, grid.columns.block + tile.width), kind.sum),
            WISHES,
        )

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return _product(tasks, grid, tile, a, offset, b, epilogue, out, *scratch)

        return into(epilogue, out, stage, grid.depth, resources)

    def gradient(self, inputs: Buffer, offset: Buffer, delta: Buffer, sink: Sink, out: Buffer) -> list[Stage]:
        resources, kind = self.resources, self.kind
        tile = resources.tile(kind, out.shape)
        cycles = resources.cycles(kind, out.shape, len(delta))
        sizes = {Side.UNITS: len(out), Side.INPUTS: out.shape[1], Side.SAMPLES: len(delta)}
        tasks, grid = resources.plan_product(sizes, (tile.rows, LANES), cycles, GRADIENT_BLOCK)
        words, count = (
            min(FLOAT_DEPTH, divide_up(grid.depth.block, kind.terms)),
            divide_up(grid.columns.block, tile.width),
        )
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
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
    a: Buffer,
    offset: Buffer,
    b: Factor,
    epilogue: Epilogue,
    out: Buffer,
    staged: Buffer | None,
    panels: Buffer,
    rows: Buffer,
    sums: Buffer,
    wishes: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    step = FLOAT_DEPTH * tile.terms
    for start in range(first, last, step):
        stop = min(start + step, last)
        if staged is not None:
            pack_along(a[top:bottom, start:stop], offset[start:stop], tile.terms, staged)
        for column in range(left, right, tile.width):
            edge, words = min(column + tile.width, right), divide_up(stop - start, tile.terms)
            keep(wishes, 0)
            # The next panel lies beside this one, or else starts the next block of the depth.
            ahead, beside = (start, edge) if edge < right else (stop, left)
            down, across = (
                slice(ahead, min(ahead + step, last)),
                slice(beside, min(beside + tile.width, right)),
            )
            if b.transposed:
                pack_transposed(
                    b.weights[column:edge, start:stop], offset[:0], tile.terms, rows, panels[0, :words]
                )
                wish(wishes, b.weights[across, down])
            else:
                pack_across(b.weights[start:stop, column:edge], offset[:0], tile.terms, panels[:, :words])
                wish(wishes, b.weights[down, across])
            panel = panels[0, :words, : edge - column]
            for row in range(top, bottom, tile.rows):
                end = min(row + tile.rows, bottom)
                # A sum that needs no second block keeps to one corner of the scratch, which stays in cache.
                cell = sums[row - top :, column - left :] if last - first > step else sums[:, :]
                result = out[layer, row:end, column:edge]
                if stop == last and out.size > CACHED_VALUES:
                    prefetch_block(result, True)
                    prefetch_block(epilogue.gate[row:end, column:edge])
                if staged is None:
                    multiply(tile, a[row:end, start:stop], a.itemsize, panel, cell, start > first, wishes)
                else:
                    multiply(
                        tile,
                        staged[row - top : end - top],
                        staged.itemsize,
                        panel,
                        cell,
                        start > first,
                        wishes,
                    )
                if stop == last:
                    finish(epilogue, cell, row, column, result)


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
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    step, count = FLOAT_DEPTH * tile.terms, divide_up(right - left, tile.width)
    for start in range(first, last, step):
        stop = min(start + step, last)
        words = divide_up(stop - start, tile.terms)
        pack_across(inputs[start:stop, left:right], offset[left:right], tile.terms, panels[:count, :words])
        pack_across(delta[start:stop, top:bottom], offset[:0], tile.terms, deltas[:, :words])
        keep(wishes, 0)
        wish(wishes, delta[stop : min(stop + step, last), top:bottom])
        wish_for_next(wishes, inputs[first:last], stop - first, step, left, right)
        operands = keep(wishes, len(wishes))
        for row in range(top, bottom, tile.rows):
            end = min(row + tile.rows, bottom)
            a, strip = deltas[0, 0, row - top : end - top], sums[row - top if last - first > step else 0 :]
            if stop == last:
                operands = keep(wishes, operands)
                anticipate(
                    sink, wishes, end, left, out[layer, end : min(end + tile.rows, bottom), left:right]
                )
            for number in range(count):
                column = left + number * tile.width
                panel = panels[number, :words, : right - column]
                multiply(tile, a, deltas.strides[1], panel, strip[:, column - left :], start > first, wishes)
            if stop == last:
                finish(sink, strip, row, left, out[layer, row:end, left:right])
