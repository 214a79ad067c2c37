"""Kernels that make one pass over a matrix."""

import numpy as np

from purrceptron.contract import Activation, Buffer, scramble
from purrceptron_numba.kernels.grid import Axis, part
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import kernel
from purrceptron_numba.simd.access import load, store
from purrceptron_numba.simd.functions import logistic, tanh
from purrceptron_numba.simd.transposes import transpose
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
