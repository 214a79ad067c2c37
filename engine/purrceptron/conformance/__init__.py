"""One table of cases for the kernels, and the check of a backend against the reference in float64."""

from purrceptron.conformance.check import TOLERANCE, Case, MismatchError, Rig, check, relative_error
from purrceptron.conformance.products import Backward, Forward, Gradient
from purrceptron.conformance.table import CASES, LARGE_CASES

__all__ = [
    "CASES",
    "LARGE_CASES",
    "TOLERANCE",
    "Backward",
    "Case",
    "Forward",
    "Gradient",
    "MismatchError",
    "Rig",
    "check",
    "relative_error",
]
