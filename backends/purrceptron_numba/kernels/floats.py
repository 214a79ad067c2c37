"""Products in floating point. Pixels are widened a block at a time, in cache."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, make_epilogue, with_epilogue
from purrceptron_numba.kernels.grid import (
    CACHED_VALUES,
    FLOAT_DEPTH,
    GRADIENT_BLOCK,
    PACKED_BLOCK,
    Grid,
    divide_up,
    locate,
    part,
    round_up,
    split_depth,
    split_samples,
)
from purrceptron_numba.kernels.packing import pack_across, pack_along
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.stage import Scratch, Stage, chained, kernel
from purrceptron_numba.simd.access import prefetch_block, transpose
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, multiply
from purrceptron_numba.simd.vector import LANES


class Panels(NamedTuple):
    """The right-hand factor of a product."""

    terms: int  # of the sum, in each word
    words: Buffer  # (panels, depth in words, the tile's width)


@dataclass(frozen=True)
class FloatProducts:
    resources: Resources
    kind: Multiply

    def allocate(self, depth: int, columns: int) -> Panels:
        width = self.resources.width(self.kind, columns)
        shape = (divide_up(columns, width), divide_up(depth, self.kind.terms), width)
        return Panels(self.kind.terms, aligned_zeros(shape, self.kind.word))

    def pack(self, weights: Buffer, forward: Panels, backward: Panels | None) -> Stage:
        """Pack Wᵀ for the forward pass and W for the backward pass."""
        width, vector, no_offset = forward.words.shape[2], LANES * self.kind.terms, self._offset(None)
        grain = (width, math.lcm(vector, backward.words.shape[2]) if backward else vector)
        tasks, grid = self.resources.plan(weights.shape, grain, weights.size, PACKED_BLOCK)
        rows = Scratch((width, grid.columns.block // self.kind.terms), self.kind.word)
        stage = _pack_transposed(tasks, grid, weights, no_offset, forward, rows)
        return chained(stage, _pack(tasks, grid, weights, no_offset, backward)) if backward else stage

    def product(
        self, a: Buffer, offset: Buffer | None, b: Panels, epilogue: Epilogue, out: Buffer
    ) -> list[Stage]:
        """out = epilogue((a − offset) @ b)."""
        resources, kind, (_, words, width) = self.resources, self.kind, b.words.shape
        tile = resources.tile(kind, len(a), width)
        depth = split_depth(len(a), out.shape[1], a.shape[1])
        cycles = resources.cycles(kind, len(a) * b.words.size) + out.size / 2
        tasks, grid = resources.plan(out.shape, (tile.rows, width), cycles, depth=depth)
        sums, staged = Scratch((grid.rows.block, grid.columns.block), kind.sum), None
        if a.dtype != kind.word or offset is not None:
            staged = Scratch((grid.rows.block, min(FLOAT_DEPTH, round_up(words, LANES))), kind.word)

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return _product(tasks, grid, tile, a, self._offset(offset), b, epilogue, out, staged, sums)

        return with_epilogue(stage, depth, epilogue, out, resources)

    def gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Buffer
    ) -> list[Stage]:
        resources, kind, offset = self.resources, self.kind, self._offset(layer.offset)
        width = resources.width(kind, inputs.shape[1])
        tile = resources.tile(kind, len(out), width)
        samples = split_samples(len(delta), *out.shape)
        cycles = (
            resources.cycles(kind, delta.size * round_up(out.shape[1], width) / kind.terms) + inputs.size / 4
        )
        tasks, grid = resources.plan(out.shape, (tile.rows, width), cycles, GRADIENT_BLOCK, samples)
        words = min(FLOAT_DEPTH, divide_up(samples.block, kind.terms))
        b = Panels(kind.terms, Scratch((grid.columns.block // width, words, width), kind.word))
        # A tile walks down these rows. An odd number of vectors in each spreads them over the cache's sets.
        deltas = Scratch((1, words, round_up(grid.rows.block, LANES) | LANES), kind.word)
        sums = Scratch((grid.rows.block, grid.columns.block), kind.sum)

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return _gradient(tasks, grid, tile, inputs, offset, delta, epilogue, out, b, deltas, sums)

        epilogue = make_epilogue(out.dtype, layer.scale, accumulate=accumulate)
        return with_epilogue(stage, samples, epilogue, out, resources)

    def _offset(self, offset: Buffer | None) -> Buffer:
        return np.empty(0, self.kind.sum) if offset is None else offset


@kernel
def _product(
    task: int,
    grid: Grid,
    tile: Tile,
    a: Buffer,
    offset: Buffer,
    b: Panels,
    epilogue: Epilogue,
    out: Buffer,
    staged: Buffer | None,
    sums: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    for start in range(first, last, FLOAT_DEPTH * b.terms):
        stop = min(start + FLOAT_DEPTH * b.terms, last)
        if staged is not None:
            pack_along(a[top:bottom, start:stop], offset[start:stop], b.terms, staged)
        for column in range(left, right, tile.width):
            panel = b.words[column // tile.width, start // b.terms : divide_up(stop, b.terms)]
            for row in range(top, bottom, tile.rows):
                end = min(row + tile.rows, bottom)
                # A sum that needs no second block keeps to one corner of the scratch, which stays in cache.
                cell = sums[row - top :, column - left :] if stop - start < last - first else sums[:, :]
                result = out[layer, row:end, column : column + tile.width]
                if stop == last and out.size > CACHED_VALUES:  # these lines arrive while the tile works
                    prefetch_block(result)
                    prefetch_block(epilogue.gate[row:end, column : column + tile.width])
                if staged is None:
                    multiply(tile, a[row:end, start:stop], a.itemsize, panel, cell, start > first)
                else:
                    multiply(tile, staged[row - top : end - top], staged.itemsize, panel, cell, start > first)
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
    epilogue: Epilogue,
    out: Buffer,
    b: Panels,
    deltas: Buffer,
    sums: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    for start in range(first, last, FLOAT_DEPTH * b.terms):
        stop = min(start + FLOAT_DEPTH * b.terms, last)
        depth = divide_up(stop - start, b.terms)
        panels = b.words[: divide_up(right - left, tile.width), :depth]
        pack_across(inputs[start:stop, left:right], offset[left:right], b.terms, panels)
        pack_across(delta[start:stop, top:bottom], offset[:0], b.terms, deltas[:, :depth])
        for column in range(left, right, tile.width):
            for row in range(top, bottom, tile.rows):
                end = min(row + tile.rows, bottom)
                cell = sums[row - top :, column - left :] if stop - start < last - first else sums[:, :]
                result, panel = (
                    out[layer, row:end, column : column + tile.width],
                    panels[(column - left) // tile.width],
                )
                if stop == last:
                    prefetch_block(result)
                multiply(
                    tile, deltas[0, 0, row - top : end - top], deltas.strides[1], panel, cell, start > first
                )
                if stop == last:
                    finish(epilogue, cell, row, column, result)


@kernel
def _pack_transposed(
    task: int, grid: Grid, weights: Buffer, no_offset: Buffer, b: Panels, rows: Buffer
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for unit in range(top, bottom, len(rows)):
        block = weights[unit : unit + len(rows), left:right]
        pack_along(block, no_offset, b.terms, rows)
        transpose(rows[: len(block)], b.words[unit // len(rows), left // b.terms : divide_up(right, b.terms)])


@kernel
def _pack(task: int, grid: Grid, weights: Buffer, no_offset: Buffer, b: Panels) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    width = b.words.shape[2]
    panels = b.words[left // width : divide_up(right, width), top // b.terms : divide_up(bottom, b.terms)]
    pack_across(weights[top:bottom, left:right], no_offset, b.terms, panels)
