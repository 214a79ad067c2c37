"""Runs at the edge of the floats' range. The suite turns NumPy's warnings into errors."""

import numpy as np
import pytest

import purrceptron as pc
from purrceptron.errors import DataError, DivergenceError
from tests.engine import by_hand
from tests.engine.samples import finish, first_stack, noise, start_run, train
from tests.engine.tolerances import PROBABILITY

pytestmark = pytest.mark.parametrize("precision", ["float64", "float32"])


@pytest.mark.parametrize("classes", [2, 3])
def test_logits_of_ten_thousand(cpu, precision, classes):
    x, y = np.array([[1.0], [-1.0], [1.0], [-1.0]]), np.array([0, 0, 1, classes - 1])
    data, settings = pc.Dataset(x, y), {"hidden": (), "bias": False, "precision": precision, "epochs": 1}
    weights = np.array([[1e4]] if classes == 2 else [[1e4], [-1e4], [0.0]])
    loss = finish(start_run(data, cpu, weights.ravel(), **settings))
    assert loss == pytest.approx([by_hand.loss([(weights, None)], x, y)])
    model = train(data, cpu, **settings)
    model.set_weights([(weights, None)])
    assert model.predict_proba(x).tolist() == by_hand.probabilities([(weights, None)], x).tolist()


@pytest.mark.parametrize(
    "settings", [{}, {"whiten": 5}, {"whiten": 5, "mirror": True, "adapt": True}], ids=str
)
@pytest.mark.parametrize(
    "x", [np.full((8, 6, 6, 3), 255, np.uint8), np.full((8, 6, 6), 0.1), np.full((8, 5), 0.1)], ids=np.shape
)
def test_constant_samples_give_even_odds(cpu, precision, x, settings):
    model = train(pc.Dataset(x, np.arange(8) % 2), cpu, center=True, precision=precision, **settings)
    assert model.history.loss == pytest.approx([np.log(2)] * 10)
    assert model.predict_proba(x) == pytest.approx(0.5, abs=PROBABILITY)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_dead_layer_learns_nothing_and_harms_nothing(cpu, precision, optimizer):
    data = noise()
    dead = -np.abs(first_stack(data, bias=False).values).astype(precision)
    run = start_run(data, cpu, dead, bias=False, precision=precision, optimizer=optimizer, form="direct")
    assert finish(run) == pytest.approx([np.log(2)] * 10)
    np.testing.assert_array_equal(run.trainer.values(), dead)


@pytest.mark.parametrize(
    "settings", [{"form": "direct"}, {"form": "gram"}, {"batch_size": 7, "validation_fraction": 0.2}], ids=str
)
def test_divergence_ends_the_run_with_advice(cpu, precision, settings):
    with pytest.raises(DivergenceError, match=r"by epoch \d+\. Try a learning rate well below 1e\+20"):
        train(noise(), cpu, precision=precision, learning_rate=1e20, weight_decay=1, epochs=40, **settings)


@pytest.mark.parametrize("settings", [{}, {"center": True}, {"whiten": 2}], ids=str)
@pytest.mark.parametrize("count", [1, 5])
def test_samples_too_large_to_predict_are_an_error(cpu, precision, count, settings):
    model = train(noise(shape=(40,), pixels=False), cpu, hidden=(), precision=precision, **settings)
    model.set_weights([(1e10 * abs(weights), bias) for weights, bias in model.get_weights()])
    with pytest.raises(DataError, match="overflow"):
        model.predict_proba(np.full((count, 40), 1.7e308))


@pytest.mark.parametrize("form", ["direct", "gram"])
def test_samples_too_large_to_train_on_are_an_error(cpu, precision, form):
    data = noise(pixels=False)
    with pytest.raises(DivergenceError, match="inputs of a smaller scale"):
        train(pc.Dataset(data.x * 1e300, data.y), cpu, precision=precision, form=form)
