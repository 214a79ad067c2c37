"""Products in floating point. Pixels are widened a block at a time, in cache."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.epilogue import Epilogue, finish, with_epilogue
from purrceptron_numba.kernels.grid import (
    FLOAT_DEPTH,
    PIXEL_DEPTH,
    Axis,
    Grid,
    divide_up,
    locate,
    part,
    plan_grid,
    round_up,
    split_depth,
)
from purrceptron_numba.kernels.packing import pack_across, pack_along
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, store, transpose
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, choose_tile, multiply
from purrceptron_numba.simd.vector import LANES


class Panels(NamedTuple):
    """The right-hand factor of a product, as (panels, depth in words, tile width), and the tile for it."""

    tile: Tile
    terms: int
    words: Buffer


@dataclass(frozen=True)
class FloatProducts:
    target: Target
    kind: Multiply
    threads: int

    def allocate(self, depth: int, columns: int) -> Panels:
        tile = choose_tile(self.target, self.kind, columns)
        shape = (divide_up(columns, tile.width), divide_up(depth, self.kind.terms), tile.width)
        return Panels(tile, self.kind.terms, aligned_zeros(shape, self.kind.word))

    def pack_transposed(self, weights: Buffer, panels: Panels) -> Stage:
        grain = (panels.tile.width, LANES * self.kind.terms)
        tasks, grid = plan_grid(weights.shape, grain, Axis(1, 1), weights.size / 3, self.threads, (64, 1_024))
        rows = Scratch((panels.tile.width, grid.columns.block // self.kind.terms), self.kind.word)
        return _pack_transposed(tasks, grid, weights, self._offset(None), panels, rows)

    def pack(self, weights: Buffer, panels: Panels) -> Stage:
        grain = (self.kind.terms, panels.tile.width)
        tasks, grid = plan_grid(weights.shape, grain, Axis(1, 1), weights.size / 5, self.threads, (64, 1_024))
        return _pack(tasks, grid, weights, self._offset(None), panels)

    def product(
        self, a: Buffer, offset: Buffer | None, b: Panels, epilogue: Epilogue, out: Buffer
    ) -> list[Stage]:
        """out = epilogue((a − offset) @ b)."""
        depth = split_depth(*out.shape, a.shape[1], PIXEL_DEPTH)
        grain = (b.tile.rows, b.tile.width)
        tasks, grid = plan_grid(out.shape, grain, depth, self._cycles(len(a) * b.words.size), self.threads)
        as_it_stands = a.dtype == self.kind.word and offset is None
        words = Scratch(
            (grid.rows.block, min(FLOAT_DEPTH, round_up(b.words.shape[1], LANES))), self.kind.word
        )
        sums = Scratch((grid.rows.block, grid.columns.block), self.kind.sum)

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return _product(
                tasks, grid, a, self._offset(offset), b, epilogue, out, None if as_it_stands else words, sums
            )

        return with_epilogue(stage, depth, epilogue, out, self.threads)

    def gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Buffer
    ) -> list[Stage]:
        tile, terms = choose_tile(self.target, self.kind, inputs.shape[1]), self.kind.terms
        cycles = self._cycles(len(delta) * len(out) * round_up(out.shape[1], tile.width) / terms)
        depth = Axis(len(delta), len(delta))
        tasks, grid = plan_grid(out.shape, (tile.rows, tile.width), depth, cycles, self.threads)
        words = min(FLOAT_DEPTH, divide_up(len(delta), terms))
        panels = Panels(
            tile, terms, Scratch((grid.columns.block // tile.width, words, tile.width), self.kind.word)
        )
        deltas = Scratch((1, words, round_up(grid.rows.block, LANES)), self.kind.word)
        sums = Scratch((grid.rows.block, grid.columns.block), self.kind.sum)
        offset = self._offset(layer.offset)
        return [
            _gradient(
                tasks, grid, inputs, offset, delta, float(layer.scale), accumulate, out, panels, deltas, sums
            )
        ]

    def _offset(self, offset: Buffer | None) -> Buffer:
        return np.empty(0, self.kind.sum) if offset is None else offset

    def _cycles(self, words: float) -> float:
        return words * self.kind.sum.itemsize / (2 * self.target.vector_bytes)


@kernel
def _product(
    task: int,
    grid: Grid,
    a: Buffer,
    offset: Buffer,
    b: Panels,
    epilogue: Epilogue,
    out: Buffer,
    words: Buffer | None,
    sums: Buffer,
) -> None:
    top, bottom, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    for start in range(first, last, FLOAT_DEPTH * b.terms):
        stop = min(start + FLOAT_DEPTH * b.terms, last)
        if words is not None:
            pack_along(a[top:bottom, start:stop], offset[start:stop], words)
        for column in range(left, right, b.tile.width):
            panel = b.words[column // b.tile.width, start // b.terms : divide_up(stop, b.terms)]
            block = sums[:, column - left :]
            if words is None:
                multiply(b.tile, a[top:bottom, start:stop], a.itemsize, panel, block, start > first)
            else:
                multiply(b.tile, words[: bottom - top], words.itemsize, panel, block, start > first)
    finish(epilogue, sums, top, left, out[layer, top:bottom, left:right])


@kernel
def _gradient(
    task: int,
    grid: Grid,
    inputs: Buffer,
    offset: Buffer,
    delta: Buffer,
    scale: float,
    accumulate: bool,
    out: Buffer,
    b: Panels,
    deltas: Buffer,
    sums: Buffer,
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for start in range(0, len(delta), FLOAT_DEPTH * b.terms):
        stop = min(start + FLOAT_DEPTH * b.terms, len(delta))
        depth = divide_up(stop - start, b.terms)
        panels = b.words[: divide_up(right - left, b.tile.width), :depth]
        pack_across(inputs[start:stop, left:right], offset[left:right], b.terms, panels)
        pack_across(delta[start:stop, top:bottom], offset[:0], b.terms, deltas[:, :depth])
        for number in range(len(panels)):
            block = sums[:, number * b.tile.width :]
            multiply(
                b.tile, deltas[0, 0, : bottom - top], deltas.strides[1], panels[number], block, start > 0
            )
    write_gradient(sums, scale, accumulate, out[top:bottom, left:right])


@inline
def write_gradient(sums: Buffer, scale: float, accumulate: bool, out: Buffer) -> None:
    for i in range(out.shape[0]):
        for j in range(0, out.shape[1], LANES):
            gradient = load(sums, (i, j)) * scale
            store(out, (i, j), gradient + load(out, (i, j)) if accumulate else gradient)


@kernel
def _pack_transposed(
    task: int, grid: Grid, weights: Buffer, no_offset: Buffer, b: Panels, rows: Buffer
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for unit in range(top, bottom, b.tile.width):
        block = weights[unit : unit + b.tile.width, left:right]
        pack_along(block, no_offset, rows)
        words = rows[: len(block), : divide_up(right - left, b.terms)]
        transpose(words, b.words[unit // b.tile.width, left // b.terms :])


@kernel
def _pack(task: int, grid: Grid, weights: Buffer, no_offset: Buffer, b: Panels) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    panels = b.words[left // b.tile.width : divide_up(right, b.tile.width)]
    pack_across(
        weights[top:bottom, left:right],
        no_offset,
        b.terms,
        panels[:, top // b.terms : divide_up(bottom, b.terms)],
    )
