"""Hand-written NumPy, as quick as we can make it: in place, with the first layer's better operand order."""

import timeit

import numpy as np


class ByHand:
    def __init__(self, workload, precision):
        self.workload, self.steps = workload, 0
        self.x, y = workload.floats(precision)
        outputs = workload.layout.widths[-1]
        self.targets = np.eye(workload.classes, dtype=self.x.dtype)[y, -outputs:]
        layers = [[part.astype(self.x.dtype) for part in layer] for layer in workload.initial_layers()]
        # Weights are (outputs, inputs) either way. The order in memory decides which product BLAS gets.
        first, x = layers[0][0], self.x[: workload.batch]
        layers[0][0] = min((first, np.asfortranarray(first)), key=lambda weights: _seconds(x, weights))
        self.parameters = [part for layer in layers for part in layer]
        self.gradients, self.means, self.squares = (
            [np.zeros_like(p) for p in self.parameters] for _ in range(3)
        )
        # New arrays this large would cost page faults at every step, and as much as half of its time.
        shapes = [(workload.batch, width) for width in workload.layout.widths[1:]]
        self.outputs, self.deltas = ([np.zeros(shape, self.x.dtype) for shape in shapes] for _ in range(2))

    def train(self, steps):
        for rows in self.workload.batches(steps):
            a = self._forward(self.x[rows])
            dz = (a.pop() - self.targets[rows]) / len(a[0])
            for layer in reversed(range(len(a))):
                _weight_gradient(dz, a[layer], self.gradients[2 * layer])
                dz.sum(axis=0, out=self.gradients[2 * layer + 1])
                if layer:
                    dz = np.matmul(dz, self.parameters[2 * layer], out=self.deltas[layer - 1])
                    dz *= a[layer] > 0
            self._update()

    def layers(self):
        return list(zip(self.parameters[::2], self.parameters[1::2], strict=True))

    def predict(self, rows):
        return self._forward(self.x[:rows])[-1]

    def _forward(self, x):
        a = [x]
        for (weights, bias), out in zip(self.layers(), self.outputs, strict=True):
            if len(a) > 1:
                np.maximum(a[-1], 0, out=a[-1])
            a.append(np.matmul(a[-1], weights.T, out=out[: len(x)]))
            a[-1] += bias
        if a[-1].shape[1] == 1:
            return [*a[:-1], 1 / (1 + np.exp(-a[-1]))]
        powers = np.exp(a[-1] - a[-1].max(axis=1, keepdims=True))
        return [*a[:-1], powers / powers.sum(axis=1, keepdims=True)]

    def _update(self):
        self.steps += 1
        rate, correction = self.workload.learning_rate, (1 - 0.999**self.steps) ** 0.5
        for p, g, m, v in zip(self.parameters, self.gradients, self.means, self.squares, strict=True):
            if self.workload.optimizer == "adam":
                # m and v hold the moments over (1 − β), which saves two passes.
                m *= 0.9
                m += g
                v *= 0.999
                v += np.square(g, out=g)
                np.sqrt(v, out=g)
                g += 1e-8 * correction / 0.001**0.5
                np.divide(m, g, out=g)
                g *= rate * correction / (1 - 0.9**self.steps) * 0.1 / 0.001**0.5
            else:
                g *= rate
            p -= g


def _weight_gradient(dz, a, out):
    if out.flags.c_contiguous:
        np.matmul(dz.T, a, out=out)
    else:
        np.matmul(a.T, dz, out=out.T)


def _seconds(x, weights):
    out = np.empty_like(weights)
    return min(timeit.repeat(lambda: _weight_gradient(x @ weights.T, x, out), number=1, repeat=3))
