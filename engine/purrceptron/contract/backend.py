"""The base class of every backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from purrceptron.contract.operands import (
    Activation,
    Affine,
    Buffer,
    Encoding,
    HostArray,
    Layer,
    Layout,
    Loss,
    Parameters,
    Precision,
    Targets,
)
from purrceptron.errors import BackendError

Replay: TypeAlias = Callable[[int], None]
"""Runs captured kernel calls the given number of times."""


class BackendAbsentError(BackendError):
    """The backend's library or hardware is not there at all, so `auto` passes it over in silence."""


class Backend(ABC):
    """Memory and kernels. A backend knows nothing of networks, epochs or files.

    The constructor raises `BackendError`, saying what to install or change, where the backend cannot run.
    An instance serves one thread at a time. Kernels write in place, take any shape, and may return before
    their work is done: `read` waits for it. Float buffers have `dtype` unless a kernel says otherwise.

    Whatever changes from step to step stands in a *step table*, a buffer of which a kernel uses row
    `step[0] % len(table)`, written `table[step]` below. `step` is an int64 buffer of one element.
    So a captured step needs no new arguments, and no round trip to the host.
    """

    name: ClassVar[str]

    def __init__(self, precision: Precision = "float32") -> None:
        self.precision = precision
        self.dtype: np.dtype[Any] = np.dtype(np.float64 if precision == "float64" else np.float32)

    @abstractmethod
    def describe(self) -> str:
        """Name the device and the instructions in use, in a line."""

    @abstractmethod
    def chunk_rows(self, layout: Layout, pixels: bool) -> int:
        """Return how many rows should go through these layers at a time. It must not depend on threads."""

    def prediction_rows(self, layout: Layout, pixels: bool) -> int:
        """The same where no backward pass follows, and the calls may not be captured."""
        return self.chunk_rows(layout, pixels)

    # Memory

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer: ...

    @abstractmethod
    def write(self, buffer: Buffer, values: HostArray) -> None:
        """Copy `values` in, cast to the buffer's type. The caller may change `values` on return."""

    @abstractmethod
    def read(self, buffer: Buffer) -> HostArray:
        """Return a copy on the host."""

    def upload(self, values: HostArray, dtype: DTypeLike) -> Buffer:
        buffer = self.zeros(values.shape, dtype)
        self.write(buffer, values)
        return buffer

    def hold(self, samples: HostArray) -> Any:
        """Return a handle on a data set, (samples, height, width, channels) of uint8 or `dtype`.

        Only `rows` and `gather` read it, so it may stay where it is. Nobody writes to it.
        """
        return self.upload(samples, samples.dtype)

    def rows(self, held: Any, start: int, stop: int) -> Buffer:
        """Return these samples as a (rows, features) buffer that is valid until the next call of `rows`."""
        return held[start:stop].reshape(stop - start, -1)

    def parameters(self, layout: Layout, values: HostArray, encoding: Encoding) -> Parameters:
        """Put a stack of layers on the device. `encoding` is that of the first layer's inputs."""
        flat = self.zeros((layout.size,), self.dtype)
        first, *rest = layout.split(flat)
        offset = None if encoding.offset is None else self.upload(encoding.offset, self.dtype)
        layers = [Layer(*first, encoding.pixels, encoding.scale, offset), *(Layer(*each) for each in rest)]
        parameters = Parameters(layout, flat, layers)
        self.load(parameters, values)
        return parameters

    def load(self, parameters: Parameters, values: HostArray) -> None:
        self.write(parameters.values, values)
        self.pack(parameters)

    def pack(self, parameters: Parameters) -> None:  # noqa: B027
        """Bring every `Layer.packed` up to date, allocating it on the first call."""

    def capture(self, calls: Callable[[], None]) -> Replay:
        """Record the calls of kernels and `rows` that `calls` makes, without running them."""

        def replay(times: int) -> None:
            for _ in range(times):
                calls()

        return replay

    def consuming_gradient(self) -> AbstractContextManager[None]:
        """A block in which the gradient serves only the optimiser step at its end, and need not be stored.

        The caller promises at most one `weight_gradient` a layer, whose operands stay as they are until that
        step. So a backend may put the call off, and update the weights straight from its sums.
        """
        return nullcontext()

    # Kernels

    @abstractmethod
    def layer_forward(self, layer: Layer, inputs: Buffer, activation: Activation, out: Buffer) -> None:
        """out = activation(X·Wᵀ + b), where X is `inputs` as the layer's encoding reads them.

        inputs (rows, inputs), out (rows, outputs). ReLU passes NaN on.
        """

    @abstractmethod
    def layer_backward(
        self, layer: Layer, delta: Buffer, inputs: Buffer, activation: Activation, out: Buffer
    ) -> None:
        """out = (delta·W) ⊙ activation′, where `inputs` is what that activation put out.

        delta (rows, outputs), inputs and out (rows, inputs). Never called for the first layer of a stack.
        """

    @abstractmethod
    def weight_gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Affine
    ) -> None:
        """out.weights = deltaᵀ·X and out.bias = Σ delta over rows; with `accumulate`, += instead."""

    @abstractmethod
    def coefficient_gradient(self, delta: Buffer, out: Affine) -> None:
        """The Gram form's weight gradient, where X is the identity matrix.

        out.weights[:, :rows] = deltaᵀ, with further columns left alone, and out.bias = Σ delta over rows.
        """

    @abstractmethod
    def loss(
        self,
        kind: Loss,
        logits: Buffer,
        targets: Targets,
        scale: float,
        step: Buffer,
        losses: Buffer,
        delta: Buffer,
    ) -> None:
        """losses[step] += scale·Σ weight·loss, and delta = its gradient with respect to the logits.

        logits and delta (rows, outputs); losses is a float64 step table, (steps,).
        """

    @abstractmethod
    def penalty(self, parameters: Parameters, schedule: Buffer, step: Buffer, losses: Buffer) -> None:
        """losses[step] += ½·l2·Σ W², with l2 from `schedule[step]`."""

    @abstractmethod
    def sgd_step(
        self,
        parameters: Parameters,
        gradient: Buffer,
        velocity: Buffer | None,
        momentum: float,
        nesterov: bool,
        schedule: Buffer,
        step: Buffer,
    ) -> None:
        """Update the parameters and pack them. Without `velocity` there is no momentum.

        `schedule` is a float64 step table of (rate, l2, shrink, epsilon). Biases take l2 = 0 and shrink = 1.

            g = gradient + l2·w
            velocity = momentum·velocity − rate·g
            w = shrink·w + (momentum·velocity − rate·g if nesterov else velocity)
        """

    @abstractmethod
    def adam_step(
        self,
        parameters: Parameters,
        gradient: Buffer,
        mean: Buffer,
        square: Buffer,
        betas: tuple[float, float],
        schedule: Buffer,
        step: Buffer,
    ) -> None:
        """As `sgd_step`. The engine has folded the bias corrections into rate and epsilon.

        g = gradient + l2·w
        mean = β₁·mean + (1 − β₁)·g
        square = β₂·square + (1 − β₂)·g²
        w = shrink·w − rate·mean / (√square + epsilon)
        """

    @abstractmethod
    def gather(self, held: Any, picks: Buffer, step: Buffer, out: Buffer) -> None:
        """Assemble a batch, out (rows, window height, window width, channels), in the samples' own type.

        `picks` is an int32 step table, (steps, rows, 4), of (sample, top, left, mirrored). Each row is the
        window at that corner of that sample, flipped left to right afterwards if mirrored.
        Where a window reaches past the image, the image's edge repeats.
        """

    @abstractmethod
    def dropout(self, values: Buffer, rate: float, key: int, first: int, step: Buffer, out: Buffer) -> None:
        """out = values / (1 − rate) where kept, else 0. `out` may be `values`.

        Element i of the flattened values is kept where random_bits(key, step[0], first + i) ≥ ⌊rate·2³²⌋.
        """

    @abstractmethod
    def advance(self, step: Buffer) -> None:
        """step[0] += 1."""
