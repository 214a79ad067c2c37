"""The training loop."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from purrceptron.contract import Backend, HostArray
from purrceptron.core.stack import Stack
from purrceptron.core.step import TABLE_STEPS, Method, Problem, Step

SPAN_SECONDS = 0.1  # how long the host would like to wait before it shows progress or notices Ctrl-C


class Plan(Protocol):
    """What the loop leaves to its caller."""

    def picks(self, epoch: int) -> HostArray:
        """Return `make_picks` of all samples, in this epoch's order. Asked only if batches are gathered."""

    def schedule(self, steps: HostArray) -> HostArray:
        """Return the optimiser's schedule for these steps, which count from 0."""


@dataclass(frozen=True, eq=False)
class TrainerState:
    """All that a run needs to go on with the same bits."""

    values: HostArray
    moments: HostArray  # (the optimiser's moments, values)
    epoch_losses: HostArray
    batch_losses: HostArray  # those of an epoch that is under way


class Trainer:
    def __init__(
        self, backend: Backend, stack: Stack, problem: Problem, method: Method, step_type: type[Step] = Step
    ) -> None:
        self.backend, self.problem = backend, problem
        self.step = step_type(backend, stack, problem, method)
        self.epoch_losses: list[float] = []
        self._batch_losses: list[float] = []
        self._batch_rows = np.diff([*range(0, len(problem.labels), method.batch_size), len(problem.labels)])
        self._replays = {rows: self.step.capture(rows) for rows in set(self._batch_rows.tolist())}
        self._arranged_epoch: int | None = None
        self._span = 1
        if not method.picked:
            backend.write(self.step.labels, problem.labels[np.newaxis])

    @property
    def steps_done(self) -> int:
        return len(self.epoch_losses) * self.step.batches + len(self._batch_losses)

    def run(self, plan: Plan, epochs: float) -> Iterator[HostArray]:
        """Train until this many epochs are done. Yield the latest steps' losses about ten times a second.

        The caller may stop, or take `state`, at any yield. Where the yields fall changes no result.
        """
        while (remaining := round(epochs * self.step.batches) - self.steps_done) > 0:
            count = min(self._span, remaining)
            if self.step.method.picked:
                self._arrange(plan, len(self.epoch_losses))
                count = min(count, self.step.batches - len(self._batch_losses))

            started = time.perf_counter()
            losses = self._take_steps(plan, self.steps_done + np.arange(count))
            pace = (time.perf_counter() - started) / count
            self._span = int(np.clip(SPAN_SECONDS / max(pace, 1e-9), 1, TABLE_STEPS))

            self._record(losses)
            yield losses

    def values(self) -> HostArray:
        return self.backend.read(self.step.parameters.values)

    def state(self) -> TrainerState:
        moments = np.array([self.backend.read(moment) for moment in self.step.moments])
        return TrainerState(self.values(), moments, np.array(self.epoch_losses), np.array(self._batch_losses))

    def restore(self, state: TrainerState) -> None:
        self.backend.load(self.step.parameters, state.values)
        for moment, values in zip(self.step.moments, state.moments, strict=True):
            self.backend.write(moment, values)
        self.epoch_losses, self._batch_losses = state.epoch_losses.tolist(), state.batch_losses.tolist()
        self.backend.write(self.step.number, np.array([self.steps_done]))
        self._arranged_epoch = None

    def _arrange(self, plan: Plan, epoch: int) -> None:
        if epoch != self._arranged_epoch:
            picks = np.resize(
                plan.picks(epoch), self.step.picks.shape
            )  # a short last batch skips the padding
            self.backend.write(self.step.picks, picks)
            self.backend.write(self.step.labels, self.problem.labels[picks[..., 0]])
            self._arranged_epoch = epoch

    def _take_steps(self, plan: Plan, steps: HostArray) -> HostArray:
        slots = steps % TABLE_STEPS
        schedule = np.zeros(self.step.schedule.shape)
        schedule[slots] = plan.schedule(steps)
        self.backend.write(self.step.schedule, schedule)
        if self.step.method.penalty:
            self.backend.write(self.step.penalty_schedule, self.step.method.penalty * schedule)
        self.backend.write(self.step.losses, np.zeros(TABLE_STEPS))
        rows = self._batch_rows[steps % self.step.batches]
        for size in sorted(self._replays, reverse=True):  # a short batch can only be the last
            if times := int(np.count_nonzero(rows == size)):
                self._replays[size](times)
        return self.backend.read(self.step.losses).take(slots)

    def _record(self, losses: HostArray) -> None:
        if self.step.batches == 1:
            self.epoch_losses += losses.tolist()
            return
        self._batch_losses += losses.tolist()
        if len(self._batch_losses) == self.step.batches:
            total = np.sum(self._batch_rows * self._batch_losses)
            self.epoch_losses.append(float(total) / len(self.problem.labels))
            self._batch_losses = []
