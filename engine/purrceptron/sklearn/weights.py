"""A network as scikit-learn holds it, and its passage to and from the engine."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from purrceptron.contract import Activation, Backend, Encoding, HostArray, Layer, Layout, Loss, Parameters
from purrceptron.core.passes import Forward
from purrceptron.core.predictor import Predictor
from purrceptron.core.stack import Stack


class Weights(NamedTuple):
    coefs: list[HostArray]  # each (inputs, outputs), where the engine has (outputs, inputs)
    intercepts: list[HostArray]

    @classmethod
    def drawn(cls, layout: Layout, activation: Activation, random: Any, dtype: DTypeLike) -> Self:
        """Glorot's uniform values, drawn in scikit-learn's order."""
        weights, gain = cls([], []), 2 if activation == Activation.LOGISTIC else 6
        for inputs, outputs in pairwise(layout.widths):
            limit = np.sqrt(gain / (inputs + outputs))
            weights.coefs.append(random.uniform(-limit, limit, (inputs, outputs)).astype(dtype, copy=False))
            weights.intercepts.append(random.uniform(-limit, limit, outputs).astype(dtype, copy=False))
        return weights

    @classmethod
    def of(cls, layout: Layout, values: HostArray) -> Self:
        layers = layout.split(values)
        return cls([layer.weights.T.copy() for layer in layers], [np.array(layer.bias) for layer in layers])

    def layout(self, features: int) -> Layout:
        """Kernels trust their shapes, and a user may have set these arrays."""
        widths = (features, *map(np.size, self.intercepts))
        if (shapes := [coef.shape for coef in self.coefs]) != (wanted := list(pairwise(widths))):
            raise ValueError(f"coefs_ has the shapes {shapes}, where X and intercepts_ call for {wanted}.")
        return Layout(widths, bias=True)

    def stack(self, x: Any, activation: Activation, loss: Loss, dtype: DTypeLike) -> Stack:
        """Bytes stay bytes on the device, and stand for the numbers 0 to 255."""
        layout = self.layout(x.shape[1])
        values = np.empty(layout.size, dtype)
        for layer, coef, intercept in zip(layout.split(values), *self, strict=True):
            np.copyto(layer.weights, coef.T)
            np.copyto(np.asarray(layer.bias), intercept)
        encoding = Encoding(pixels=x.dtype == np.uint8)
        return Stack(layout, values, (1, 1, x.shape[1]), encoding, loss, activation)

    def logits(self, x: Any, activation: Activation, backend: Backend, in_place: bool = False) -> HostArray:
        """`in_place` is for the reference backend, which can read the weights where they are."""
        if issparse(x):
            # SciPy's product skips the zeros. An identity matrix then takes the first layer's place.
            x = x.astype(backend.dtype, copy=False) @ self.coefs[0]
            rest = Weights([np.eye(x.shape[1], dtype=backend.dtype), *self.coefs[1:]], self.intercepts)
            return rest.logits(x, activation, backend, in_place)
        if in_place:
            layers = [Layer(coef.T, intercept) for coef, intercept in zip(*self, strict=True)]
            parameters = Parameters(self.layout(x.shape[1]), None, layers)
            return np.asarray(Forward(backend, parameters, activation, len(x)).forward(x)[-1])
        stack = self.stack(x, activation, Loss.SQUARED, backend.dtype)  # a prediction takes no loss
        return Predictor(backend, stack).logits(x.reshape(len(x), *stack.window))
