"""Runs first. If a backend disagrees with the reference, nothing is timed."""

import numpy as np
import pytest

import purrceptron as pc
from bench.contestants import EVERY_PRECISION, working_backends
from purrceptron.conformance import CASES, TOLERANCE, check
from purrceptron.data import draw_pets
from purrceptron.registry import open_backend


@pytest.mark.parametrize(
    "precision", [*EVERY_PRECISION[:2], pytest.param("float64", marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("name", working_backends())
def test_kernels_agree(name, precision):
    backend = open_backend(name, precision)
    for case in CASES:
        check(case, backend)


@pytest.mark.parametrize("name", working_backends())
def test_training_and_prediction_agree(name):
    data = draw_pets(200, seed=0, size=16)
    settings = (pc.Network([20, 7]), pc.Training("sgd", 0.01, epochs=3, batch_size=64))
    model, reference = (pc.train(data, *settings, backend=each) for each in (name, "numpy"))
    np.testing.assert_allclose(model.history.loss, reference.history.loss, rtol=TOLERANCE["float32"])
    np.testing.assert_allclose(
        model.predict_proba(data.x), reference.predict_proba(data.x), atol=TOLERANCE["float32"]
    )
