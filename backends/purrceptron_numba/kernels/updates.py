"""The optimiser steps, as what happens to a block of a gradient's sums."""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.epilogue import anticipate, finish
from purrceptron_numba.kernels.grid import Pair
from purrceptron_numba.runtime.compiler import inline, method_of
from purrceptron_numba.simd.access import load_first, store_first
from purrceptron_numba.simd.vector import LANES, Vector, absolute, convert, sqrt, where
from purrceptron_numba.simd.wishes import wish


class Rule(NamedTuple):
    betas: tuple[float, float]  # SGD's momentum is the first
    nesterov: bool
    schedule: Buffer
    step: Buffer


class Update(NamedTuple):
    """Moves one layer's weights, or its biases as one row, against the gradient scale·sums (+ out)."""

    rule: Rule
    values: Buffer
    mean: Buffer  # or SGD's velocity. Empty without momentum
    square: Buffer  # empty under SGD
    decays: bool
    scale: float = 1.0
    accumulate: bool = False


def make_updates(rule: Rule, state: list[list[Buffer]]) -> list[Update]:
    """`state` holds a layer's values and then its moments, each as its weights and any biases."""
    absent = np.empty((0, 0), state[0][0].dtype)
    padded = ((*each, absent, absent) for each in zip(*state, strict=True))
    return [Update(rule, each[0], each[1], each[2], decays=place == 0) for place, each in enumerate(padded)]


@method_of(Update, finish)
def _descend(update: Update, sums: Buffer, top: int, left: int, out: Buffer) -> None:
    rule, bottom, right = update.rule, top + len(out), left + out.shape[1]
    row = rule.schedule[rule.step[0] % len(rule.schedule)]
    rates = (row[0], row[1], row[2], row[3]) if update.decays else (row[0], 0.0, 1.0, row[3])
    block = (
        update.values[top:bottom, left:right],
        update.mean[top:bottom, left:right],
        update.square[top:bottom, left:right],
    )
    for i in range(len(out)):
        # A store across two cache lines is slow, so a row's first vector stops where a line does.
        j = 0
        count = LANES - (np.int64(block[0].ctypes.data) + i * block[0].strides[0]) // out.itemsize % LANES
        while j < out.shape[1]:
            _descend_vector(update, rates, block, sums, out, (i, j), min(count, out.shape[1] - j))
            j, count = j + count, LANES
            while j + LANES <= out.shape[1]:
                _descend_vector(update, rates, block, sums, out, (i, j), LANES)
                j += LANES


@inline
def _descend_vector(
    update: Update,
    rates: tuple[float, ...],
    block: tuple[Buffer, ...],
    sums: Buffer,
    out: Buffer,
    at: Pair,
    count: int,
) -> None:
    (rate, l2, shrink, epsilon), (values, mean, square) = rates, block
    rule, (first, second) = update.rule, update.rule.betas
    w, smallest = load_first(values, at, count), np.finfo(out.dtype).tiny
    g = convert(load_first(sums, at, count), out.dtype) * update.scale + w * l2
    if update.accumulate:
        g += load_first(out, at, count)
    if len(square):
        m = _flushed(load_first(mean, at, count) * first + g * (1 - first), smallest)
        v = _flushed(load_first(square, at, count) * second + g * g * (1 - second), smallest)
        store_first(mean, at, count, m)
        store_first(square, at, count, v)
        change = m * -rate / (sqrt(v) + epsilon)
    else:
        change = g * -rate
        if len(mean):
            velocity = _flushed(load_first(mean, at, count) * first + change, smallest)
            store_first(mean, at, count, velocity)
            change = velocity * first + change if rule.nesterov else velocity
    store_first(values, at, count, w * shrink + change)


@method_of(Update, anticipate)
def _wish_for_state(update: Update, wishes: Buffer, top: int, left: int, out: Buffer) -> None:
    for state in (update.square, update.mean, update.values):
        wish(wishes, state[top : top + len(out), left : left + out.shape[1]])
    if update.accumulate:
        wish(wishes, out)


@inline
def _flushed(moment: Vector, smallest: float) -> Vector:
    """A dead unit's moments decay to denormal numbers and stay there, and those are several times slower."""
    return where(absolute(moment) < smallest, 0, moment)
