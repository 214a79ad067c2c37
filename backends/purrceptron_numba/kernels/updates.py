"""The optimiser steps: one pass, in the blocks in which the weights are then packed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layout
from purrceptron_numba.kernels.grid import Grid, locate, whole_grid
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Stage, Tasks, chained, kernel
from purrceptron_numba.simd.access import load, prefetch, store
from purrceptron_numba.simd.vector import LANES, Vector, absolute, sqrt, where


class Update(NamedTuple):
    """One layer's weights, or all the biases as one row."""

    values: Buffer
    gradient: Buffer
    decays: bool
    schedule: Buffer
    step: Buffer
    smallest: float  # the dtype's smallest normal number


def update_stages(
    rule: Callable[..., Stage],
    layout: Layout,
    flat: list[Buffer],
    packing: list[Stage],
    schedule: Buffer,
    step: Buffer,
    *settings: object,
) -> list[Stage]:
    """Return independent stages. `flat` holds the values, the gradient and the moments.

    Each layer's update takes the grid of its packing, which follows it block by block.
    """

    def stage(tasks: Tasks, grid: Grid, decays: bool, parts: list[Buffer]) -> Stage:
        update = Update(parts[0], parts[1], decays, schedule, step, float(np.finfo(parts[0].dtype).tiny))
        return rule(tasks, grid, update, *parts[2:], *settings)

    stages = [
        chained(stage(pack.tasks, pack.arguments[0], True, [part.weights for part in parts]), pack)
        for pack, *parts in zip(packing, *map(layout.split, flat), strict=True)
    ]
    if layout.bias:
        biases = [each[np.newaxis, layout.weight_count :] for each in flat]
        stages.append(stage(*whole_grid(biases[0].shape, biases[0].shape, 0), False, biases))
    return stages


@kernel
def sgd(task: int, grid: Grid, update: Update, velocity: Buffer, momentum: float, nesterov: bool) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    rate, l2, shrink, _epsilon = _coefficients(update)
    for i in range(top, bottom):
        for j in range(left, right, LANES):
            for stream in (update.values, update.gradient):
                prefetch(stream, (i + 1, j))
            w = load(update.values, (i, j))
            change = (load(update.gradient, (i, j)) + w * l2) * -rate
            if len(velocity):
                v = _flushed(load(velocity, (i, j)) * momentum + change, update)
                store(velocity, (i, j), v)
                change = v * momentum + change if nesterov else v
            store(update.values, (i, j), w * shrink + change)


@kernel
def adam(
    task: int, grid: Grid, update: Update, mean: Buffer, square: Buffer, betas: tuple[float, float]
) -> None:
    top, bottom, left, right, _ = locate(grid, task)
    rate, l2, shrink, epsilon = _coefficients(update)
    for i in range(top, bottom):
        for j in range(left, right, LANES):
            for stream in (update.values, update.gradient, mean, square):
                prefetch(stream, (i + 1, j))
            w = load(update.values, (i, j))
            g = load(update.gradient, (i, j)) + w * l2
            m = _flushed(load(mean, (i, j)) * betas[0] + g * (1 - betas[0]), update)
            v = _flushed(load(square, (i, j)) * betas[1] + g * g * (1 - betas[1]), update)
            store(mean, (i, j), m)
            store(square, (i, j), v)
            store(update.values, (i, j), w * shrink - m * rate / (sqrt(v) + epsilon))


@inline
def _coefficients(update: Update) -> tuple[float, float, float, float]:
    row = update.schedule[update.step[0] % len(update.schedule)]
    return row[0], row[1] if update.decays else 0.0, row[2] if update.decays else 1.0, row[3]


@inline
def _flushed(moment: Vector, update: Update) -> Vector:
    """A dead unit's moments decay to denormal numbers and stay there, and those are several times slower."""
    return where(absolute(moment) < update.smallest, 0, moment)
