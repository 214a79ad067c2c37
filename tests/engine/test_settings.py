"""Settings, recipes and the choice of backend."""

import numpy as np
import pytest

import purrceptron as pc
from purrceptron import registry
from purrceptron.errors import BackendError, DataError, SettingsError
from purrceptron.recipes import BLANK, RECIPES, recipe_text
from purrceptron_numpy import NumpyBackend
from tests.engine.samples import noise, train

WRONG = {
    "hidden": [[0], [-1], [2.5], 20, "20,7", None, [[3]]],
    "bias": ["no", None],
    "crop": [0, 1.1],
    "whiten": [0, True],
    "learning_rate": [0, -1, np.nan, np.inf, "0.1", object()],
    "epochs": [0, 2.5, None],
    "batch_size": [0, "full"],
    "seed": [-1, 2**32, None],
    "momentum": [1, -0.1],
    "weight_decay": [-1, np.nan],
    "dropout": [1, np.nan],
    "shift": [-1, 10**9],
    "validation_fraction": [1],
}


@pytest.mark.parametrize("name", WRONG)
def test_a_value_out_of_range_is_named(name):
    for value in WRONG[name]:
        with pytest.raises(SettingsError, match=f"^{name} cannot be"):
            BLANK.changed(**{name: value})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "rmsprop"}, "Choose from adam, adamw, sgd"),
        ({"patience": 3}, "needs a validation_fraction"),
        ({"optimizer": "adam", "momentum": 0.9}, "belongs to sgd"),
        ({"mirror": True}, r"mirror needs images.*\(7,\)"),
        ({"crop": 0.5}, "crop needs images"),
    ],
)
def test_settings_that_do_not_fit_are_explained(settings, message):
    with pytest.raises(SettingsError, match=message):
        train(noise(shape=(7,)), **settings)


def test_numpys_values_become_plain_ones():
    recipe = BLANK.changed(
        hidden=np.array([4, 2]), epochs=np.int64(3), dropout=np.float32(0.5), bias=np.False_
    )
    assert repr(recipe) == repr(BLANK.changed(hidden=(4, 2), epochs=3, dropout=0.5, bias=False))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([BLANK], "network must be a Network, not a Recipe"),
        ([pc.Training()], "network must be a Network, not a Training"),
        ([pc.Network(), {"epochs": 3}], "training must be a Training, not a dict"),
    ],
)
def test_train_explains_misplaced_arguments(arguments, message):
    with pytest.raises(SettingsError, match=message):
        pc.train(noise(), *arguments)


def test_train_explains_unusable_data():
    with pytest.raises(DataError, match="takes a Dataset"):
        pc.train(noise().x, noise().y)
    with pytest.raises(DataError, match="only one class"):
        pc.train(noise(classes=1))


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_survives_its_file(name, tmp_path):
    (path := tmp_path / "recipe.toml").write_bytes(recipe_text(pc.load_recipe(name)))
    assert pc.load_recipe(path) == RECIPES[name]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"rate = 1", "'rate' is no setting"),
        (b"self = 1", "'self' is no setting"),
        (b"epochs = 'many'", "epochs cannot be 'many'"),
        (b"epochs: 3", "should be TOML"),
        (b"\xff\xfe\x00", "should be TOML"),
    ],
)
def test_a_wrong_recipe_file_is_explained(content, message, tmp_path):
    (path := tmp_path / "recipe.toml").write_bytes(content)
    with pytest.raises(SettingsError, match=message):
        pc.load_recipe(path)


def test_an_unknown_recipe_lists_the_known_ones():
    with pytest.raises(SettingsError, match="default, thorough, cat-vs-noncat, dogs-vs-cats"):
        pc.load_recipe("cats")


@pytest.mark.parametrize(
    ("argument", "variable", "chosen"),
    [(None, " NumPy ", "numpy"), ("numba", "numpy", "numba"), (NumpyBackend(), "numba", "numpy")],
)
def test_the_argument_comes_before_the_variable(argument, variable, chosen, monkeypatch):
    monkeypatch.setenv("PURRCEPTRON_BACKEND", variable)
    assert train(noise(), argument).history.backend == chosen


def test_an_unknown_backend_lists_the_known_ones():
    with pytest.raises(BackendError, match=r"Unknown backend 'tpu'\. Choose from auto, .*numba, numpy"):
        train(noise(), "tpu")


def test_only_auto_passes_over_a_broken_backend_and_says_so_once(monkeypatch, caplog):
    monkeypatch.setattr(registry, "_passed_over", {"cupy"})
    assert registry.open_backend().name == "numba"
    monkeypatch.setattr("purrceptron_numba.NumbaBackend.choose_target", lambda _: 1 / 0)
    with pytest.raises(BackendError, match="numba backend cannot run: ZeroDivisionError"):
        registry.open_backend("numba")
    assert [registry.open_backend().name for _ in range(2)] == ["numpy"] * 2
    assert caplog.text.count("Passing over the numba backend") == 1
