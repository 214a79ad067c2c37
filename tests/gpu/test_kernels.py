"""Each kernel against the reference."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from purrceptron.conformance import CASES, LARGE_CASES, Backward, Forward, Gradient, Rig, check
from purrceptron.conformance.elementwise import Gather
from purrceptron.contract import Activation
from purrceptron_cupy import CupyBackend
from purrceptron_cupy.products import Paths
from tests.gpu.ways import WAYS, open_way

# What the common table does not reach: split depths with every ending, and both ways to copy a sample.
OWN_CASES = [
    Forward(130, 1_040, 33, "scan", centred=True, activation=Activation.TANH),
    Forward(3, 4_500, 2, centred=True, activation=Activation.RELU),
    Backward(5, 9, 700, activation=Activation.LOGISTIC),
    Gradient(700, 144, 33, "scan", "heavy", centred=True, accumulate=True),
    Gradient(4_500, 6, 3, centred=True, accumulate=True),
    Gradient(600, 16, 4, "pixels", "broken"),
    Gather(3, (40, 40, 3)),
    Gather(9, (4, 4, 3), window=(2, 4)),
]
CUBLAS_CASES = [
    Forward(600, 520, 440, activation=Activation.TANH),
    Forward(600, 520, 440, bias=False),
    Backward(600, 440, 520),
    Gradient(600, 520, 440),
    Gradient(600, 520, 440, accumulate=True, bias=False),
]


@pytest.mark.parametrize(
    ("way", "calls"),
    [
        *((way, "replayed") for way in WAYS),
        *(pytest.param(way, "direct", marks=[pytest.mark.slow] * ("plain" in way)) for way in WAYS),
    ],
)
def test_every_case(card, way, calls):
    backend = open_way(way)
    for case in CASES + OWN_CASES:
        check(case, backend, replayed=calls == "replayed")


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_large_cases(card, way):
    backend = open_way(way)
    for case in LARGE_CASES:
        work = np.prod([getattr(case, size, 1) for size in ("rows", "inputs", "outputs")])
        if (
            card.name != "Shim" or backend.paths.integer or work < 2**28
        ):  # the shim takes minutes over the rest
            check(case, backend, replayed=True)


@pytest.mark.parametrize("way", ["float32-tensor", "float32-plain"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    kernel=st.sampled_from([Forward, Backward, Gradient]),
    shape=st.tuples(st.integers(1, 300), st.integers(1, 300), st.integers(1, 70)),
    data=st.sampled_from(["floats", "pixels"]),
    centred=st.booleans(),
)
def test_any_shape(card, way, kernel, shape, data, centred):
    check(kernel(*shape, data, centred=centred), open_way(way))


@pytest.mark.parametrize("precision", ["float64", "float32", "mixed"])
def test_cublas_takes_large_plain_products(card, precision):
    asked = []
    paths = Paths(tf32=card.has_tensor_cores and precision != "float64", cublas=lambda: not asked.append(1))
    backend = CupyBackend(precision, paths)
    for case in CUBLAS_CASES:
        check(case, backend, replayed=True)
    check(Forward(64, 512, 32), backend)
    assert len(asked) == len(CUBLAS_CASES)


@pytest.mark.parametrize("way", ["float32-tensor", "float64-plain"])
def test_split_sums_give_the_same_bits_again(card, way):
    backend = open_way(way)
    trials = [Gradient(1_500, 48, 5, "pixels").prepare(Rig(backend)) for _ in range(2)]
    trials[0].run()
    backend.capture(trials[1].run)(3)
    for first, second in zip(*(trial.outputs for trial in trials), strict=True):
        assert backend.read(first.buffer).tobytes() == backend.read(second.buffer).tobytes()
