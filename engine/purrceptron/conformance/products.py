"""Cases for the kernels that multiply matrices."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from purrceptron.conformance.check import Case, Output, Rig, Trial
from purrceptron.contract import Activation, Affine, Encoding, HostArray, Layer, Layout


@dataclass(frozen=True)
class Product(Case):
    rows: int
    inputs: int
    outputs: int
    # "scan" is bright and low in contrast, "ink" is mostly black, and "white" gives the largest integer sums.
    # "ruled" is ink on black with white lines. "relu" has columns that are nearly all zero, and columns
    # that nearly never are. So has that factor.
    data: Literal["floats", "sparse", "relu", "pixels", "scan", "ink", "ruled", "white"] = "floats"
    # The weights or, in a gradient, the deltas. "dead" has all-zero units; "broken" has NaN and infinity.
    # "lone" has a few heavy-tailed units among dead ones. "balanced" sums to zero, so brightness cancels.
    factor: Literal[
        "normal", "sparse", "relu", "dead", "heavy", "equal", "tiny", "broken", "lone", "balanced"
    ] = "normal"
    centred: bool = False
    bias: bool = True

    def draw_inputs(self, rig: Rig) -> tuple[HostArray, Encoding, HostArray]:
        """Return the stored inputs, their encoding, and the size of the values that they stand for."""
        shape = (self.rows, self.inputs)
        if self.data in ("floats", "sparse", "relu"):
            stored = rig.normal(*shape).clip(min=0 if self.data == "sparse" else -np.inf)
            if self.data == "relu":
                stored[~_switched_on(rig, *shape)] = 0
            encoding = Encoding(offset=rig.normal(self.inputs) if self.centred else None)
        else:
            darkest = {"pixels": 0, "scan": 248, "ink": 0, "ruled": 0, "white": 255}[self.data]
            stored = rig.random.integers(darkest, 256, shape, np.uint8)
            if self.data == "ink":
                stored[rig.random.random(shape) < 0.85] = 0
            if self.data == "ruled":
                stored[rig.random.random(shape) < 0.995] = 0
                stored[:, ::64] = 255
            offset = rig.normal(self.inputs, spread=0.25) + np.float32(darkest + 255) / 2
            encoding = Encoding(pixels=True, scale=1 / 255, offset=offset if self.centred else None)
        centred = stored if encoding.offset is None else stored - encoding.offset
        return stored, encoding, np.abs(centred) * np.float32(encoding.scale)

    def draw_factor(self, rig: Rig, length: int) -> HostArray:
        """Return a row of `length` values for each output unit."""
        values = rig.normal(self.outputs, length, spread=length**-0.5)
        match self.factor:
            case "sparse":
                values[rig.random.random(values.shape) < 0.6] = 0
            case "relu":
                values[~_switched_on(rig, length, self.outputs).T] = 0
            case "dead":
                values[::2] = 0
            case "heavy":
                values *= np.exp(rig.normal(*values.shape, spread=3))
            case "lone":
                values *= (
                    np.abs(rig.normal(*values.shape)) * (np.arange(self.outputs) % 8 == 0)[:, np.newaxis]
                )
            case "balanced":
                values -= values.mean(axis=1, keepdims=True)
            case "equal":
                values[:] = 1 / length
            case "tiny":
                values *= np.float32(1e-30)
            case "broken":
                values[0, -1], values[-1, 0] = np.nan, np.inf
        return values

    def make_layer(self, rig: Rig, weights: HostArray, encoding: Encoding) -> tuple[Layer, HostArray]:
        bias = rig.normal(self.outputs, spread=0.01) if self.bias else np.zeros(0, np.float32)
        layout = Layout((self.inputs, self.outputs), self.bias)
        return rig.backend.parameters(layout, np.append(weights, bias), encoding).layers[0], bias


def _switched_on(rig: Rig, samples: int, units: int) -> HostArray:
    """Each unit has a bias of its own. The first and the last are never on."""
    biases = rig.normal(units, spread=3)
    biases[[0, -1]] = -np.inf
    return rig.normal(samples, units) + biases > 0


@dataclass(frozen=True)
class Forward(Product):
    activation: Activation = Activation.IDENTITY

    def prepare(self, rig: Rig) -> Trial:
        stored, encoding, sizes = self.draw_inputs(rig)
        weights = self.draw_factor(rig, self.inputs)
        layer, bias = self.make_layer(rig, weights, encoding)
        inputs, out = rig.buffer(stored), rig.unwritten(self.rows, self.outputs)
        with np.errstate(invalid="ignore"):
            magnitude = sizes @ np.abs(weights).T + (np.abs(bias) if self.bias else 0)
            span = np.outer(sizes.sum(axis=1), np.abs(weights).max(axis=1))
        magnitude += self.activation == Activation.LOGISTIC  # its value at zero is rounded too
        return Trial(
            lambda: rig.backend.layer_forward(layer, inputs, self.activation, out),
            [Output(out, magnitude, span)],
        )


@dataclass(frozen=True)
class Frozen(Forward):
    """A frozen layer's second product, in which a backend may use what it kept from the first."""

    def make_layer(self, rig: Rig, weights: HostArray, encoding: Encoding) -> tuple[Layer, HostArray]:
        layer, bias = super().make_layer(rig, weights, encoding)
        return replace(layer, frozen=True), bias

    def prepare(self, rig: Rig) -> Trial:
        once = super().prepare(rig)

        def twice() -> None:
            once.run()
            once.run()

        return once._replace(run=twice)


