"""What a backend gives the engine: memory and about a dozen kernels. Backends import nothing else of ours."""

from purrceptron.contract.backend import Backend, BackendAbsentError, Replay
from purrceptron.contract.operands import (
    Activation,
    Affine,
    Buffer,
    Encoding,
    HostArray,
    Layer,
    Layout,
    Loss,
    Parameters,
    Precision,
    Targets,
)
from purrceptron.contract.randomness import random_bits, scramble
from purrceptron.errors import BackendError

__all__ = [
    "Activation",
    "Affine",
    "Backend",
    "BackendAbsentError",
    "BackendError",
    "Buffer",
    "Encoding",
    "HostArray",
    "Layer",
    "Layout",
    "Loss",
    "Parameters",
    "Precision",
    "Replay",
    "Targets",
    "random_bits",
    "scramble",
]
