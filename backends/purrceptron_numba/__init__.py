"""Fused CPU kernels, compiled by Numba, on our own register tiles and threads."""

from purrceptron_numba.backend import NumbaBackend

__all__ = ["NumbaBackend"]
