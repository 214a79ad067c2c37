"""The contract's kernels as stages. Calls queue them, and they run when a result is wanted."""

from collections.abc import Callable
from itertools import zip_longest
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
from purrceptron_numba.kernels.epilogue import Epilogue, make_epilogue, with_epilogue
from purrceptron_numba.kernels.floats import FloatProducts, Panels
from purrceptron_numba.kernels.grid import (
    Axis,
    Grid,
    chunk_rows,
    divide_up,
    plan_axis,
    plan_grid,
    split_samples,
    whole_grid,
)
from purrceptron_numba.kernels.limbs import LimbProducts
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.sparse import SparseProducts
from purrceptron_numba.kernels.splitting import Limbs
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Scratch, Stage, Strided, Tasks, chained
from purrceptron_numba.runtime.threads import thread_count
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.vector import LANES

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
        return chunk_rows(layout.row_bytes(pixels, self.dtype.itemsize), layout.widths[1])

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
        self._side_by_side(*([stage] for stage in self._packing(parameters)))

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
        self._side_by_side(
            products.gradient(layer, inputs, delta, accumulate, out.weights),
            self._bias_gradient(delta, accumulate, out.bias),
        )

    def coefficient_gradient(self, delta: Buffer, out: Affine) -> None:
        weights = elementwise.transposed(
            *plan_axis(len(delta), LANES, delta.size, self.threads), delta, out.weights
        )
        self._side_by_side([weights], self._bias_gradient(delta, False, out.bias))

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
        moments, unused = ([], [np.empty((0, 0), self.dtype)]) if velocity is None else ([velocity], [])
        self._update(
            updates.sgd, parameters, gradient, moments, schedule, step, *unused, float(momentum), nesterov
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
        self._update(
            updates.adam, parameters, gradient, [mean, square], schedule, step, tuple(map(float, betas))
        )

    def gather(self, held: HostArray, picks: Buffer, step: Buffer, out: Buffer) -> None:
        samples, windows = (each.reshape(*each.shape[:2], -1) for each in (held, out))
        shape, grain = (len(out), out[0].size), (1, windows.shape[2])
        plan = plan_grid(shape, grain, Axis(1, 1), out.nbytes / 4, self.threads, shape)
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

    def _bias_gradient(self, delta: Buffer, accumulate: bool, out: Buffer | None) -> list[Stage]:
        if out is None:
            return []
        samples = split_samples(len(delta), len(out), 1)
        tasks, grid = plan_grid((1, len(out)), (1, 4 * LANES), samples, delta.size / 8, self.threads)
        sums = Scratch((1, grid.columns.block), np.float64)

        def stage(epilogue: Epilogue, out: Buffer) -> Stage:
            return elementwise.column_sums(tasks, grid, delta, epilogue, out, sums)

        epilogue = make_epilogue(self.dtype, accumulate=accumulate)
        return with_epilogue(stage, samples, epilogue, out[np.newaxis], self._resources, "bias sums")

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
        def update(
            tasks: Tasks, grid: Grid, decays: bool, values: Buffer, change: Buffer, *rest: Buffer
        ) -> Stage:
            smallest = float(np.finfo(self.dtype).tiny)
            return rule(
                tasks,
                grid,
                updates.Update(values, change, decays, schedule, step, smallest),
                *rest,
                *settings,
            )

        layout, flat = parameters.layout, [parameters.values, gradient, *moments]
        stages = [
            chained(update(pack.tasks, pack.arguments[0], True, *(part.weights for part in parts)), pack)
            for pack, *parts in zip(self._packing(parameters), *map(layout.split, flat), strict=True)
        ]
        if layout.bias:
            biases = [each[np.newaxis, layout.weight_count :] for each in flat]
            stages.append(update(*whole_grid(biases[0].shape, biases[0].shape, 0), False, *biases))
        self._side_by_side(*([stage] for stage in stages))

    def _spans(self, values: Buffer, cycles_each: float) -> tuple[Tasks, Axis]:
        return plan_axis(values.size, LANES, cycles_each * values.size, self.threads)

    def _side_by_side(self, *sequences: list[Stage]) -> None:
        """Queue sequences that do not depend on one another, so that their stages share phases."""
        for phase in zip_longest(*sequences):
            for number, stage in enumerate(filter(None, phase)):
                stage.waits = number == 0
                self._queue.append(stage)

    def _run_queue(self) -> None:
        if self._queue:
            stages, self._queue = self._queue, []
            Program(stages, self.threads).run(1)
