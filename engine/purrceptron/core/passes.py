"""The forward pass and the backward pass. Each row of a matrix is one sample."""

# ruff: noqa: E741 (l numbers the layers, as in the textbooks)

from collections.abc import Callable
from typing import TypeAlias

from purrceptron.contract import Activation, Affine, Backend, Buffer, Parameters

Dropout: TypeAlias = Callable[[int, Buffer, Buffer], None]
"""Takes a layer's number, its values, and where to write those that are kept."""


class Forward:
    """The buffers and the pass for up to `rows` samples. `a[l]` is the input of layer l."""

    def __init__(self, backend: Backend, parameters: Parameters, activation: Activation, rows: int) -> None:
        self.backend, self.layers, self.activation = backend, parameters.layers, activation
        self._shapes = [(rows, width) for width in parameters.layout.widths[1:]]
        self._outputs = self._allocate()
        self._kept: list[Buffer] = []

    def forward(
        self, x: Buffer, dropout: Dropout | None = None, logits: Buffer | None = None
    ) -> list[Buffer]:
        """Return each layer's input, and last the logits, for which the caller may bring a buffer."""
        rows, last = len(x), len(self.layers) - 1
        a = [x]
        for l, layer in enumerate(self.layers):
            # A[l+1] = g(A[l]·W[l]ᵀ + b[l]); the last layer's g is part of the loss
            g = self.activation if l < last else Activation.IDENTITY
            a.append(self._outputs[l][:rows] if l < last or logits is None else logits)
            self.backend.layer_forward(layer, a[l], g, a[l + 1])
            if dropout and l < last:
                a[l + 1] = self._kept[l][:rows]
                dropout(l, self._outputs[l][:rows], a[l + 1])
        return a

    def _allocate(self) -> list[Buffer]:
        return [self.backend.zeros(shape, self.backend.dtype) for shape in self._shapes]


class Backward(Forward):
    """Both passes. `dz[l]` is the loss's gradient with respect to layer l's Z = A·Wᵀ + b."""

    def __init__(
        self, backend: Backend, parameters: Parameters, activation: Activation, rows: int, dropout: bool
    ) -> None:
        super().__init__(backend, parameters, activation, rows)
        self.gradient = backend.zeros((parameters.layout.size,), backend.dtype)
        self._gradients: list[Affine] = parameters.layout.split(self.gradient)
        self._dz = self._allocate()
        self._kept = self._allocate() if dropout else []

    def last_dz(self, rows: int) -> Buffer:
        """Where the loss writes dZ[L] = Ŷ − Y."""
        return self._dz[-1][:rows]

    def backward(self, a: list[Buffer], dropout: Dropout | None, accumulate: bool, gram: bool) -> None:
        """Set `gradient`, or add to it, from `last_dz` and what `forward` returned."""
        rows = len(a[0])
        dz = [buffer[:rows] for buffer in self._dz]
        for l, layer in reversed(list(enumerate(self.layers))):
            # dW[l] = dZ[l]ᵀ·A[l] and db[l] = Σ dZ[l]
            if gram and l == 0:
                self.backend.coefficient_gradient(dz[l], self._gradients[l])
            else:
                self.backend.weight_gradient(layer, a[l], dz[l], accumulate, self._gradients[l])
            # dZ[l−1] = (dZ[l]·W[l]) ⊙ g′
            if l > 0:
                self.backend.layer_backward(
                    layer, dz[l], self._outputs[l - 1][:rows], self.activation, dz[l - 1]
                )
                if dropout:
                    dropout(l - 1, dz[l - 1], dz[l - 1])
