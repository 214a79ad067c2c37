"""Cases for losses, optimiser steps, batch assembly and dropout."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from purrceptron.conformance.check import Case, Output, Rig, Trial
from purrceptron.contract import Activation, Backend, Buffer, Encoding, Layout, Loss, Parameters, Targets

STEP = 7  # past the end of every step table here, so that it must wrap round
SCHEDULE = np.array([[0.5, 0.25, 0.9, 0.1], [0.3, 0.125, 1.0, 1e-8], [0.2, 0.0, 0.8, 1e-3]])

Rule: TypeAlias = Literal["sgd", "momentum", "nesterov", "adam"]


@dataclass(frozen=True)
class Losses(Case):
    kind: Loss
    rows: int
    outputs: int
    spread: float = 2.0
    broken: bool = False
    ceiling: float = np.inf

    def prepare(self, rig: Rig) -> Trial:
        values = rig.normal(self.rows, self.outputs, spread=self.spread)
        if self.broken:
            values[0, 0] = np.nan
        # Sixteenths are exact in every precision, so each row sums to exactly one.
        wanted = rig.random.multinomial(16, np.full(self.outputs, 1 / self.outputs), size=5) / 16
        if self.kind != Loss.SOFTMAX:
            wanted[::2] = 0
        labels = rig.buffer(rig.random.integers(0, 5, (3, self.rows + 2), np.int32))[:, 1:-1]
        targets = Targets(labels, rig.buffer(wanted), rig.buffer(np.abs(rig.normal(5))), self.ceiling)
        logits, delta, step = rig.buffer(values), rig.unwritten(*values.shape), rig.step(STEP)
        losses = rig.buffer(np.full(4, 0.125), np.float64)
        return Trial(
            lambda: rig.backend.loss(self.kind, logits, targets, 1 / self.rows, step, losses, delta),
            [Output(losses), Output(delta)],
        )


@dataclass(frozen=True)
class Update(Case):
    """Two optimiser steps, and then each product that reads the weights, which shows them to be packed."""

    rule: Rule
    widths: tuple[int, int, int]
    bias: bool = True
    pixels: bool = False

    def prepare(self, rig: Rig) -> Trial:
        backend, layout = rig.backend, Layout(self.widths, self.bias)
        stored = rig.random.integers(0, 256, (9, self.widths[0]), np.uint8)
        encoding = Encoding(self.pixels, 1 / 255, np.full(self.widths[0], 120.0))
        parameters = backend.parameters(layout, rig.normal(layout.size), encoding)
        gradient, first = rig.buffer(rig.normal(layout.size)), rig.buffer(rig.normal(layout.size))
        second = rig.buffer(rig.normal(layout.size) ** 2)
        schedule, losses = rig.buffer(SCHEDULE, np.float64), rig.buffer(np.ones(2), np.float64)
        step = rig.step(STEP + 1)
        inputs = rig.buffer(stored if self.pixels else stored.astype(np.float32))
        middle, delta = rig.buffer(rig.normal(9, self.widths[1])), rig.buffer(rig.normal(9, self.widths[2]))
        hidden, back, logits = (rig.unwritten(9, self.widths[layer]) for layer in (1, 1, 2))

        def run() -> None:
            for _ in range(2):
                backend.penalty(parameters, schedule, step, losses)
                _take_step(backend, self.rule, parameters, gradient, (first, second), schedule, step)
                backend.advance(step)
            backend.layer_forward(parameters.layers[0], inputs, Activation.IDENTITY, hidden)
            backend.layer_forward(parameters.layers[1], middle, Activation.IDENTITY, logits)
            backend.layer_backward(parameters.layers[1], delta, middle, Activation.IDENTITY, back)

        written = (parameters.values, first, second, losses, step, hidden, logits, back)
        return Trial(run, [Output(buffer) for buffer in written])


@dataclass(frozen=True)
class Descent(Case):
    """Two layers' gradients and the step that consumes them, which a backend may fuse."""

    rule: Rule
    rows: int
    widths: tuple[int, int, int]
    bias: bool = True
    pixels: bool = False
    accumulate: bool = False

    def prepare(self, rig: Rig) -> Trial:
        backend, layout = rig.backend, Layout(self.widths, self.bias)
        stored = rig.random.integers(0, 256, (self.rows, self.widths[0]), np.uint8)
        encoding = Encoding(self.pixels, 1 / 255, np.full(self.widths[0], 120.0))
        parameters = backend.parameters(layout, rig.normal(layout.size, spread=0.25), encoding)
        gradient = rig.buffer(rig.normal(layout.size)) if self.accumulate else rig.unwritten(layout.size)
        # Adam's squares stay clear of zero, where it would magnify the gradient's rounding.
        moments = rig.buffer(rig.normal(layout.size)), rig.buffer(1 + rig.normal(layout.size) ** 2)
        schedule, step = rig.buffer(SCHEDULE, np.float64), rig.step(STEP - 1)
        inputs = [stored if self.pixels else stored.astype(np.float32), rig.normal(self.rows, self.widths[1])]
        deltas = [rig.normal(self.rows, units, spread=self.rows**-0.5) for units in self.widths[1:]]
        operands = [*map(rig.buffer, inputs)], [*map(rig.buffer, deltas)], layout.split(gradient)

        def run() -> None:
            with backend.consuming_gradient():
                for layer, x, delta, out in zip(parameters.layers, *operands, strict=True):
                    backend.weight_gradient(layer, x, delta, self.accumulate, out)
                _take_step(backend, self.rule, parameters, gradient, moments, schedule, step)

        return Trial(run, [Output(buffer) for buffer in (parameters.values, *moments)])


