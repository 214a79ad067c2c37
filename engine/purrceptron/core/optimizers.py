"""The update rules. Each turns learning rates into the kernels' (rate, l2, shrink, epsilon)."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from purrceptron.contract import Backend, Buffer, HostArray, Parameters


def _schedule(
    rate: HostArray, l2: HostArray | float, shrink: HostArray | float, epsilon: HostArray | float
) -> HostArray:
    return np.stack(np.broadcast_arrays(rate, l2, shrink, epsilon), axis=1)


@dataclass(frozen=True)
class Sgd:
    momentum: float = 0.0
    nesterov: bool = False

    @property
    def moment_count(self) -> int:
        return 1 if self.momentum else 0

    def schedule(self, steps: HostArray, rates: HostArray, decay: HostArray | float) -> HostArray:
        return _schedule(rates, l2=decay, shrink=1.0, epsilon=0.0)

    def update(
        self,
        backend: Backend,
        parameters: Parameters,
        gradient: Buffer,
        moments: list[Buffer],
        schedule: Buffer,
        step: Buffer,
    ) -> None:
        velocity = moments[0] if moments else None
        backend.sgd_step(parameters, gradient, velocity, self.momentum, self.nesterov, schedule, step)


@dataclass(frozen=True)
class Adam:
    decoupled: bool = False  # AdamW: decay shrinks the weights instead of adding to their gradient
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    moment_count = 2

    def schedule(self, steps: HostArray, rates: HostArray, decay: HostArray | float) -> HostArray:
        # rate·m̂ / (√v̂ + ε), with m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ), multiplied through by √(1 − β₂ᵗ)
        t = steps + 1.0
        first, second = 1 - self.betas[0] ** t, np.sqrt(1 - self.betas[1] ** t)
        l2, shrink = (0.0, 1 - rates * decay) if self.decoupled else (decay, 1.0)
        return _schedule(rates * second / first, l2, shrink, self.epsilon * second)

    def update(
        self,
        backend: Backend,
        parameters: Parameters,
        gradient: Buffer,
        moments: list[Buffer],
        schedule: Buffer,
        step: Buffer,
    ) -> None:
        mean, square = moments
        backend.adam_step(parameters, gradient, mean, square, self.betas, schedule, step)


Optimizer: TypeAlias = Sgd | Adam
