"""The contract's kernels as stages. Calls queue them, and they run when a result is wanted."""

from collections.abc import Callable
from typing import NamedTuple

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
from purrceptron_numba.kernels import batches, elementwise, updates
from purrceptron_numba.kernels import losses as loss_kernels
from purrceptron_numba.kernels.epilogue import make_epilogue
from purrceptron_numba.kernels.floats import FloatProducts, Panels
from purrceptron_numba.kernels.grid import Axis, divide_up, plan_axis
from purrceptron_numba.kernels.limbs import LimbProducts, Limbs
from purrceptron_numba.kernels.sparse import SparseProducts
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Scratch, Stage, Strided, Tasks
from purrceptron_numba.runtime.threads import thread_count
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.vector import LANES

CHUNK_ROWS = 1_024
FUSED = (Activation.IDENTITY, Activation.RELU)


class Packed(NamedTuple):
    forward: Panels | Limbs
    backward: Panels | None


class NumbaBackend(Backend):
    name = "numba"

    def __init__(self, precision: Precision = "float32") -> None:
        super().__init__(precision)
        self.threads, self.target = thread_count(), self.choose_target()
        exact = Multiply.FLOAT64 if precision == "float64" else Multiply.FLOAT32
        rounded = precision == "mixed" and self.target.bfloat_products
        self._floats = FloatProducts(self.target, Multiply.BFLOAT16 if rounded else exact, self.threads)
        self._limbs = LimbProducts(self.target, 2 if precision == "mixed" else 3, self.threads)
        self._has_limbs = self.target.byte_products and precision != "float64"
        self._pixels = self._limbs if self._has_limbs else SparseProducts(self.target, exact, self.threads)
        self._queue: list[Stage] = []

    def choose_target(self) -> Target:
        return Target.detect()

    def describe(self) -> str:
        return f"CPU, {self.target.name}, {self.threads} thread{'s' * (self.threads > 1)}"

    def chunk_rows(self, layout: Layout) -> int:
        return CHUNK_ROWS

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
        stages = []
        for number, layer in enumerate(parameters.layers):
            layer.packed = layer.packed or self._allocate_packed(layer, first=number == 0)
            forward, backward = layer.packed
            if isinstance(forward, Limbs):
                stages.append(self._limbs.pack(layer, forward))
            else:
                stages.append(self._floats.pack_transposed(layer.weights, forward))
            if backward:
                stages.append(self._floats.pack(layer.weights, backward))
        self._together(stages)

    def capture(self, calls: Callable[[], None]) -> Replay:
        self._run_queue()
        calls()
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
            self._queue.append(
                elementwise.chain(*self._spans(out, 0.3), activation, inputs.reshape(-1), out.reshape(-1))
            )

    def weight_gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Affine
    ) -> None:
        products = self._pixels if layer.pixels else self._floats
        *preparation, product = products.gradient(layer, inputs, delta, accumulate, out.weights)
        self._queue += preparation
        self._together([product, *self._bias_gradient(delta, accumulate, out.bias)])

    def coefficient_gradient(self, delta: Buffer, out: Affine) -> None:
        weights = elementwise.transposed(
            *plan_axis(len(delta), LANES, delta.size, self.threads), delta, out.weights
        )
        self._together([weights, *self._bias_gradient(delta, False, out.bias)])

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
        batch = loss_kernels.Batch(
            logits, Strided(targets.labels), targets.values, targets.weights, float(scale), step, delta
        )
        rows = Axis(len(logits), max(1, 512 // (logits.shape[1] + 1)))
        sums = np.empty(divide_up(*rows))
        tasks = Tasks(len(sums), 50 * logits.size)
        if kind == Loss.SOFTMAX:
            self._queue.append(loss_kernels.softmax_losses(tasks, rows, batch, sums))
        else:
            self._queue.append(loss_kernels.independent_losses(tasks, rows, batch, kind, sums))
        self._queue.append(loss_kernels.add_to_losses(Tasks(1), sums, step, losses))

    def penalty(self, parameters: Parameters, schedule: Buffer, step: Buffer, losses: Buffer) -> None:
        weights = parameters.values[: parameters.layout.weight_count]
        span = Axis(len(weights), 2**15)
        sums = np.empty(divide_up(*span))
        self._queue += [
            loss_kernels.penalties(Tasks(len(sums), len(weights) / 4), span, weights, schedule, step, sums),
            loss_kernels.add_to_losses(Tasks(1), sums, step, losses),
        ]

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
        moments = [gradient[:0] if velocity is None else velocity]
        self._update(updates.sgd, parameters, gradient, moments, schedule, step, float(momentum), nesterov)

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
        self._update(
            updates.adam, parameters, gradient, [mean, square], schedule, step, tuple(map(float, betas))
        )

    def gather(self, held: HostArray, picks: Buffer, step: Buffer, out: Buffer) -> None:
        samples, windows = (each.reshape(*each.shape[:2], -1) for each in (held, out))
        plan = plan_axis(len(out), 1, out.nbytes / 2, self.threads)
        self._queue.append(batches.gather(*plan, samples, held.shape[3], Strided(picks), step, windows))

    def dropout(self, values: Buffer, rate: float, key: int, first: int, step: Buffer, out: Buffer) -> None:
        arguments = (values.reshape(-1), float(rate), key, first, step, out.reshape(-1))
        self._queue.append(elementwise.dropout(*self._spans(out, 0.5), *arguments))

    def advance(self, step: Buffer) -> None:
        self._queue.append(elementwise.advance(Tasks(1), step))

    def _allocate_packed(self, layer: Layer, first: bool) -> Packed:
        outputs, inputs = layer.weights.shape
        forward = self._limbs if layer.pixels and self._has_limbs else self._floats
        return Packed(
            forward.allocate(inputs, outputs), None if first else self._floats.allocate(outputs, inputs)
        )

    def _bias_gradient(self, delta: Buffer, accumulate: bool, out: Buffer | None) -> list[Stage]:
        if out is None:
            return []
        tasks, columns = plan_axis(len(out), 4 * LANES, delta.size / 8, self.threads)
        return [
            elementwise.column_sums(
                tasks, columns, delta, accumulate, out, Scratch((columns.block,), np.float64)
            )
        ]

    def _update(
        self,
        rule: Callable[..., Stage],
        parameters: Parameters,
        gradient: Buffer,
        moments: list[Buffer],
        schedule: Buffer,
        step: Buffer,
        *settings: object,
    ) -> None:
        stages, border = [], parameters.layout.weight_count
        for decays, span in ((True, slice(border)), (False, slice(border, None))):
            if len(values := parameters.values[span]):
                update = updates.Update(
                    values, gradient[span], decays, schedule, step, float(np.finfo(self.dtype).tiny)
                )
                stages.append(
                    rule(*self._spans(values, 1), update, *(each[span] for each in moments), *settings)
                )
        self._together(stages)
        self.pack(parameters)

    def _spans(self, values: Buffer, cycles_each: float) -> tuple[Tasks, Axis]:
        return plan_axis(values.size, LANES, cycles_each * values.size, self.threads)

    def _together(self, stages: list[Stage]) -> None:
        """Queue stages that do not depend on one another."""
        for stage in stages[1:]:
            stage.waits = False
        self._queue += stages

    def _run_queue(self) -> None:
        if self._queue:
            stages, self._queue = self._queue, []
            Program(stages, self.threads).run(1)
