"""Drives the training loop an epoch at a time, with scikit-learn's batches and its measure of the loss."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import xlogy

from purrceptron.contract import Backend, HostArray, Loss
from purrceptron.core.feed import make_picks
from purrceptron.core.optimizers import Optimizer
from purrceptron.core.stack import Stack
from purrceptron.core.step import TABLE_STEPS, Method, Problem
from purrceptron.core.streaming import StreamedStep
from purrceptron.core.trainer import Trainer, TrainerState

Schedule = Callable[[HostArray, HostArray], HostArray]
"""Takes the numbers of some steps and their L2 strengths, and returns an optimiser's schedule."""


class Samples(NamedTuple):
    x: Any  # (samples, features), an array or a CSR matrix
    y: HostArray  # (samples, outputs)
    weights: HostArray | None

    def subset(self, rows: HostArray) -> Self:
        return type(self)(self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows])


def make_method(stack: Stack, optimizer: Optimizer, batch_size: int, **settings: Any) -> Method:
    """scikit-learn descends on the sum of the outputs' squared errors, but reports their mean.

    The L2 term is added after that, so here it counts once for each output before the whole is divided.
    """
    averaged = stack.layout.widths[-1] if stack.loss == Loss.SQUARED else 1
    return Method(optimizer, batch_size, penalty=averaged, **settings)


def make_trainer(backend: Backend, stack: Stack, samples: Samples, method: Method, reusable: bool) -> Trainer:
    """A `reusable` trainer serves any samples of this shape, which `Epochs.take_over` gives it."""
    count = len(samples.y)
    ceiling = float(-np.log(np.finfo(backend.dtype).eps))  # scikit-learn clips probabilities at eps
    own_rows = np.arange(count, dtype=np.int32), samples.y, np.ones(count), ceiling
    if reusable or issparse(samples.x):
        x = np.empty(0) if reusable else samples.x
        return Trainer(backend, stack, Problem(x, *own_rows), method, StreamedStep)
    return Trainer(backend, stack, Problem(samples.x.reshape(count, *stack.window), *own_rows), method)


class Epochs:
    """The trainer's `Plan`."""

    def __init__(self, trainer: Trainer, samples: Samples, alpha: float, schedule: Schedule) -> None:
        self.trainer, self._samples, self._alpha, self._schedule = trainer, samples, alpha, schedule
        self.order = np.arange(len(samples.y))
        self._starts = self.order[:: trainer.step.method.batch_size].copy()
        self._rows = np.minimum(trainer.step.method.batch_size, len(samples.y) - self._starts)
        self.l2 = alpha / self._rows  # of each batch
        self._weights: HostArray | float = 1.0
        # The part of the Poisson deviance that no weight can change, and that the kernel leaves out.
        poisson = trainer.step.stack.loss == Loss.POISSON
        self._constants = (xlogy(samples.y, samples.y) - samples.y).sum(axis=1) if poisson else None

    def take_over(self, values: HostArray, moments: HostArray, steps_before: int) -> None:
        """Give a reusable trainer these samples, and the state that earlier ones led to."""
        backend, step, nothing = self.trainer.backend, self.trainer.step, np.zeros(0)
        self.trainer.restore(TrainerState(values, moments, nothing, nothing))
        step.samples = self._samples.x
        backend.write(step.targets, self._samples.y)
        backend.write(step.weights, np.ones(len(self.order)))
        # Dropout is keyed on the step's number. This one is new, and falls on the first row of every table.
        backend.write(step.number, np.array([steps_before * TABLE_STEPS * step.batches]))

    def run(self) -> float:
        """Go through the samples once in `order`, and return their mean loss."""
        if self._samples.weights is not None:
            self._weigh(self._samples.weights[self.order])
        for _ in self.trainer.run(self, len(self.trainer.epoch_losses) + 1):
            pass
        loss = self.trainer.epoch_losses[-1] / self.trainer.step.method.penalty
        return loss if self._constants is None else loss + float(np.mean(self._weights * self._constants))

    def picks(self, epoch: int) -> HostArray:
        return make_picks(self.order)

    def schedule(self, steps: HostArray) -> HostArray:
        return self._schedule(steps, self.l2[steps % len(self.l2)])

    def _weigh(self, ordered: HostArray) -> None:
        """A batch's loss and L2 term are divided by its total weight. The engine divides by its rows."""
        totals = np.add.reduceat(ordered, self._starts)
        totals[totals == 0] = np.inf  # a batch without weight teaches nothing
        self.l2, self._weights = self._alpha / totals, np.empty(len(ordered))
        self._weights[self.order] = ordered * np.repeat(self._rows / totals, self._rows)
        self.trainer.backend.write(self.trainer.step.weights, self._weights)
