"""Using a trained model."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.stats import binomtest

import purrceptron as pc
from purrceptron.errors import DataError, SettingsError
from tests.engine import by_hand
from tests.engine.samples import noise, train
from tests.engine.tolerances import PROBABILITY, ROUNDING

PETS = pc.Dataset(noise(shape=(8, 8, 3)).x, np.arange(30) % 3, ["dog", "cat", "émeu"])
KINDS = {
    "plain": (PETS, {"bias": False}),
    "transformed": (PETS, {"resolution": 4, "crop": 0.75, "mirror": True, "whiten": 5, "precision": "mixed"}),
    "table": (noise(shape=(7,), pixels=False), {"center": True, "validation_fraction": 0.2}),
    "float images": (noise(shape=(6, 5), pixels=False), {"center": True, "precision": "float32"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_or_pickled_model_is_the_same_on_any_backend(cpu, kind, tmp_path):
    data, settings = KINDS[kind]
    model = train(data, cpu, **settings)
    expected = model.predict_proba(data.x)
    for copy in (pc.load_model(model.save(tmp_path / "model.h5")), pickle.loads(pickle.dumps(model))):
        assert (copy.classes, copy.recipe, copy.history) == (model.classes, model.recipe, model.history)
        assert_array_equal(copy.predict_proba(data.x, backend=cpu), expected)
        for backend in ("numpy", "numba"):
            assert_allclose(copy.predict_proba(data.x, backend=backend), expected, atol=PROBABILITY)


@pytest.mark.parametrize("count", [0, 1, 2, 5, 37, 8_193, 32_769])
def test_any_number_of_samples(cpu, count):
    model, x = train(noise(shape=(2, 2, 3)), cpu), noise(32_769, (2, 2, 3)).x
    expected = by_hand.probabilities(model.get_weights(), by_hand.floats(x))[:count]
    assert_allclose(model.predict_proba(x[:count]), expected, rtol=ROUNDING)
    assert model.predict(x[:count]).tolist() == expected.argmax(axis=1).tolist()


def test_a_refused_batch_leaves_nothing_behind(cpu):
    data = noise(40, (7,), pixels=False)
    model = train(data, cpu, precision="float32")
    expected = model.predict_proba(data.x[:37])
    with pytest.raises(DataError, match="overflow"):
        model.predict_proba(np.full((40, 7), 1e300))  # 37 rows and 40 share a buffer
    assert_array_equal(model.predict_proba(data.x[:37]), expected)


def test_a_model_keeps_no_samples_that_it_has_seen(cpu):
    model, x = train(noise(shape=(2, 2, 3)), cpu), np.zeros((2_000_000, 2, 2, 3), np.uint8)
    model.predict_proba(x)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_paths_and_pillow_images(tmp_path):
    model, images = train(PETS), [Image.fromarray(pixels) for pixels in PETS.x[:2]]
    paths, expected = [tmp_path / "b.png", tmp_path / "a.png"], model.predict_proba(PETS.x[:2])
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    for both in (images, paths, (str(paths[0]), images[1])):
        assert_array_equal(model.predict_proba(both), expected)
        assert_allclose(model.predict_proba(both[0]), expected[:1], rtol=ROUNDING)
    paths[0].write_bytes(b"")
    with pytest.raises(DataError, match=r"Cannot read .*b\.png"):
        model.predict(paths)


def test_a_model_of_floats_takes_no_photos():
    with pytest.raises(DataError, match="arrays and not photos"):
        train(noise(pixels=False)).predict(Image.new("RGB", (5, 6)))


def test_the_summary():
    data, settings = KINDS["transformed"]
    assert repr(train(data, **settings)).splitlines() == [
        "Model of 3 classes, with 109 parameters",
        "  input    8×8×3 pixels",
        "  reduce   by 2",
        "  views    8 of 3×3×3",
        "  whiten   27 → 5",
        "  dense    5 → 9, relu",
        "  dense    9 → 4, relu",
        "  dense    4 → 3, softmax",
    ]


def test_weights_are_copied_out_and_in(cpu):
    model, other = (train(PETS, cpu, seed=seed, precision="float32") for seed in (0, 1))
    model.predict(PETS.x)  # its weights are now packed on the device
    model.set_weights(layers := other.get_weights())
    layers[0].weights[...] = 0
    assert model.get_weights()[0].weights.all()
    assert_array_equal(model.predict_proba(PETS.x), other.predict_proba(PETS.x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights, bias: (weights.T, bias), "shapes"),
        (lambda weights, bias: (weights, None), "shapes"),
        (lambda weights, bias: (weights, bias * np.nan), "finite"),
        (lambda weights, bias: (weights, np.full(bias.shape, 1e300)), "finite"),
    ],
)
def test_wrong_weights_change_nothing(change, message):
    model = train(PETS, precision="float32")
    before = model.predict_proba(PETS.x)
    with pytest.raises(SettingsError, match=message):
        model.set_weights([change(*layer) for layer in model.get_weights()])
    assert_array_equal(model.predict_proba(PETS.x), before)


def test_evaluation_matches_classes_by_name():
    model = train(PETS, optimizer="adam", epochs=20, center=True, learning_rate=0.003)
    names = np.array(PETS.classes)[PETS.y]
    evaluation = model.evaluate(pc.Dataset(PETS.x, names))  # its classes are sorted, unlike the model's
    said, given = model.predict(PETS.x), model.predict_proba(PETS.x)[np.arange(30), PETS.y]
    confusion = [
        [np.sum((names == row) & (said == column)) for column in PETS.classes] for row in PETS.classes
    ]
    assert (evaluation.confusion, evaluation.accuracy) == (confusion, np.mean(said == names))
    assert evaluation.soft_accuracy == pytest.approx(given.mean())


@pytest.mark.parametrize(("right", "wrong"), [(0, 5), (5, 0), (36, 14), (3_750, 1_250)])
def test_the_interval_is_wilsons(right, wrong):
    expected = binomtest(right, right + wrong).proportion_ci(method="wilson")
    assert pc.Evaluation(("a", "b"), [[right, wrong], [0, 0]], 0.5).interval == pytest.approx(
        expected, abs=1e-7
    )


@pytest.mark.parametrize(
    ("confusion", "beats"),
    [([[95, 0], [5, 0]], False), ([[3, 2], [2, 3]], False), ([[70, 30], [40, 60]], True)],
)
def test_beating_a_guess(confusion, beats):
    assert pc.Evaluation(("a", "b"), confusion, 0.5).beats_guessing == beats
