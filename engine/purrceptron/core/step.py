"""One training step, as kernel calls on buffers that are allocated once."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from purrceptron.contract import Backend, Buffer, HostArray, Replay, Targets, random_bits
from purrceptron.core.feed import Feed
from purrceptron.core.optimizers import Optimizer
from purrceptron.core.passes import Backward
from purrceptron.core.stack import Stack

TABLE_STEPS = 256  # the most steps that run without the host


@dataclass(frozen=True, eq=False)
class Problem:
    """Sample i should put out `targets[labels[i]]`, and counts `weights[labels[i]]` times."""

    samples: HostArray  # (samples, height, width, channels)
    labels: HostArray
    targets: HostArray
    weights: HostArray
    ceiling: float = np.inf  # as in `Targets`


@dataclass(frozen=True)
class Method:
    optimizer: Optimizer
    batch_size: int
    picked: bool  # whether batches are gathered; if not, the one batch is the samples as they stand
    dropout: float = 0.0
    seed: int = 0
    gram: bool = False  # whether the first layer holds the Gram form's coefficients
    penalty: float = 0.0  # how many times the L2 term counts in the loss that is reported
    keeps_gradient: bool = False  # whether `passes.gradient` can be read after a step


class Step:
    def __init__(self, backend: Backend, stack: Stack, problem: Problem, method: Method) -> None:
        self.backend, self.stack, self.method = backend, stack, method
        self.batches = -(-len(problem.labels) // method.batch_size)
        chunks = 1 if method.gram else -(-method.batch_size // self._most_rows())
        self.chunk_rows = -(-method.batch_size // chunks)

        self.parameters = stack.place(backend)
        self.feed = Feed(backend, stack, self.chunk_rows)
        self.batch = self.feed.make_batch(self.chunk_rows if method.picked else 0)
        self.passes = Backward(
            backend, self.parameters, stack.activation, self.chunk_rows, method.dropout > 0
        )
        self.moments = [
            backend.zeros((stack.layout.size,), backend.dtype) for _ in range(method.optimizer.moment_count)
        ]
        self.samples = self._hold(problem.samples)
        self.targets = backend.upload(problem.targets, backend.dtype)
        self.weights = backend.upload(problem.weights, backend.dtype)
        self.ceiling = problem.ceiling

        self.number = backend.zeros((1,), np.int64)
        self.picks = backend.zeros((self.batches, method.batch_size, 4), np.int32)
        self.labels = backend.zeros((self.batches, method.batch_size), np.int32)
        self.schedule = backend.zeros((TABLE_STEPS, 4), np.float64)
        self.penalty_schedule = backend.zeros((TABLE_STEPS, 4), np.float64)
        self.losses = backend.zeros((TABLE_STEPS,), np.float64)

    def capture(self, rows: int) -> Replay:
        return self.backend.capture(partial(self.take, rows))

    def take(self, rows: int) -> None:
        """Learn from a batch of this many rows, chunk by chunk, so that memory does not grow with it."""
        *earlier, last = range(0, rows, self.chunk_rows)
        for start in earlier:
            self.add_gradient(start, rows)
        with nullcontext() if self.method.keeps_gradient else self.backend.consuming_gradient():
            self.add_gradient(last, rows)
            self.update()

    def add_gradient(self, start: int, rows: int) -> None:
        stop = min(start + self.chunk_rows, rows)
        dropout = partial(self._dropout, start) if self.method.dropout else None
        y = Targets(self.labels[:, start:stop], self.targets, self.weights, self.ceiling)
        dz = self.passes.last_dz(stop - start)

        a = self.passes.forward(self._inputs(start, stop), dropout)
        self.backend.loss(self.stack.loss, a[-1], y, 1 / rows, self.number, self.losses, dz)
        self.passes.backward(a, dropout, accumulate=start > 0, gram=self.method.gram)

    def update(self) -> None:
        if self.method.penalty:
            self.backend.penalty(self.parameters, self.penalty_schedule, self.number, self.losses)
        self.method.optimizer.update(
            self.backend, self.parameters, self.passes.gradient, self.moments, self.schedule, self.number
        )
        self.backend.advance(self.number)

    def _most_rows(self) -> int:
        return self.backend.chunk_rows(*self.stack.path)

    def _hold(self, samples: HostArray) -> Any:
        return self.feed.hold(samples)

    def _inputs(self, start: int, stop: int) -> Buffer:
        if not self.method.picked:
            return self.feed.stored(self.samples, start, stop)
        batch = self.batch[: stop - start]
        self.backend.gather(self.samples, self.picks[:, start:stop], self.number, batch)
        return self.feed.project(batch)

    def _dropout(self, start: int, layer: int, values: Buffer, out: Buffer) -> None:
        """Keyed on seed, layer, step and place in the batch, so the backward pass finds the same mask."""
        key = int(random_bits(self.method.seed, layer, np.zeros(1))[0])
        self.backend.dropout(values, self.method.dropout, key, start * values.shape[1], self.number, out)
