"""JAX, with the whole step under `jit` and its state donated. `mixed` multiplies in bfloat16, or `tf32`."""

import os

import jax
import jax.numpy as jnp
import numpy as np


class Jax:
    def __init__(self, workload, precision, device="cpu", tf32=False):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or it takes most of a card for itself
        products = "tensorfloat32" if tf32 else "default" if precision == "mixed" else "highest"
        precision = "float32" if tf32 else precision
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_enable_x64", precision == "float64")
        jax.config.update("jax_default_matmul_precision", products)
        self.workload = workload
        x, y = workload.floats(precision)
        targets = np.eye(workload.classes, dtype=x.dtype)[y, -workload.layout.widths[-1] :]
        dtype = jnp.bfloat16 if precision == "mixed" else x.dtype
        self.x, self.first = x, {}
        batches = workload.batches(workload.samples // workload.batch)
        self.batches = [(jnp.asarray(x[rows], dtype), jnp.asarray(targets[rows])) for rows in batches]

        def parameters():
            return [[jnp.asarray(part.T, x.dtype) for part in layer] for layer in workload.initial_layers()]

        moments = [
            jax.tree.map(jnp.zeros_like, parameters()) for _ in range(2 * (workload.optimizer == "adam"))
        ]
        self.state = (parameters(), moments, jnp.zeros((), x.dtype))
        self.step = jax.jit(self._step, donate_argnums=0)
        self.probabilities = jax.jit(_probabilities)

    def train(self, steps):
        for step in range(steps):
            self.state = self.step(self.state, *self.batches[step % len(self.batches)])
        jax.block_until_ready(self.state)

    def layers(self):
        return [(np.array(weights).T, np.array(bias)) for weights, bias in self.state[0]]

    def predict(self, rows):
        if rows not in self.first:
            self.first[rows] = jnp.asarray(self.x[:rows])
        return np.asarray(self.probabilities(self.state[0], self.first[rows]))

    def _step(self, state, x, targets):
        parameters, moments, t = state
        change, t = jax.grad(_loss)(parameters, x, targets), t + 1
        if moments:
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], change)
            square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], change)
            first, second, moments = 1 - 0.9**t, 1 - 0.999**t, [mean, square]
            change = jax.tree.map(lambda m, v: m / first / (jnp.sqrt(v / second) + 1e-8), mean, square)
        return jax.tree.map(lambda p, g: p - self.workload.learning_rate * g, parameters, change), moments, t


def _logits(parameters, a):
    for weights, bias in parameters:
        z = jnp.dot(a, weights.astype(a.dtype), preferred_element_type=weights.dtype) + bias
        a = jax.nn.relu(z).astype(a.dtype)
    return z


def _loss(parameters, x, targets):
    z = _logits(parameters, x)
    normaliser = jax.nn.softplus(z[:, 0]) if z.shape[1] == 1 else jax.nn.logsumexp(z, axis=1)
    return jnp.mean(normaliser - jnp.sum(targets * z, axis=1))


def _probabilities(parameters, x):
    z = _logits(parameters, x)
    return jax.nn.sigmoid(z) if z.shape[1] == 1 else jax.nn.softmax(z)
