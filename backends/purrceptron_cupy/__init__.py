"""The GPU backend: our own CUDA kernels, compiled and launched through CuPy."""

from purrceptron_cupy.backend import CupyBackend

__all__ = ["CupyBackend"]
