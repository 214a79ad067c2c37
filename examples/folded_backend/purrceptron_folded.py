"""An example backend. It starts from the reference, and brings a forward product of its own.

That product wants each layer's weights transposed, with the scale of the inputs folded in.
"""

from typing import Any

import numpy as np

from purrceptron.contract import Activation, Buffer, Layer, Parameters
from purrceptron_numpy import NumpyBackend
from purrceptron_numpy.functions import activate


class FoldedBackend(NumpyBackend):
    name = "folded"

    def describe(self) -> str:
        return "CPU, NumPy with folded weights"

    def pack(self, parameters: Parameters) -> None:
        for layer in parameters.layers:
            if layer.packed is None:
                layer.packed = self.zeros(layer.weights.T.shape, self.dtype)
            np.multiply(layer.weights.T, layer.scale, out=layer.packed)

    @np.errstate(all="ignore")  # the engine finds NaN in the loss, and reports it
    def layer_forward(self, layer: Layer, inputs: Buffer, activation: Activation, out: Buffer) -> None:
        np.matmul(inputs if layer.offset is None else inputs - layer.offset, layer.packed, out=out)
        if layer.bias is not None:
            out += layer.bias
        activate(activation, out)

    # Whatever changes the weights must pack them again.

    def sgd_step(self, parameters: Parameters, *arguments: Any, **named: Any) -> None:
        super().sgd_step(parameters, *arguments, **named)
        self.pack(parameters)

    def adam_step(self, parameters: Parameters, *arguments: Any, **named: Any) -> None:
        super().adam_step(parameters, *arguments, **named)
        self.pack(parameters)
