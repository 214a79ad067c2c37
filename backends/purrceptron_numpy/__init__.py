"""The reference backend: plain NumPy that reads like the maths."""

from purrceptron_numpy.backend import NumpyBackend

__all__ = ["NumpyBackend"]
