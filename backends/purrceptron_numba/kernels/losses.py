"""Losses and their gradients, in one pass. Blocks of a fixed size are summed apart, then added in order."""

import math
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Loss, Targets
from purrceptron_numba.kernels.grid import LOSS_BLOCK, PENALTY_BLOCK, SAMPLES_AHEAD, Axis, blocks_of, part
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.memory import CACHE_LINE
from purrceptron_numba.runtime.stage import Scratch, Stage, Strided, Tasks, kernel
from purrceptron_numba.simd.access import load, prefetch, store
from purrceptron_numba.simd.functions import exp_of_negative, log_of_one_plus, logistic
from purrceptron_numba.simd.vector import (
    LANES,
    absolute,
    convert,
    lane_numbers,
    largest_lane,
    maximum,
    sum_lanes,
    where,
)


class Batch(NamedTuple):
    logits: Buffer
    labels: Buffer
    targets: Buffer
    weights: Buffer
    ceiling: float
    scale: float
    step: Buffer
    delta: Buffer


def loss_stages(
    kind: Loss, logits: Buffer, targets: Targets, scale: float, step: Buffer, losses: Buffer, delta: Buffer
) -> list[Stage]:
    wanted = (Strided(targets.labels), targets.values, targets.weights, float(targets.ceiling))
    batch = Batch(logits, *wanted, float(scale), step, delta)
    rows = blocks_of(len(logits), max(1, LOSS_BLOCK // (logits.shape[1] + 1)))
    sums = _sums(rows)
    tasks = Tasks(len(sums), 50 * logits.size)
    each = (
        _softmax(tasks, rows, batch, sums)
        if kind == Loss.SOFTMAX
        else _independent(
            tasks, rows, batch, kind, Scratch((2, rows.block * logits.shape[1]), np.float64), sums
        )
    )
    return [each, _add_to_losses(Tasks(1), sums, step, losses)]


def penalty_stages(weights: Buffer, schedule: Buffer, step: Buffer, losses: Buffer) -> list[Stage]:
    span = blocks_of(len(weights), PENALTY_BLOCK)
    sums = _sums(span)
    each = _penalties(Tasks(len(sums), len(weights) / 4), span, weights, schedule, step, sums)
    return [each, _add_to_losses(Tasks(1), sums, step, losses)]


def _sums(blocks: Axis) -> Buffer:
    """A cache line for each block's sum, so that no two threads write to one."""
    return np.empty((blocks.parts, CACHE_LINE // 8))


@kernel
def _independent(task: int, rows: Axis, batch: Batch, kind: int, terms: Buffer, sums: Buffer) -> None:
    """The losses in which each output stands alone."""
    labels, total = batch.labels[batch.step[0] % len(batch.labels)], 0.0
    (top, bottom), outputs = part(rows, task), batch.logits.shape[1]
    if kind == Loss.SIGMOID:
        _sigmoid_terms(batch.logits[top:bottom].reshape(-1), terms)
    for i in range(top, bottom):
        _fetch_target(batch, labels, i + 2 * SAMPLES_AHEAD)
        weight = batch.scale * batch.weights[labels[i]]
        for j in range(outputs):
            z, t = np.float64(batch.logits[i, j]), batch.targets[labels[i], j]
            if kind == Loss.SIGMOID:
                predicted, least = terms[:, (i - top) * outputs + j]
                if_true, if_false = max(-z, 0) + least, max(z, 0) + least
                loss = t * _capped(if_true, batch.ceiling) + (1 - t) * _capped(if_false, batch.ceiling)
            elif kind == Loss.POISSON:
                loss, predicted = math.exp(z) - t * z, math.exp(z)
            else:
                loss, predicted = (z - t) ** 2 / 2, z
            total += weight * loss
            batch.delta[i, j] = weight * (predicted - t)
    sums[task, 0] = total


@inline
def _sigmoid_terms(logits: Buffer, terms: Buffer) -> None:
    """Write each logit's probability, and the loss of its likelier class."""
    for k in range(0, len(logits), LANES):
        z = load(logits, k)
        store(terms, (0, k), logistic(z))
        store(terms, (1, k), log_of_one_plus(exp_of_negative(0 - absolute(z))))


@kernel
def _softmax(task: int, rows: Axis, batch: Batch, sums: Buffer) -> None:
    labels, total, classes = batch.labels[batch.step[0] % len(batch.labels)], 0.0, batch.logits.shape[1]
    for i in range(*part(rows, task)):
        _fetch_target(batch, labels, i + 2 * SAMPLES_AHEAD)
        z, t, delta = batch.logits[i], batch.targets[labels[i]], batch.delta[i]
        peaks = convert(z[0], z.dtype)
        for j in range(0, classes, LANES):
            peaks = maximum(peaks, where(lane_numbers() < classes - j, load(z, j), peaks))
        peak = largest_lane(peaks)
        powers = costs = convert(0, np.float64)
        for j in range(0, classes, LANES):
            shifted = convert(load(z, j), np.float64) - peak
            power = where(lane_numbers() < classes - j, exp_of_negative(shifted), 0)
            powers += power
            store(delta, j, power)
        weight, denominator = batch.scale * batch.weights[labels[i]], sum_lanes(powers)
        normaliser = math.log(denominator)
        for j in range(0, classes, LANES):
            store(delta, j, (load(delta, j) * (1 / denominator) - load(t, j)) * weight)
            cost = normaliser - (convert(load(z, j), np.float64) - peak)
            costs += where(cost > batch.ceiling, batch.ceiling, cost) * load(t, j)
        total += weight * sum_lanes(costs)
    sums[task, 0] = total


@inline
def _fetch_target(batch: Batch, labels: Buffer, row: int) -> None:
    label = labels[min(row, len(labels) - 1)]
    prefetch(batch.targets, (label, 0))
    prefetch(batch.weights, label)


@inline
def _capped(cost: float, ceiling: float) -> float:
    return ceiling if cost > ceiling else cost  # unlike min, this keeps NaN


@kernel
def _penalties(task: int, span: Axis, weights: Buffer, schedule: Buffer, step: Buffer, sums: Buffer) -> None:
    start, stop = part(span, task)
    squares = convert(0, np.float64)
    for i in range(start, stop, LANES):
        w = convert(load(weights, i), np.float64)
        squares += w * w
    sums[task, 0] = schedule[step[0] % len(schedule), 1] / 2 * sum_lanes(squares)


@kernel
def _add_to_losses(task: int, sums: Buffer, step: Buffer, losses: Buffer) -> None:
    for each in sums[:, 0]:
        losses[step[0] % len(losses)] += each
