"""The contract's kernels as stages. Calls queue them, and they run when a result is wanted."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any, NamedTuple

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
from purrceptron_numba.kernels.epilogue import make_epilogue
from purrceptron_numba.kernels.floats import FloatProducts, Panels
from purrceptron_numba.kernels.grid import PREDICTION_BYTES, Axis, chunk_rows
from purrceptron_numba.kernels.limbs import LimbProducts
from purrceptron_numba.kernels.losses import loss_stages, penalty_stages
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.sparse import SparseProducts
from purrceptron_numba.kernels.splitting import Limbs
from purrceptron_numba.kernels.updates import adam, sgd, update_stages
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Stage, Strided, Tasks
from purrceptron_numba.runtime.threads import thread_count
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply

FUSED = (Activation.IDENTITY, Activation.RELU)


class Packed(NamedTuple):
    forward: Panels | Limbs
    backward: Panels | None


class NumbaBackend(Backend):
    name = "numba"

    def __init__(self, precision: Precision = "float32") -> None:
        super().__init__(precision)
        self.threads, self.target = thread_count(), self.choose_target()
        self._resources = Resources(self.target, self.threads)
        exact = Multiply.FLOAT64 if precision == "float64" else Multiply.FLOAT32
        rounded = precision == "mixed" and self.target.bfloat_products
        self._floats = FloatProducts(self._resources, Multiply.BFLOAT16 if rounded else exact)
        self._limbs = LimbProducts(self._resources, 2 if precision == "mixed" else 3)
        self._has_limbs = self.target.byte_products and precision != "float64"
        self._pixels = self._limbs if self._has_limbs else SparseProducts(self._resources, exact)
        self._queue: list[Stage] = []

    def choose_target(self) -> Target:
        return Target.detect()

    def describe(self) -> str:
        return f"CPU, {self.target.name}, {self.threads} thread{'s' * (self.threads > 1)}"

    def chunk_rows(self, layout: Layout, pixels: bool) -> int:
        return chunk_rows(layout, layout.row_bytes(pixels, self.dtype.itemsize))

    def prediction_rows(self, layout: Layout, pixels: bool) -> int:
        """Queuing a chunk takes Python about a third of a millisecond, so they are large."""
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

    def pack(self, parameters: Parameters) -> None:
        self._together(self._packing(parameters))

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

    def layer_forward(self, layer: Layer, inputs: Buffer, activation: Activation, out: Buffer) -> None:
        weights = layer.packed.forward
        epilogue = make_epilogue(self.dtype, layer.scale, layer.bias, relu=activation == Activation.RELU)
        if isinstance(weights, Limbs):
            self._queue += self._limbs.product(inputs, weights, epilogue, out)
        else:
            self._queue += self._floats.product(inputs, layer.offset, weights, epilogue, out)
        if activation not in FUSED:
            self._queue.append(elementwise.activate(*self._spans(out, 2), activation, out.reshape(-1)))

    def layer_backward(
        self, layer: Layer, delta: Buffer, inputs: Buffer, activation: Activation, out: Buffer
    ) -> None:
        epilogue = make_epilogue(self.dtype, gate=inputs if activation == Activation.RELU else None)
        self._queue += self._floats.product(delta, None, layer.packed.backward, epilogue, out)
        if activation not in FUSED:
            flat = (inputs.reshape(-1), out.reshape(-1))
            self._queue.append(elementwise.chain(*self._spans(out, 0.3), activation, *flat))

    def weight_gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Affine
    ) -> None:
        products = self._pixels if layer.pixels else self._floats
        weights = products.gradient(layer, inputs, delta, accumulate, out.weights)
        for phase in zip_longest(
            weights, elementwise.bias_gradient(self._resources, delta, accumulate, out.bias)
        ):
            self._together([stage for stage in phase if stage])

    def coefficient_gradient(self, delta: Buffer, out: Affine) -> None:
        self._queue.append(
            elementwise.transposed(*self._resources.spans(len(delta), delta.size), delta, out.weights)
        )
        self._queue += elementwise.bias_gradient(self._resources, delta, False, out.bias)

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
        moments, absent = ([], [np.empty((0, 0), self.dtype)]) if velocity is None else ([velocity], [])
        self._update(
            sgd, parameters, [gradient, *moments], schedule, step, *absent, float(momentum), nesterov
        )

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
        self._update(adam, parameters, [gradient, mean, square], schedule, step, tuple(map(float, betas)))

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

    def _packing(self, parameters: Parameters) -> list[Stage]:
        """A stage for each layer, whose first argument is its grid."""
        stages = []
        for layer in parameters.layers:
            outputs, inputs = layer.weights.shape
            if layer.pixels and self._has_limbs:
                layer.packed = layer.packed or Packed(self._limbs.allocate(inputs, outputs), None)
                stages.append(self._limbs.pack(layer, layer.packed.forward))
            else:
                if not layer.packed:
                    backward = self._floats.allocate(outputs, inputs) if stages else None
                    layer.packed = Packed(self._floats.allocate(inputs, outputs), backward)
                stages.append(self._floats.pack(layer.weights, *layer.packed))
        return stages

    def _update(
        self, rule: Callable[..., Stage], parameters: Parameters, flat: list[Buffer], *rest: Any
    ) -> None:
        packing = self._packing(parameters)
        self._together(update_stages(rule, parameters.layout, [parameters.values, *flat], packing, *rest))

    def _spans(self, values: Buffer, cycles_each: float) -> tuple[Tasks, Axis]:
        return self._resources.spans(values.size, cycles_each * values.size)

    def _together(self, stages: list[Stage]) -> None:
        """Queue stages that do not depend on one another, as one phase."""
        for stage in stages[1:]:
            stage.waits = False
        self._queue += stages

    def _run_queue(self) -> None:
        if self._queue:
            stages, self._queue = self._queue, []
            Program(stages, self.threads).run(1)
