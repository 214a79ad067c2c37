"""The cases that every backend must pass."""

from typing import Final, get_args

from purrceptron.conformance.check import Case
from purrceptron.conformance.elementwise import Descent, Dropout, Gather, Losses, Rule, Update
from purrceptron.conformance.products import Backward, Coefficients, Forward, Frozen, Gradient
from purrceptron.contract import Activation, Loss

# (rows, inputs, outputs): single rows and units, and sizes on, below and above those of tiles and blocks.
SHAPES = [(1, 1, 1), (1, 77, 5), (9, 3, 1), (64, 128, 32), (37, 301, 20), (131, 66, 67), (270, 19, 130)]
AWKWARD_FACTORS: Final = ("sparse", "dead", "heavy", "tiny", "broken")

CASES: list[Case] = [
    *(
        kernel(*shape, data)
        for kernel in (Forward, Gradient)
        for shape in SHAPES
        for data in ("floats", "pixels")
    ),
    *(Backward(*shape) for shape in SHAPES),
    *(
        kernel(70, 130, 21, data, factor, bias=False)
        for kernel in (Forward, Gradient)
        for data in ("sparse", "pixels")
        for factor in AWKWARD_FACTORS
    ),
    *(
        kernel(45, 203, 18, data, centred=True)
        for kernel in (Forward, Gradient)
        for data in ("floats", "pixels", "scan")
    ),
    *(Forward(33, 601, 70, data) for data in ("pixels", "scan", "ink")),
    *(Forward(33, 601, 70, "pixels", factor) for factor in AWKWARD_FACTORS),
    Forward(33, 1_601, 70, "ink", "lone"),
    Forward(33, 1_601, 70, "ink"),
    Forward(64, 100, 64, "ink"),
    Forward(64, 4_096, 64, "ruled"),
    *(Frozen(rows, 601, 70, "pixels", centred=True) for rows in (3, 33)),
    *(Gradient(300, 130, 21, "pixels", factor) for factor in (*AWKWARD_FACTORS, "lone")),
    *(Gradient(300, 130, 21, data, centred=each) for data in ("scan", "ink") for each in (False, True)),
    *(Gradient(33, 70, 9, data, accumulate=True) for data in ("floats", "pixels")),
    *(Forward(19, 40, 33, data, activation=each) for each in Activation for data in ("floats", "pixels")),
    *(Backward(19, 40, 33, activation=each) for each in Activation),
    *(Backward(70, 130, 21, factor=factor) for factor in ("sparse", "dead", "heavy")),
    *(kernel(131, 601, 70, "relu") for kernel in (Forward, Gradient)),
    Forward(70, 130, 21, "relu", "broken"),
    Backward(70, 130, 21, factor="broken", activation=Activation.IDENTITY),
    Backward(131, 70, 601, factor="relu"),
    *(Gradient(601, 130, 67, data, "relu", accumulate=True) for data in ("relu", "pixels")),
    *(Gradient(270, 67, outputs, "sparse") for outputs in (1, 4)),
    Forward(5, 40, 1, factor="broken", activation=Activation.RELU),
    Coefficients(209, 20, bias=False),
    Coefficients(1, 1),
    Coefficients(33, 70),
    *(Losses(kind, rows, outputs) for kind in Loss for rows, outputs in [(1, 2), (301, 3), (7, 130)]),
    Losses(Loss.SIGMOID, 2_100, 1),
    *(Losses(kind, 50, 3, spread=10_000) for kind in (Loss.SIGMOID, Loss.SOFTMAX)),
    *(Losses(kind, 50, 3, ceiling=1.5) for kind in Loss),
    *(Losses(kind, 5, 3, broken=True) for kind in (Loss.SIGMOID, Loss.SOFTMAX)),
    *(Update(rule, (50, 19, 3)) for rule in get_args(Rule)),
    Update("sgd", (1, 1, 1), bias=False),
    Update("adam", (203, 70, 67), pixels=True),
    *(Descent(rule, 13, (50, 19, 3), accumulate=True) for rule in get_args(Rule)),
    *(Descent("adam", 37, (203, 70, 67), pixels=True, accumulate=each) for each in (False, True)),
    Descent("sgd", 270, (40, 40, 40), bias=False),
    Gather(1, (1, 1, 1)),
    Gather(20, (8, 8, 3)),
    Gather(20, (1, 1, 37), pixels=False),
    Gather(20, (9, 7, 3), shift=2, mirror=True),
    Gather(20, (5, 6, 1), shift=7, mirror=True),
    Gather(20, (32, 30, 3), window=(20, 24), shift=1, mirror=True),
    Gather(20, (6, 9, 4), window=(6, 4), mirror=True, pixels=False),
    Gather(5, (3, 4, 21), shift=1, mirror=True, pixels=False),
    Dropout(1, 1, 0.1),
    Dropout(70, 33, 0.5, first=2**32 - 100),
    Dropout(70, 33, 0.25, first=660, in_place=True),
]

# Sums long enough to overflow an int32 or drift in a float32, and the shapes of real work.
LARGE_CASES: list[Case] = [
    Forward(7, 211 * 211 * 3, 5, "white", "equal"),
    Forward(7, 211 * 211 * 3, 5, "scan", centred=True),
    Gradient(7, 211 * 211 * 3, 5, "pixels"),
    Forward(70_000, 12, 3, "pixels"),
    Backward(70_000, 12, 3),
    Gradient(70_000, 12, 3, "white", "equal"),
    Gradient(70_000, 12, 3, "floats", "heavy"),
    Losses(Loss.SOFTMAX, 70_000, 10),
    *(kernel(1_024, 12_288, 32, "pixels") for kernel in (Forward, Gradient)),
    *(kernel(256, 12_288, 512, "pixels") for kernel in (Forward, Gradient)),
    *(kernel(1_024, 256, 512, "sparse") for kernel in (Forward, Backward, Gradient)),
    *(kernel(1_024, 256, 512, "relu", "relu") for kernel in (Forward, Backward, Gradient)),
    Update("adam", (12_288, 512, 256), pixels=True),
    Descent("adam", 256, (12_288, 512, 256), pixels=True),
    Descent("nesterov", 3_000, (300, 300, 300), pixels=True, accumulate=True),
    Forward(2, 211 * 211 * 3, 5, "white", "equal"),
    Gather(128, (64, 64, 3), shift=4, mirror=True),
    Dropout(128, 1_024, 0.2),
]
