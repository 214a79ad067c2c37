"""The default recipe on other people's data, with no settings."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

import purrceptron as pc
from tests.engine.samples import noise, rings, train


def arrows(count=400, size=32):
    """Arrows that point left or right, anywhere near the middle: each class is the other's mirror image."""
    random = np.random.default_rng(0)
    y = np.arange(count) % 2
    down, across = np.indices((size, size))[:, None] - size // 2 + random.integers(-3, 4, (2, count, 1, 1))
    across = across * (2 * y - 1)[:, None, None]
    shaft, head = (abs(down) < 2) & (abs(across) < 9), (across > 2) & (abs(down) < 10 - across)
    x = 150 * (shaft | head)[..., None] + random.integers(0, 100, (count, size, size, 3))
    return pc.Dataset(x.astype(np.uint8), y, ["left", "right"])


def by_default(data):
    seen, unseen = pc.split(data, 0.25, seed=0)
    model = pc.train(seen, backend="numba")
    return model, model.evaluate(unseen)


def test_arrows_are_not_mirrored():
    model, evaluation = by_default(arrows())
    assert evaluation.accuracy >= 0.95
    assert not model.recipe.training.mirror
    assert "Mirroring is off, as it changes the class" in model.history.decisions[-1]


def test_digits_are_not_mirrored():
    digits = load_digits()
    model, evaluation = by_default(pc.Dataset(digits.images / 16, digits.target))
    assert evaluation.accuracy >= 0.97  # what logistic regression reaches
    assert not model.recipe.training.mirror


def test_a_table_in_mixed_units_is_only_standardised():
    x, y = load_breast_cancer(return_X_y=True)
    model, evaluation = by_default(pc.Dataset(x, y))
    assert evaluation.accuracy >= 0.95
    assert "no images" in model.history.decisions[0]
    assert (model.intake.views, model.stack.projection) == (None, None)


@pytest.mark.parametrize(
    "data",
    [rings([25, 25]), rings([60, 60], channels=1), rings([30] * 10, size=32), rings([20, 400])],
    ids=["50 images", "grey", "ten classes", "1:20"],
)
def test_every_class_is_learnt_and_symmetry_is_used(data):
    model, evaluation = by_default(data)
    assert min(evaluation.recalls.values()) >= 0.95
    assert model.recipe.training.mirror


@pytest.mark.parametrize(
    ("count", "shape"), [(2, (8, 8, 3)), (3, (1, 1)), (5, (1, 40, 2)), (9, (70, 33, 4)), (4, (2, 3, 4, 5))]
)
def test_the_least_and_oddest_data_still_trains(cpu, count, shape):
    data, settings = noise(count, shape), pc.load_recipe("default").settings() | {"epochs": 2}
    assert train(data, cpu, **settings).predict_proba(data.x).sum(axis=1) == pytest.approx(np.ones(count))


def test_decisions_are_logged(caplog):
    with caplog.at_level("INFO", "purrceptron"):
        model = train(noise(), adapt=True, mirror=True)
    assert caplog.messages == model.history.decisions
    assert caplog.messages[0].startswith("Mirroring is off, as nothing shows")