def _take_step(
    backend: Backend,
    rule: Rule,
    parameters: Parameters,
    gradient: Buffer,
    moments: tuple[Buffer, Buffer],
    schedule: Buffer,
    step: Buffer,
) -> None:
    if rule == "adam":
        backend.adam_step(parameters, gradient, *moments, (0.8, 0.95), schedule, step)
    else:
        velocity = None if rule == "sgd" else moments[0]
        backend.sgd_step(parameters, gradient, velocity, 0.7, rule == "nesterov", schedule, step)


@dataclass(frozen=True)
class Gather(Case):
    rows: int
    image: tuple[int, int, int]
    window: tuple[int, int] | None = None
    shift: int = 0
    mirror: bool = False
    pixels: bool = True

    def prepare(self, rig: Rig) -> Trial:
        dtype = np.uint8 if self.pixels else rig.backend.dtype
        held = rig.backend.hold(rig.random.integers(0, 256, (11, *self.image), np.uint8).astype(dtype))
        height, width = self.window or self.image[:2]
        lowest = (0, -self.shift, -self.shift, 0)
        highest = (10, self.image[0] - height + self.shift, self.image[1] - width + self.shift, self.mirror)
        table = rig.random.integers(lowest, highest, (3, self.rows + 2, 4), np.int32, endpoint=True)
        picks, step = rig.buffer(table)[:, 1:-1], rig.step(STEP)
        out = rig.buffer(np.zeros((self.rows, height, width, self.image[2]), dtype))
        return Trial(lambda: rig.backend.gather(held, picks, step, out), [Output(out, np.zeros(1))])


@dataclass(frozen=True)
class Dropout(Case):
    rows: int
    width: int
    rate: float
    first: int = 0
    in_place: bool = False

    def prepare(self, rig: Rig) -> Trial:
        values, step = rig.buffer(rig.normal(self.rows, self.width)), rig.step(STEP)
        out = values if self.in_place else rig.unwritten(self.rows, self.width)
        return Trial(
            lambda: rig.backend.dropout(values, self.rate, 0xDEADBEEF, self.first, step, out), [Output(out)]
        )
