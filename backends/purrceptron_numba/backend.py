"""The contract's kernels as stages. Calls queue them, and they run when a result is wanted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from purrceptron.contract import (
    Activation,
    Affine,
    Backend,
    Buffer,
    HostArray,
    Layer,
    Layout,
    Loss,
    Parameters,
    Precision,
    Replay,
    Targets,
)
from purrceptron_numba.kernels import batches, elementwise
from purrceptron_numba.kernels.epilogue import Sink, add_layers, make_epilogue
from purrceptron_numba.kernels.float_gradient import float_gradient
from purrceptron_numba.kernels.float_product import Factor, float_product
from purrceptron_numba.kernels.grid import FEW, PREDICTION_BYTES, Axis, chunk_rows
from purrceptron_numba.kernels.limb_gradient import limb_gradient
from purrceptron_numba.kernels.limb_product import limb_product
from purrceptron_numba.kernels.losses import loss_stages, penalty_stages
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.short_product import short_product
from purrceptron_numba.kernels.sparse import sparse_gradient
from purrceptron_numba.kernels.thin import bias_gradient, dot_products, outer_products, weighted_sums
from purrceptron_numba.kernels.updates import Rule, make_updates
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Stage, Strided, Tasks
from purrceptron_numba.runtime.threads import thread_count
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.vector import LANES

FUSED = (Activation.IDENTITY, Activation.RELU)

Product: TypeAlias = Callable[..., list[Stage]]


class Gradient(NamedTuple):
    """The operands of a call of `weight_gradient`."""

    layer: Layer
    inputs: Buffer
    delta: Buffer
    accumulate: bool


class NumbaBackend(Backend):
    name = "numba"

    def __init__(self, precision: Precision = "float32") -> None:
        super().__init__(precision)
        self.threads, self.target = thread_count(), self.choose_target()
        self._resources = Resources(self.target, self.threads)
        exact = Multiply.FLOAT64 if precision == "float64" else Multiply.FLOAT32
        rounded = precision == "mixed" and self.target.bfloat_products
        kind = Multiply.BFLOAT16 if rounded else exact
        self._float_product = partial(float_product, self._resources, kind)
        self._float_gradient = partial(float_gradient, self._resources, kind)
        self._integer_product: Product | None = None
        self._pixel_gradient: Product = partial(sparse_gradient, self._resources, exact)
        if self.target.byte_products and precision != "float64":
            limbs = (0, 1) if precision == "mixed" else (0, 1, 2)
            self._integer_product = partial(limb_product, self._resources, limbs)
            self._pixel_gradient = partial(limb_gradient, self._resources, limbs)
        elif self.target.short_products and precision == "mixed":
            self._integer_product = partial(short_product, self._resources)
        self._queue: list[Stage] = []
        self._put_off: dict[Layer, Gradient] | None = None

    def choose_target(self) -> Target:
        return Target.detect()

    def describe(self) -> str:
        return f"CPU, {self.target.name}, {self.threads} thread{'s' * (self.threads > 1)}"

    def chunk_rows(self, layout: Layout, pixels: bool) -> int:
        return chunk_rows(layout, layout.row_bytes(pixels, self.dtype.itemsize))

    def prediction_rows(self, layout: Layout, pixels: bool) -> int:
        """Queuing a chunk takes Python about half a millisecond, so they are large."""
        rows = PREDICTION_BYTES // layout.row_bytes(pixels, self.dtype.itemsize)
        return max(rows, self.chunk_rows(layout, pixels))

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return aligned_zeros(shape, dtype)

    def write(self, buffer: Buffer, values: HostArray) -> None:
        self._run_queue()
        buffer[...] = values

    def read(self, buffer: Buffer) -> HostArray:
        self._run_queue()
        return np.array(buffer)

    def hold(self, samples: HostArray) -> HostArray:
        return samples

    def capture(self, calls: Callable[[], None]) -> Replay:
        self._run_queue()
        calls()
        if not self._queue:
            return lambda times: None
        program, self._queue = Program(self._queue, self.threads), []

        def replay(times: int) -> None:
            self._run_queue()
            program.run(times)

        return replay

    @contextmanager
    def consuming_gradient(self) -> Iterator[None]:
        self._put_off = {}
        try:
            yield
        finally:
            self._put_off = None

    def layer_forward(self, layer: Layer, inputs: Buffer, activation: Activation, out: Buffer) -> None:
        epilogue = make_epilogue(self.dtype, layer.scale, layer.bias, relu=activation == Activation.RELU)
        offset, in_integers = self._offset(layer.offset), self._integer_product if layer.pixels else None
        thin = len(layer.weights) <= FEW and not in_integers and inputs.shape[1] >= 4 * LANES
        few = 1 if in_integers and layer.frozen else FEW  # its limbs are ready
        if thin or len(out) <= few:
            self._queue += dot_products(self._resources, inputs, offset, layer.weights, epilogue, out)
        elif in_integers:
            self._queue += in_integers(inputs, offset, layer, epilogue, out)
        else:
            self._queue += self._float_product(inputs, offset, Factor(layer.weights, True), epilogue, out)
        if activation not in FUSED:
            self._queue.append(elementwise.activate(*self._spans(out, 2), activation, out.reshape(-1)))

    def layer_backward(
        self, layer: Layer, delta: Buffer, inputs: Buffer, activation: Activation, out: Buffer
    ) -> None:
        epilogue = make_epilogue(self.dtype, gate=inputs if activation == Activation.RELU else None)
        if len(layer.weights) <= FEW:
            self._queue.append(outer_products(self._resources, delta, layer.weights, epilogue, out))
        else:
            factor = Factor(layer.weights, transposed=False)
            self._queue += self._float_product(delta, self._offset(None), factor, epilogue, out)
        if activation not in FUSED:
            flat = (inputs.reshape(-1), out.reshape(-1))
            self._queue.append(elementwise.chain(*self._spans(out, 0.3), activation, *flat))

    def weight_gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Affine
    ) -> None:
        gradient, parts = Gradient(layer, inputs, delta, accumulate), _matrices(out)
        if self._put_off is None:
            self._together(self._gradient(gradient, [make_epilogue(self.dtype) for _ in parts], parts))
        else:
            self._put_off[layer] = gradient

    def coefficient_gradient(self, delta: Buffer, out: Affine) -> None:
        self._queue.append(
            elementwise.transposed(*self._resources.spans(len(delta), delta.size), delta, out.weights)
        )
        if out.bias is not None:
            sink = make_epilogue(self.dtype)
            self._queue += bias_gradient(self._resources, delta, sink, out.bias[np.newaxis])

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
        self._queue += loss_stages(kind, logits, targets, scale, step, losses, delta)

    def penalty(self, parameters: Parameters, schedule: Buffer, step: Buffer, losses: Buffer) -> None:
        self._queue += penalty_stages(
            parameters.values[: parameters.layout.weight_count], schedule, step, losses
        )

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
        rule = Rule((float(momentum), 0.0), nesterov, schedule, step)
        self._update(rule, parameters, gradient, [] if velocity is None else [velocity])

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
        rule = Rule((float(betas[0]), float(betas[1])), False, schedule, step)
        self._update(rule, parameters, gradient, [mean, square])

    def gather(self, held: HostArray, picks: Buffer, step: Buffer, out: Buffer) -> None:
        samples, windows = (each.reshape(*each.shape[:2], -1) for each in (held, out))
        shape, grain = (len(out), out[0].size), (1, windows.shape[2])
        plan = self._resources.plan(shape, grain, out.nbytes / 4, largest=shape)
        self._queue.append(batches.gather(*plan, samples, held.shape[3], Strided(picks), step, windows))

    def dropout(self, values: Buffer, rate: float, key: int, first: int, step: Buffer, out: Buffer) -> None:
        arguments = (values.reshape(-1), float(rate), key, first, step, out.reshape(-1))
        self._queue.append(elementwise.dropout(*self._spans(out, 0.5), *arguments))

    def advance(self, step: Buffer) -> None:
        self._queue.append(elementwise.advance(Tasks(1), step))

    def _gradient(self, gradient: Gradient, sinks: list[Sink], out: list[Buffer]) -> list[list[Stage]]:
        """Return a job for the weights' gradient, and one for that of any biases."""
        layer, inputs, delta, accumulate = gradient
        weights, *biases = (sink._replace(accumulate=accumulate) for sink in sinks)
        weights = weights._replace(scale=float(layer.scale))
        if len(layer.weights) <= FEW and not layer.pixels and layer.offset is None:
            job = weighted_sums(self._resources, inputs, delta, weights, out[0])
        else:
            product = self._pixel_gradient if layer.pixels else self._float_gradient
            job = product(inputs, self._offset(layer.offset), delta, weights, out[0])
        return [job, *(bias_gradient(self._resources, delta, bias, out[1]) for bias in biases)]

    def _update(self, rule: Rule, parameters: Parameters, gradient: Buffer, moments: list[Buffer]) -> None:
        """Update each layer from the sums of a gradient that was put off, or else from the stored one."""
        flat, jobs = [gradient, parameters.values, *moments], []
        for layer, *parts in zip(parameters.layers, *map(parameters.layout.split, flat), strict=True):
            stored, *state = map(_matrices, parts)
            updates = make_updates(rule, state)
            if self._put_off and layer in self._put_off:
                jobs += self._gradient(self._put_off.pop(layer), updates, stored)
            else:
                pairs = zip(updates, stored, strict=True)
                jobs += [[add_layers(self._resources, part[np.newaxis], each, part)] for each, part in pairs]
        self._together(jobs)

    def _offset(self, offset: Buffer | None) -> Buffer:
        return np.empty(0, self.dtype) if offset is None else offset

    def _spans(self, values: Buffer, cycles_each: float) -> tuple[Tasks, Axis]:
        return self._resources.spans(values.size, cycles_each * values.size)

    def _together(self, jobs: list[list[Stage]]) -> None:
        """Queue jobs that do not depend on one another: their first stages as one phase, and so on."""
        for phase in zip_longest(*jobs):
            for place, stage in enumerate(filter(None, phase)):
                stage.waits = place == 0
                self._queue.append(stage)

    def _run_queue(self) -> None:
        if self._queue:
            stages, self._queue = self._queue, []
            Program(stages, self.threads).run(1)


def _matrices(layer: Affine) -> list[Buffer]:
    """The weights, and any biases as one row."""
    return [np.atleast_2d(part) for part in layer if part is not None]
