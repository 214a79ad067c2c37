"""Cases for losses, optimiser steps, batch assembly and dropout."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from purrceptron.conformance.check import Case, Output, Rig, Trial
from purrceptron.contract import Activation, Encoding, Layout, Loss, Targets

STEP = 7  # past the end of every step table here, so that it must wrap round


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

    rule: Literal["sgd", "momentum", "nesterov", "adam"]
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
        table = np.array([[0.5, 0.25, 0.9, 0.1], [0.3, 0.125, 1.0, 1e-8], [0.2, 0.0, 0.8, 1e-3]])
        schedule, losses = rig.buffer(table, np.float64), rig.buffer(np.ones(2), np.float64)
        step = rig.step(STEP + 1)
        inputs = rig.buffer(stored if self.pixels else stored.astype(np.float32))
        middle, delta = rig.buffer(rig.normal(9, self.widths[1])), rig.buffer(rig.normal(9, self.widths[2]))
        hidden, back, logits = (rig.unwritten(9, self.widths[layer]) for layer in (1, 1, 2))

        def run() -> None:
            for _ in range(2):
                backend.penalty(parameters, schedule, step, losses)
                if self.rule == "adam":
                    backend.adam_step(parameters, gradient, first, second, (0.8, 0.95), schedule, step)
                else:
                    velocity = None if self.rule == "sgd" else first
                    nesterov = self.rule == "nesterov"
                    backend.sgd_step(parameters, gradient, velocity, 0.7, nesterov, schedule, step)
                backend.advance(step)
            backend.layer_forward(parameters.layers[0], inputs, Activation.IDENTITY, hidden)
            backend.layer_forward(parameters.layers[1], middle, Activation.IDENTITY, logits)
            backend.layer_backward(parameters.layers[1], delta, middle, Activation.IDENTITY, back)

        written = (parameters.values, first, second, losses, step, hidden, logits, back)
        return Trial(run, [Output(buffer) for buffer in written])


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
