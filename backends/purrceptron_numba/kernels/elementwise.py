"""Kernels that make one pass over a matrix."""

import numpy as np

from purrceptron.contract import Activation, Buffer, scramble
from purrceptron_numba.kernels.epilogue import Sink, finish, into
from purrceptron_numba.kernels.grid import Axis, Grid, Side, locate, part
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Scratch, Stage, kernel
from purrceptron_numba.simd.access import load, store, transpose
from purrceptron_numba.simd.functions import logistic, tanh
from purrceptron_numba.simd.vector import LANES

inline(scramble)


@kernel
def activate(task: int, span: Axis, activation: int, values: Buffer) -> None:
    """The activations that are too long to stand in every product's epilogue."""
    start, stop = part(span, task)
    for i in range(start, stop, LANES):
        z = load(values, i)
        store(values, i, tanh(z) if activation == Activation.TANH else logistic(z))


@kernel
def chain(task: int, span: Axis, activation: int, outputs: Buffer, gradient: Buffer) -> None:
    start, stop = part(span, task)
    for i in range(start, stop, LANES):
        a = load(outputs, i)
        store(gradient, i, load(gradient, i) * (1 - a * a if activation == Activation.TANH else a * (1 - a)))


def bias_gradient(resources: Resources, delta: Buffer, sink: Sink, out: Buffer) -> list[Stage]:
    """The gradient of weights whose one input is always 1. `out` is (1, units)."""
    sizes = {Side.INPUTS: 1, Side.UNITS: out.shape[1], Side.SAMPLES: len(delta)}
    tasks, grid = resources.plan_product(sizes, (1, LANES), delta.size / 2, (1, out.shape[1]))
    sums = Scratch((1, grid.columns.block), np.float64)

    def stage(sink: Sink, out: Buffer) -> Stage:
        return _column_sums(tasks, grid, delta, sink, out, sums)

    return into(sink, out, stage, grid.depth, resources)


@kernel
def _column_sums(task: int, grid: Grid, delta: Buffer, sink: Sink, out: Buffer, sums: Buffer) -> None:
    _, _, left, right, layer = locate(grid, task)
    first, last = part(grid.depth, layer)
    rows = delta[first:last, left:right]
    sums[:] = 0
    for i in range(0, len(rows), 8):  # the long sum is in float64, and takes eight rows at a time
        for j in range(0, right - left, LANES):
            few = load(rows, (i, j))
            for row in range(i + 1, i + 8):
                few += load(rows, (row, j))
            store(sums, (0, j), load(sums, (0, j)) + few)
    finish(sink, sums, 0, left, out[layer, :, left:right])


@kernel
def transposed(task: int, rows: Axis, delta: Buffer, out: Buffer) -> None:
    top, bottom = part(rows, task)
    transpose(delta[top:bottom], out[:, top:bottom])


@kernel
def dropout(
    task: int, span: Axis, values: Buffer, rate: float, key: int, first: int, step: Buffer, out: Buffer
) -> None:
    start, stop = part(span, task)
    stream = scramble(np.uint32(key) ^ scramble(np.uint32(step[0]))) + first + start
    threshold, factor, zero = np.uint32(rate * 2.0**32), out.dtype.type(1 / (1 - rate)), out.dtype.type(0)
    kept = out[start:stop]
    if values.ctypes.data != out.ctypes.data:
        for i in range(start, stop, LANES):
            store(out, i, load(values, i))
    for i in range(len(kept)):
        kept[i] = kept[i] * factor if scramble(np.uint32(stream + i)) >= threshold else zero


@kernel
def advance(task: int, step: Buffer) -> None:
    step[0] += 1
