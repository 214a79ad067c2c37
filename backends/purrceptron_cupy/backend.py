"""The kernel contract on a CUDA card. Each method names the kernel in kernels/ that does its work."""

from collections.abc import Callable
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
from purrceptron_cupy.card import find_card
from purrceptron_cupy.kernel import matrix, table
from purrceptron_cupy.products import Paths, Products
from purrceptron_cupy.queue import BLOCK_THREADS, Queue
from purrceptron_cupy.streaming import Streamer

CHUNK_BYTES = 2**29  # a chunk's pixels, activations and deltas together
SPARE_BYTES = 2**31  # what a data set leaves free for other work, or half the free memory if that is less


class Tally(NamedTuple):
    of_block: Buffer
    arrivals: Buffer


class Descent(NamedTuple):
    values: Buffer
    gradient: Buffer
    weight_count: int
    size: int


class Images(NamedTuple):
    bytes: Buffer
    height: int
    width: int
    pixel_bytes: int


class CupyBackend(Backend):
    name = "cupy"

    def __init__(self, precision: Precision = "float32", paths: Paths | None = None) -> None:
        """Given `paths`, it takes those without a self-check. That is for the check itself, and for tests."""
        super().__init__(precision)
        self.card = find_card()
        self._queue = Queue(self.card, self.dtype)
        if paths is None:
            from purrceptron_cupy.self_check import trusted_paths  # only a machine with a card pays for it

            paths = trusted_paths(self.card, precision, CupyBackend)
        self.paths = paths
        self._products = Products(self._queue, precision, paths)
        self._streamer: Streamer | None = None

    def describe(self) -> str:
        cores = " and ".join(["integer"] * self.paths.integer + ["TF32"] * self.paths.tf32)
        kernels = f"{cores} tensor cores" if cores else "plain kernels"
        major, minor = self.card.capability
        return f"{self.card.name} (sm_{major}{minor}), CuPy {self.card.cupy.__version__}, {kernels}"

    def chunk_rows(self, layout: Layout, pixels: bool) -> int:
        return max(128, CHUNK_BYTES // layout.row_bytes(pixels, self.dtype.itemsize))

    # Memory

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return self._queue.zeros(shape, dtype)

    def write(self, buffer: Buffer, values: HostArray) -> None:
        self._queue.write(buffer, values)

    def read(self, buffer: Buffer) -> HostArray:
        return self._queue.read(buffer)

    def hold(self, samples: HostArray) -> Any:
        """Put the samples on the card if they fit. If not, they stay a host array, and are streamed."""
        free = self._queue.free_bytes()
        if samples.nbytes <= max(free - SPARE_BYTES, free // 2):
            return super().hold(samples)
        self._streamer = self._streamer or Streamer(self._queue)
        return samples

    def rows(self, held: Any, start: int, stop: int) -> Buffer:
        if self._streamer and isinstance(held, np.ndarray):
            return self._streamer.rows(held[start:stop])
        return super().rows(held, start, stop)

    def pack(self, parameters: Parameters) -> None:
        self._products.pack(parameters.layers[0])

    def capture(self, calls: Callable[[], None]) -> Replay:
        return self._queue.capture(calls)

    # Products

    def layer_forward(self, layer: Layer, inputs: Buffer, activation: Activation, out: Buffer) -> None:
        self._products.forward(layer, inputs, activation, out)

    def layer_backward(
        self, layer: Layer, delta: Buffer, inputs: Buffer, activation: Activation, out: Buffer
    ) -> None:
        self._products.backward(layer, delta, inputs, activation, out)

    def weight_gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Affine
    ) -> None:
        self._products.gradient(layer, inputs, delta, accumulate, out)

    def coefficient_gradient(self, delta: Buffer, out: Affine) -> None:
        pitch = out.weights.shape[1]
        self._queue.launch_over(delta.size, "batch.cu", "transpose", matrix(delta), out.weights, pitch)
        if out.bias is not None:
            self._products.column_sums(delta, False, out.bias)

    # Losses and steps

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
        rows, outputs = logits.shape
        lanes = min(32, 1 << (outputs - 1).bit_length())
        wanted = (
            table(targets.labels, step),
            targets.values,
            targets.weights,
            float(targets.ceiling),
            float(scale),
        )
        self._add_loss(rows * lanes, "loss", (kind, matrix(logits), *wanted, lanes, delta), losses, step)

    def penalty(self, parameters: Parameters, schedule: Buffer, step: Buffer, losses: Buffer) -> None:
        count = parameters.layout.weight_count
        self._add_loss(count, "penalty", (parameters.values, count, table(schedule, step)), losses, step)

    def _add_loss(
        self, count: int, name: str, arguments: tuple[Any, ...], losses: Buffer, step: Buffer
    ) -> None:
        queue = self._queue
        of_block = queue.scratch("losses", (queue.blocks_over(count),), np.float64)
        tally = Tally(of_block, queue.scratch("arrivals", (1,), np.uint32))
        queue.launch_over(count, "training.cu", name, *arguments, tally, table(losses, step))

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
        self._descend(
            "sgd_step", parameters, gradient, velocity, float(momentum), nesterov, table(schedule, step)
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
        self._descend(
            "adam_step", parameters, gradient, mean, square, *map(float, betas), table(schedule, step)
        )

    def _descend(self, name: str, parameters: Parameters, gradient: Buffer, *arguments: Any) -> None:
        layout = parameters.layout
        descent = Descent(parameters.values, gradient, layout.weight_count, layout.size)
        self._queue.launch_over(layout.size, "training.cu", name, descent, *arguments)
        self.pack(parameters)

    def advance(self, step: Buffer) -> None:
        if self._streamer:
            self._streamer.before_advance(step)
        self._queue.launch("training.cu", "advance", (1,), 1, step)

    # Batches

    def gather(self, held: Any, picks: Buffer, step: Buffer, out: Buffer) -> None:
        queue, (_, height, width, channels) = self._queue, held.shape
        pixel_bytes = channels * held.dtype.itemsize
        windows = Images(out, out.shape[1], out.shape[2], pixel_bytes)
        grid = (len(out), -(-queue.blocks_over(out.nbytes // 4) // len(out)))

        def cut(samples: Buffer, in_order: bool) -> Callable[[], None]:
            images = Images(samples, height, width, pixel_bytes)
            return queue.prepare(
                "batch.cu", "gather", grid, BLOCK_THREADS, images, in_order, table(picks, step), windows
            )

        if self._streamer and isinstance(held, np.ndarray):
            self._streamer.gather(held, picks, step, lambda landed: cut(landed, in_order=True)())
        else:
            queue.submit(cut(held, in_order=False))

    def dropout(self, values: Buffer, rate: float, key: int, first: int, step: Buffer, out: Buffer) -> None:
        arguments = (values, values.size, int(rate * 2**32), 1 / (1 - rate), key, first, step, out)
        self._queue.launch_over(values.size, "batch.cu", "dropout", *arguments)
