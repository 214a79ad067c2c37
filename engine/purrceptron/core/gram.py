"""The Gram form: full-batch SGD at a cost of samples², not samples·pixels, for each unit of the first layer.

Every gradient of that layer is dZᵀ·X, so its weights never leave the span of the samples X and the initial
weights W₀. With B = [X; W₀], write W = C·B, starting from C = [0 | I]. Then

    Z = X·Wᵀ = (X·Bᵀ)·Cᵀ        dW = dZᵀ·X = [dZᵀ | 0]·B

So the layer becomes one with the inputs X·Bᵀ, the weights C and the gradient [dZᵀ | 0]. Momentum and weight
decay are linear and act on C as they would on W. Adam is not linear, and augmentation changes X.
The form runs in float64 at every precision, since X·Bᵀ squares the problem's condition number.
"""

from dataclasses import replace

import numpy as np

from purrceptron.contract import Activation, Affine, Backend, Encoding, HostArray, Layout
from purrceptron.core.stack import Stack

MEMORY_LIMIT = 256 * 2**20
BLOCK_VALUES = 2**22  # how much of B exists as floats at a time


def gram_fits(layout: Layout, samples: int) -> bool:
    return 8 * (samples + layout.widths[1]) ** 2 <= MEMORY_LIMIT


def gram_wins(layout: Layout, samples: int, epochs: int, float64: bool) -> bool:
    """Whether the form at least halves the work, counted in float32 multiply-adds for each sample."""
    features, units = layout.widths[:2]
    basis = samples + units
    later_layers = 3 * (layout.weight_count - features * units)
    units = max(units, 8)  # a narrower product is bound by memory, and takes as long
    direct = (2 if float64 else 1) * epochs * (2 * features * units + later_layers)
    gram = 2 * (basis * features + epochs * (basis * units + later_layers))
    return gram_fits(layout, samples) and 2 * gram <= direct


class GramForm:
    """`stack` and `samples` are the problem to train. `direct_values` brings its weights back."""

    def __init__(self, backend: Backend, direct: Stack, samples: HostArray) -> None:
        self._backend, self._direct = backend, direct
        self._x = samples.reshape(len(samples), -1)
        self._held = backend.hold(samples if direct.encoding.pixels else samples.astype(np.float64))
        self._initial = direct.layout.split(direct.values)[0].weights
        count, units = len(samples), len(self._initial)

        layout = Layout((count + units, *direct.layout.widths[1:]), direct.layout.bias)
        values = np.append(np.eye(units, count + units, k=count), direct.values[self._initial.size :])
        self.stack = replace(
            direct, layout=layout, values=values, window=(1, 1, count + units), encoding=Encoding()
        )
        self.samples = self._products().reshape(count, *self.stack.window)

    def direct_values(self, values: HostArray) -> HostArray:
        """W = C·B, followed by the other parameters as they are."""
        backend, count = self._backend, len(self._x)
        coefficients = self.stack.layout.split(values)[0].weights
        weights = backend.zeros(self._initial.shape, np.float64)
        delta = backend.upload(coefficients[:, :count].T, np.float64)
        layer = self._direct.place(backend).layers[0]
        backend.weight_gradient(
            layer, backend.rows(self._held, 0, count), delta, False, Affine(weights, None)
        )
        # Decay and momentum keep C's last columns a multiple of I.
        first = backend.read(weights) + coefficients[0, count] * self._initial
        return np.append(first, values[coefficients.size :])

    def _products(self) -> HostArray:
        """X·Bᵀ, by a layer whose weights are a block of B."""
        backend, encoding, (count, features) = self._backend, self._direct.encoding, self._x.shape
        offset = 0.0 if encoding.offset is None else encoding.offset.astype(np.float64)
        products = np.empty((count, count + len(self._initial)))
        block = max(16, BLOCK_VALUES // features)
        for start in range(0, products.shape[1], block):
            basis = np.vstack([
                (self._x[start : start + block].astype(np.float64) - offset) * encoding.scale,
                self._initial[max(start - count, 0) : max(start + block - count, 0)],
            ])  # fmt: skip
            (layer,) = backend.parameters(
                Layout((features, len(basis)), False), basis.ravel(), encoding
            ).layers
            out = backend.zeros((count, len(basis)), np.float64)
            backend.layer_forward(layer, backend.rows(self._held, 0, count), Activation.IDENTITY, out)
            products[:, start : start + block] = backend.read(out)
        return products
