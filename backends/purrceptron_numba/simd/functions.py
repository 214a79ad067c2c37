"""Exponentials and logarithms on vectors, and the activations made of them. LLVM has only scalar ones."""

import math

import numpy as np

from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.simd.vector import Vector, absolute, convert, maximum, view, where

LOG_2 = math.log(2)
TAYLOR = tuple(1 / math.factorial(power) for power in range(13, 0, -1))  # enough for float64 at |r| ≤ ½·log 2
ODD_FRACTIONS = tuple(1 / power for power in range(33, 0, -2))  # the series of artanh, up to ⅓


@inline
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """For x ≤ 0, write x = n·log 2 + r. Return 2ⁿ and eʳ − 1, in float64."""
    x = maximum(-700, convert(x, np.float64))
    n = convert(x * (1 / LOG_2), np.int32)
    r = x - convert(n, np.float64) * LOG_2
    series = convert(0, np.float64)
    for coefficient in TAYLOR:
        series = (series + coefficient) * r
    return view(convert(n + 1023, np.int64) << 52, np.float64), series


@inline
def exp_of_negative(x: Vector) -> Vector:
    power, series = _exp_parts(x)
    return power * series + power


@inline
def log_of_one_plus(x: Vector) -> Vector:
    """For float64 from 0 to 1. It is 2·artanh(x / (2 + x))."""
    u, series = x / (2 + x), convert(0, np.float64)
    for coefficient in ODD_FRACTIONS:
        series = series * (u * u) + coefficient
    return 2 * u * series


@inline
def logistic(z: Vector) -> Vector:
    small = exp_of_negative(0 - absolute(z))
    return where(z < 0, small, 1) / (1 + small)


@inline
def tanh(z: Vector) -> Vector:
    power, series = _exp_parts(-2 * absolute(z))
    less_one = power * series + (power - 1)  # e^−2|z| − 1, which stays accurate near zero
    return where(z < 0, less_one, 0 - less_one) / (less_one + 2)
