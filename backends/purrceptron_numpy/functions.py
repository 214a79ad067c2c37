"""Activations, their derivatives, and losses."""

from collections.abc import Callable

import numpy as np

from purrceptron.contract import Activation, HostArray, Loss


def sigmoid(z: HostArray) -> HostArray:
    return np.asarray(1 / (1 + np.exp(-z)))


def activate(activation: Activation, z: HostArray) -> None:
    """Replace z by a = activation(z)."""
    match activation:
        case Activation.RELU:
            np.maximum(z, 0, out=z)
        case Activation.LOGISTIC:
            z[...] = sigmoid(z)
        case Activation.TANH:
            np.tanh(z, out=z)


def chain(activation: Activation, a: HostArray, gradient: HostArray) -> None:
    """Turn the gradient with respect to a = activation(z) into that with respect to z."""
    match activation:
        case Activation.RELU:
            gradient *= a > 0
        case Activation.LOGISTIC:
            gradient *= a * (1 - a)
        case Activation.TANH:
            gradient *= 1 - a * a


def sigmoid_loss(z: HostArray, t: HostArray, ceiling: float) -> tuple[HostArray, HostArray]:
    # −log p = log(1 + e⁻ᶻ) and −log(1 − p) = log(1 + eᶻ), in a form that cannot overflow.
    if_true, if_false = np.minimum(np.logaddexp(0, [-z, z]), ceiling)
    return t * if_true + (1 - t) * if_false, sigmoid(z)


def softmax_loss(z: HostArray, t: HostArray, ceiling: float) -> tuple[HostArray, HostArray]:
    shifted = z - z.max(axis=1, keepdims=True)
    powers = np.exp(shifted)
    total = powers.sum(axis=1, keepdims=True)
    return t * np.minimum(np.log(total) - shifted, ceiling), powers / total


def squared_loss(z: HostArray, t: HostArray, _: float) -> tuple[HostArray, HostArray]:
    return (z - t) ** 2 / 2, z


def poisson_loss(z: HostArray, t: HostArray, _: float) -> tuple[HostArray, HostArray]:
    return np.exp(z) - t * z, np.exp(z)


# Each takes logits, targets and the ceiling of −log p, and returns the losses and the predictions.
LOSSES: dict[Loss, Callable[[HostArray, HostArray, float], tuple[HostArray, HostArray]]] = {
    Loss.SIGMOID: sigmoid_loss,
    Loss.SOFTMAX: softmax_loss,
    Loss.SQUARED: squared_loss,
    Loss.POISSON: poisson_loss,
}
