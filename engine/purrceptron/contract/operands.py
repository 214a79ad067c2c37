"""The things that kernels take."""

import math
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from numpy.typing import NDArray

Precision: TypeAlias = Literal["float64", "float32", "mixed"]
HostArray: TypeAlias = NDArray[Any]

Buffer: TypeAlias = Any
"""An array in the backend's memory, with NumPy's `shape`, `dtype`, `len`, `reshape` and slices as views.

Buffers are C-contiguous, but for the tables that `gather` and `loss` index, which may be slices of columns.
"""


class Activation(IntEnum):
    IDENTITY = 0
    RELU = 1
    LOGISTIC = 2
    TANH = 3


class Loss(IntEnum):
    """A loss of logits z and targets t. Each has the gradient `link(z) − t`."""

    SIGMOID = 0  # −t·log p − (1 − t)·log(1 − p), with p = 1 / (1 + e⁻ᶻ)
    SOFTMAX = 1  # −t·log p, with p = eᶻ / Σ eᶻ. A row of targets sums to one
    SQUARED = 2  # ½·(z − t)²
    POISSON = 3  # eᶻ − t·z


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a layer reads stored inputs: as `(stored − offset)·scale`, from uint8 if `pixels`."""

    pixels: bool = False
    scale: float = 1.0
    offset: HostArray | None = None  # (inputs,)


class Affine(NamedTuple):
    """One layer's part of a flat buffer."""

    weights: Buffer  # (outputs, inputs)
    bias: Buffer | None  # (outputs,)


@dataclass(frozen=True)
class Layout:
    """A flat buffer holds every layer's weights, then every layer's biases, so decay covers one range."""

    widths: tuple[int, ...]  # the inputs, then each layer's outputs
    bias: bool

    @property
    def weight_count(self) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths))

    @property
    def size(self) -> int:
        return self.weight_count + self.bias * sum(self.widths[1:])

    def row_bytes(self, pixels: bool, itemsize: int) -> int:
        """What one sample takes in training: its inputs, and every layer's outputs and deltas."""
        return self.widths[0] * (1 if pixels else itemsize) + 2 * itemsize * sum(self.widths[1:])

    def split(self, flat: Buffer) -> list[Affine]:
        """Return each layer's views into `flat`, which may be a host array too."""
        layers, weights_at, bias_at = [], 0, self.weight_count
        for inputs, outputs in pairwise(self.widths):
            weights = flat[weights_at : weights_at + outputs * inputs].reshape(outputs, inputs)
            layers.append(Affine(weights, flat[bias_at : bias_at + outputs] if self.bias else None))
            weights_at += outputs * inputs
            bias_at += outputs
        return layers


@dataclass(eq=False)
class Layer:
    """A layer as the kernels see it: its part of the parameters, and its `Encoding` on the device."""

    weights: Buffer
    bias: Buffer | None
    pixels: bool = False
    scale: float = 1.0
    offset: Buffer | None = None
    packed: Any = None  # the backend's own form of the weights, kept current by `Backend.pack`
    frozen: bool = False  # see `Parameters.freeze`


@dataclass(frozen=True, eq=False)
class Parameters:
    """A stack of layers on the device. Only `Backend.load` and the optimiser steps may write `values`."""

    layout: Layout
    values: Buffer
    layers: list[Layer]

    def freeze(self) -> Self:
        """Promise that nothing will write `values` again."""
        for layer in self.layers:
            layer.frozen = True
        return self


class Targets(NamedTuple):
    """What a batch should put out: row i wants `values[labels[step][i]]`, with that row's weight.

    `values` has a row for each class or, where every sample has a target of its own, for each sample.
    """

    labels: Buffer  # step table, (steps, rows) int32
    values: Buffer  # (labels, outputs)
    weights: Buffer  # (labels,)
    ceiling: float = math.inf  # the most that one −log p counts in the loss. The gradient knows no such limit
