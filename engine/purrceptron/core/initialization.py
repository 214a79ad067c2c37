"""The weights that training starts from."""

from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from purrceptron.contract import HostArray, Layout
from purrceptron.core.stack import Stack

Init: TypeAlias = Literal["small", "lecun", "he", "local"]

PATCH_RADIUS = 1 / 16  # of the image's side
PATCH_LENGTH = 2 * 2**0.5  # of a unit's weights: twice that of `he`


def initial_values(layout: Layout, init: Init, seed: int) -> HostArray:
    """Draw normal weights, layer by layer. Biases start at zero."""
    random = np.random.RandomState(seed)
    values = np.zeros(layout.size)
    for layer, (inputs, outputs) in zip(layout.split(values), pairwise(layout.widths), strict=True):
        spread = 0.01 if init == "small" else np.sqrt((1 if init == "lecun" else 2) / inputs)
        np.multiply(random.randn(outputs, inputs), spread, out=layer.weights)
    return values


def localize(stack: Stack, seed: int) -> None:
    """Redraw the first layer, so that each unit starts out looking at one small patch of the image.

    The layer stays dense, and training may spread a unit anywhere. But edges and fur are local, and
    gradient descent finds such features far more readily from here.
    """
    weights, (height, width, _) = stack.layout.split(stack.values)[0].weights, stack.window
    random, units = np.random.default_rng(seed), len(weights)
    radius = max(1, min(height, width) * PATCH_RADIUS) * np.exp(random.normal(0, 0.3, (units, 1)))
    down, across = (
        np.exp(-(((np.arange(side) - random.uniform(-0.5, side - 0.5, (units, 1))) / radius) ** 2) / 2)
        for side in (height, width)
    )
    patches = np.einsum("ui,uj,uijc->uijc", down, across, random.standard_normal((units, *stack.window)))
    patches = patches.reshape(units, -1)
    if stack.projection is not None:
        with threadpool_limits(1, "blas"):  # for the same bits on any number of cores
            patches = patches @ _unit_rows(stack.projection).T
    weights[...] = PATCH_LENGTH * _unit_rows(patches)


def _unit_rows(matrix: HostArray) -> HostArray:
    return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=1e-30))
