"""Every kernel of the contract as its formula."""

import weakref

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
    Targets,
    random_bits,
)
from purrceptron_numpy.functions import LOSSES, activate, chain

CHUNK_VALUES = 2**25  # of a chunk's inputs and activations together. BLAS is slower on fewer rows
UPDATE_BLOCK = 2**16  # an update makes a dozen passes, so it goes in blocks that stay in cache

# Divergence is reported from the loss. NumPy's own warnings would only repeat it, and some BLAS
# libraries raise false ones.
quietly = np.errstate(all="ignore")


class NumpyBackend(Backend):
    name = "numpy"

    def __init__(self, precision: Precision = "float32") -> None:
        super().__init__(precision)
        self._floats = np.empty(0, self.dtype)
        self._converted: tuple[object, ...] | None = None  # whose pixels `_floats` holds
        self._held: weakref.ref[HostArray] | None = None  # what `rows` last read

    def describe(self) -> str:
        return f"CPU, NumPy {np.__version__} with its BLAS"

    def chunk_rows(self, layout: Layout, pixels: bool) -> int:
        # Each chunk also passes over the weights, so it should not be much smaller than they are.
        return max(64, max(CHUNK_VALUES, layout.size) // sum(layout.widths))

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return np.zeros(shape, dtype)

    def write(self, buffer: Buffer, values: HostArray) -> None:
        self._converted = None
        buffer[...] = values

    def read(self, buffer: Buffer) -> HostArray:
        return np.array(buffer)

    def hold(self, samples: HostArray) -> HostArray:
        self._converted = None
        return samples.view()

    def rows(self, held: HostArray, start: int, stop: int) -> Buffer:
        self._held = weakref.ref(held)
        return super().rows(held, start, stop)

    @quietly
    def layer_forward(self, layer: Layer, inputs: Buffer, activation: Activation, out: Buffer) -> None:
        np.matmul(self._centred(layer, inputs), layer.weights.T, out=out)
        if layer.scale != 1:
            out *= layer.scale
        if layer.bias is not None:
            out += layer.bias
        activate(activation, out)

    @quietly
    def layer_backward(
        self, layer: Layer, delta: Buffer, inputs: Buffer, activation: Activation, out: Buffer
    ) -> None:
        np.matmul(delta, layer.weights, out=out)
        chain(activation, inputs, out)

    @quietly
    def weight_gradient(
        self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Affine
    ) -> None:
        scaled = delta if layer.scale == 1 else delta * layer.scale
        x = self._centred(layer, inputs, again=True)
        if accumulate:
            out.weights[...] += scaled.T @ x
        else:
            np.matmul(scaled.T, x, out=out.weights)
        if out.bias is not None:
            out.bias[...] = delta.sum(axis=0, dtype=np.float64) + (out.bias if accumulate else 0)

    @quietly
    def coefficient_gradient(self, delta: Buffer, out: Affine) -> None:
        out.weights[:, : len(delta)] = delta.T
        if out.bias is not None:
            out.bias[...] = delta.sum(axis=0, dtype=np.float64)

    @quietly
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
        labels = targets.labels[_row(targets.labels, step)]
        wanted, weights = targets.values[labels], scale * targets.weights[labels, np.newaxis]
        loss, predicted = LOSSES[kind](logits, wanted, targets.ceiling)
        losses[_row(losses, step)] += np.sum(weights * loss, dtype=np.float64)
        np.multiply(weights, predicted - wanted, out=delta)

    @quietly
    def penalty(self, parameters: Parameters, schedule: Buffer, step: Buffer, losses: Buffer) -> None:
        _, l2, _, _ = schedule[_row(schedule, step)]
        weights = parameters.values[: parameters.layout.weight_count]
        losses[_row(losses, step)] += l2 / 2 * np.sum(weights**2, dtype=np.float64)

    @quietly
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
        for block, (rate, l2, shrink, _) in _blocks(parameters.layout, schedule, step):
            w = parameters.values[block]
            change = -rate * (gradient[block] + l2 * w if l2 else gradient[block])
            if velocity is not None:
                v = velocity[block]
                v[...] = momentum * v + change
                change = momentum * v + change if nesterov else v
            if shrink != 1:
                w *= shrink
            w += change

    @quietly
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
        for block, (rate, l2, shrink, epsilon) in _blocks(parameters.layout, schedule, step):
            w, m, v = parameters.values[block], mean[block], square[block]
            g = gradient[block] + l2 * w if l2 else gradient[block]
            # One temporary serves all three lines of Adam: new ones would not be in cache.
            t = g - m
            m += np.multiply(t, 1 - betas[0], out=t)  # m += (1 − β₁)·(g − m)
            np.subtract(np.square(g, out=t), v, out=t)
            v += np.multiply(t, 1 - betas[1], out=t)  # v += (1 − β₂)·(g² − v)
            np.divide(m, np.add(np.sqrt(v, out=t), epsilon, out=t), out=t)
            if shrink != 1:
                w *= shrink
            w -= np.multiply(t, rate, out=t)  # w −= rate·m / (√v + ε)

    def gather(self, held: HostArray, picks: Buffer, step: Buffer, out: Buffer) -> None:
        self._converted = None
        chosen = picks[_row(picks, step)]
        samples, tops, lefts, mirrored = chosen.T[:, :, np.newaxis]
        if out.shape[1:] == held.shape[1:] and not chosen[:, 1:].any():
            np.take(held, chosen[:, 0], axis=0, out=out, mode="clip")  # "raise" would copy twice
            return
        down, across = np.arange(out.shape[1]), np.arange(out.shape[2])
        rows = np.clip(tops + down, 0, held.shape[1] - 1)
        columns = np.clip(lefts + np.where(mirrored, across[::-1], across), 0, held.shape[2] - 1)
        out[...] = held[samples[:, :, np.newaxis], rows[:, :, np.newaxis], columns[:, np.newaxis, :]]

    @quietly
    def dropout(self, values: Buffer, rate: float, key: int, first: int, step: Buffer, out: Buffer) -> None:
        bits = random_bits(key, step[0], first + np.arange(values.size)).reshape(values.shape)
        out[...] = np.where(bits >= int(rate * 2**32), values / (1 - rate), 0)

    def advance(self, step: Buffer) -> None:
        step += 1

    def _centred(self, layer: Layer, inputs: Buffer, again: bool = False) -> Buffer:
        """BLAS takes no pixels. They are widened into warm memory, where the gradient finds them `again`.

        Held samples never change, so a full batch of one chunk finds them there at the next step too.
        """
        if not layer.pixels:
            return inputs if layer.offset is None else inputs - layer.offset
        if self._floats.size < inputs.size:
            self._floats = np.empty(inputs.size, self.dtype)
        floats = self._floats[: inputs.size].reshape(inputs.shape)
        these, samples = (layer, inputs.ctypes.data, inputs.shape), self._held and self._held()
        held = samples is not None and np.may_share_memory(inputs, samples)
        if not ((again or held) and these == self._converted):
            floats[...] = inputs
            if layer.offset is not None:
                floats -= layer.offset
        self._converted = these if held or not again else None
        return floats


def _row(table: Buffer, step: Buffer) -> int:
    return int(step[0]) % len(table)


def _blocks(layout: Layout, schedule: Buffer, step: Buffer) -> list[tuple[slice, tuple[float, ...]]]:
    """Return the parameters in blocks, each with its (rate, l2, shrink, epsilon). Decay spares the biases."""
    rate, l2, shrink, epsilon = schedule[_row(schedule, step)].tolist()
    weights = [
        (slice(start, min(start + UPDATE_BLOCK, layout.weight_count)), (rate, l2, shrink, epsilon))
        for start in range(0, layout.weight_count, UPDATE_BLOCK)
    ]
    return [*weights, (slice(layout.weight_count, None), (rate, 0.0, 1.0, epsilon))]
