"""What happens to a block of sums while it is still in cache: the bias, ReLU or its derivative."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import Axis, divide_up, part
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Stage, kernel
from purrceptron_numba.simd.access import load, store
from purrceptron_numba.simd.vector import LANES, Vector, maximum, where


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
    accumulate: bool = False,
) -> Epilogue:
    bias, gate = (
        np.empty(0, dtype) if bias is None else bias,
        np.empty((0, 0), dtype) if gate is None else gate,
    )
    return Epilogue(float(scale), bias, 0.0 if relu else -np.inf, gate, accumulate)


@inline
def _finished(epilogue: Epilogue, sums: Vector, row: int, column: int) -> Vector:
    z = sums * epilogue.scale
    if len(epilogue.bias):
        z += load(epilogue.bias, column)
    if len(epilogue.gate):
        z = where(load(epilogue.gate, (row, column)) > 0, z, 0)
    return maximum(epilogue.floor, z)  # this order passes NaN on


@inline
def finish(epilogue: Epilogue, sums: Buffer, top: int, left: int, out: Buffer) -> None:
    """Write `out`, the block of the result whose corner is (top, left)."""
    for j in range(0, out.shape[1], LANES):
        for i in range(out.shape[0]):
            z = _finished(epilogue, load(sums, (i, j)), top + i, left + j)
            store(out, (i, j), z + load(out, (i, j)) if epilogue.accumulate else z)


def with_epilogue(
    product: Callable[[Epilogue, Buffer], Stage],
    depth: Axis,
    epilogue: Epilogue,
    out: Buffer,
    resources: Resources,
    role: str = "sums",
) -> list[Stage]:
    """`product` writes one matrix for each block of the depth. Several are then added, in order."""
    layers = divide_up(*depth)
    if layers == 1:
        return [product(epilogue, out[np.newaxis])]
    partial = resources.temporary(role, (layers, *out.shape), out.dtype)
    return [
        product(make_epilogue(out.dtype), partial),
        _add_layers(*resources.spans(len(out), partial.size / 4, grain=1), partial, epilogue, out),
    ]


@kernel
def _add_layers(task: int, rows: Axis, partial: Buffer, epilogue: Epilogue, out: Buffer) -> None:
    for i in range(*part(rows, task)):
        for j in range(0, out.shape[1], LANES):
            sums = load(partial, (0, i, j))
            for layer in range(1, len(partial)):
                sums += load(partial, (layer, i, j))
            z = _finished(epilogue, sums, i, j)
            store(out, (i, j), z + load(out, (i, j)) if epilogue.accumulate else z)
