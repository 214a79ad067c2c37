"""The optimiser steps: one pass over the flat buffers."""

from typing import NamedTuple

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import Axis, part
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import kernel
from purrceptron_numba.simd.access import load, store
from purrceptron_numba.simd.vector import LANES, Vector, absolute, sqrt, where


class Update(NamedTuple):
    """The weights or the biases."""

    values: Buffer
    gradient: Buffer
    decays: bool
    schedule: Buffer
    step: Buffer
    smallest: float  # the dtype's smallest normal number


@kernel
def sgd(task: int, span: Axis, update: Update, velocity: Buffer, momentum: float, nesterov: bool) -> None:
    start, stop = part(span, task)
    rate, l2, shrink, _ = _coefficients(update)
    for i in range(start, stop, LANES):
        w = load(update.values, i)
        change = (load(update.gradient, i) + w * l2) * -rate
        if len(velocity):
            v = _flushed(load(velocity, i) * momentum + change, update)
            store(velocity, i, v)
            change = v * momentum + change if nesterov else v
        store(update.values, i, w * shrink + change)


@kernel
def adam(
    task: int, span: Axis, update: Update, mean: Buffer, square: Buffer, betas: tuple[float, float]
) -> None:
    start, stop = part(span, task)
    rate, l2, shrink, epsilon = _coefficients(update)
    for i in range(start, stop, LANES):
        w = load(update.values, i)
        g = load(update.gradient, i) + w * l2
        m = _flushed(load(mean, i) * betas[0] + g * (1 - betas[0]), update)
        v = _flushed(load(square, i) * betas[1] + g * g * (1 - betas[1]), update)
        store(mean, i, m)
        store(square, i, v)
        store(update.values, i, w * shrink - m * rate / (sqrt(v) + epsilon))


@inline
def _coefficients(update: Update) -> tuple[float, float, float, float]:
    row = update.schedule[update.step[0] % len(update.schedule)]
    return row[0], row[1] if update.decays else 0.0, row[2] if update.decays else 1.0, row[3]


@inline
def _flushed(moment: Vector, update: Update) -> Vector:
    """A dead unit's moments decay to denormal numbers and stay there, and those are several times slower."""
    return where(absolute(moment) < update.smallest, 0, moment)