@dataclass(frozen=True)
class Backward(Product):
    activation: Activation = Activation.RELU

    def prepare(self, rig: Rig) -> Trial:
        weights = rig.normal(self.outputs, self.inputs)
        layout = Layout((1, self.inputs, self.outputs), bias=False)
        layer = rig.backend.parameters(layout, np.append(np.ones(self.inputs), weights), Encoding()).layers[1]
        deltas = self.draw_factor(rig, self.rows).T
        inputs = rig.buffer(rig.normal(self.rows, self.inputs, spread=0.5).clip(0, 1))
        delta, out = rig.buffer(deltas), rig.unwritten(self.rows, self.inputs)
        return Trial(
            lambda: rig.backend.layer_backward(layer, delta, inputs, self.activation, out),
            [Output(out, np.abs(deltas) @ np.abs(weights))],
        )


@dataclass(frozen=True)
class Gradient(Product):
    accumulate: bool = False

    def prepare(self, rig: Rig) -> Trial:
        stored, encoding, sizes = self.draw_inputs(rig)
        layer, _ = self.make_layer(rig, np.zeros((self.outputs, self.inputs), np.float32), encoding)
        deltas = self.draw_factor(rig, self.rows)
        inputs, delta = rig.buffer(stored), rig.buffer(deltas.T)
        layout = Layout((self.inputs, self.outputs), self.bias)
        earlier = rig.normal(layout.size, spread=0.01 * self.accumulate)
        (out,) = layout.split(rig.buffer(earlier) if self.accumulate else rig.unwritten(layout.size))
        (before,) = layout.split(np.abs(earlier))
        with np.errstate(invalid="ignore"):
            span = np.outer(np.abs(deltas).max(axis=1), sizes.sum(axis=0))
            outputs = [Output(out.weights, np.abs(deltas) @ sizes + before.weights, span)]
        if self.bias:
            outputs.append(Output(out.bias, np.abs(deltas).sum(axis=1) + before.bias))
        return Trial(lambda: rig.backend.weight_gradient(layer, inputs, delta, self.accumulate, out), outputs)


@dataclass(frozen=True)
class Coefficients(Case):
    rows: int
    outputs: int
    bias: bool = True

    def prepare(self, rig: Rig) -> Trial:
        delta = rig.buffer(rig.normal(self.rows, self.outputs))
        weights = rig.buffer(rig.normal(self.outputs, self.rows + self.outputs))
        out = Affine(weights, rig.unwritten(self.outputs) if self.bias else None)
        return Trial(
            lambda: rig.backend.coefficient_gradient(delta, out),
            [Output(part) for part in out if part is not None],
        )
