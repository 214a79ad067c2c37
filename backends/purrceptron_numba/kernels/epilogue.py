"""What happens to a block of sums while it is in cache: the bias, ReLU or its derivative, or an update."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import LAYERS_BLOCK, Axis, Grid, Pair, locate
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline, method_of
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, load_first, store_first, store_whole
from purrceptron_numba.simd.vector import LANES, maximum, where
from purrceptron_numba.simd.wishes import wish


class Epilogue(NamedTuple):
    """out (+)= max(floor, scale·sums + bias), or 0 where `gate` is not positive. The arrays may be empty."""

    scale: float
    bias: Buffer
    floor: float
    gate: Buffer
    accumulate: bool


def make_epilogue(
    dtype: np.dtype,
    scale: float = 1.0,
    bias: Buffer | None = None,
    relu: bool = False,
    gate: Buffer | None = None,
) -> Epilogue:
    bias = np.empty(0, dtype) if bias is None else bias
    gate = np.empty((0, 0), dtype) if gate is None else gate
    return Epilogue(float(scale), bias, 0.0 if relu else -np.inf, gate, accumulate=False)


Sink: TypeAlias = Any
"""An `Epilogue`, or an `Update`. Each has its own form of the next two functions."""


def finish(sink: Sink, sums: Buffer, top: int, left: int, out: Buffer) -> None:
    """Take the sums for `out`, the block of the result whose corner is (top, left)."""


def anticipate(sink: Sink, wishes: Buffer, top: int, left: int, out: Buffer) -> None:
    """Wish for the memory that `finish` will touch."""


@method_of(Epilogue, finish)
def _write(epilogue: Epilogue, sums: Buffer, top: int, left: int, out: Buffer) -> None:
    rest = out.shape[1] % LANES
    whole = out.shape[1] - rest
    for i in range(len(out)):
        for j in range(0, whole, LANES):
            _write_vector(epilogue, sums, top, left, out, (i, j), LANES)
    for i in range(len(out) if rest else 0):  # apart, so that the mask is made once
        _write_vector(epilogue, sums, top, left, out, (i, whole), rest)


@inline
def _write_vector(
    epilogue: Epilogue, sums: Buffer, top: int, left: int, out: Buffer, at: Pair, count: int
) -> None:
    row, column = top + at[0], left + at[1]
    z = load_first(sums, at, count) * epilogue.scale + 0  # skipping may have left −0 for 0
    if len(epilogue.bias):
        z += load_first(epilogue.bias, column, count)
    if len(epilogue.gate):
        z = where(load_first(epilogue.gate, (row, column), count) > 0, z, 0)
    z = maximum(epilogue.floor, z)  # this order passes NaN on
    store_first(out, at, count, z + load_first(out, at, count) if epilogue.accumulate else z)


@method_of(Epilogue, anticipate)
def _wish_for_result(epilogue: Epilogue, wishes: Buffer, top: int, left: int, out: Buffer) -> None:
    wish(wishes, out)


def into(
    sink: Sink, out: Buffer, product: Callable[[Sink, Buffer], Stage], depth: Axis, resources: Resources
) -> list[Stage]:
    """`product` writes one matrix for each block of the depth. Several are then added, in order."""
    if depth.parts == 1:
        return [product(sink, out[np.newaxis])]
    partial = resources.temporary(out.ctypes.data, (depth.parts, *out.shape), out.dtype)
    return [product(make_epilogue(out.dtype), partial), add_layers(resources, partial, sink, out)]


def add_layers(resources: Resources, layers: Buffer, sink: Sink, out: Buffer) -> Stage:
    tasks, grid = resources.plan(out.shape, (1, LANES), layers.size / 2, LAYERS_BLOCK)
    return _add_layers(
        tasks, grid, layers, sink, out, Scratch((grid.rows.block, grid.columns.block), out.dtype)
    )


@kernel
def _add_layers(task: int, grid: Grid, layers: Buffer, sink: Sink, out: Buffer, sums: Buffer) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    for i in range(top, bottom):
        for j in range(left, right, LANES):
            total = load(layers, (0, i, j))
            for layer in range(1, len(layers)):
                total += load(layers, (layer, i, j))
            store_whole(sums, (i - top, j - left), total)
    finish(sink, sums, top, left, out[top:bottom, left:right])
