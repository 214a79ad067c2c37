"""Files whose checksum holds but whose contents do not fit together. Kernels trust their shapes."""

import copy
from contextlib import suppress

import numpy as np
import pytest

import purrceptron as pc
from purrceptron.errors import FileError
from purrceptron.storage import kind_of, read_file, write_file
from purrceptron_numpy import NumpyBackend
from tests.engine.samples import interrupt, noise, train

IMAGES, TABLE = noise(shape=(8, 8, 1), classes=3), noise(shape=(7,), pixels=False)
RUN = {"optimizer": "adam", "batch_size": 8, "validation_fraction": 0.2, "epochs": 3}
SOURCES = {
    "images": (IMAGES, RUN | {"resolution": 4, "crop": 0.75, "mirror": True, "whiten": 5}),
    "whole images": (IMAGES, RUN | {"center": True}),
    "table": (TABLE, RUN | {"center": True}),
    "gram": (IMAGES, {"form": "gram", "momentum": 0.5, "epochs": 3}),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The path of a model and of a checkpoint for each source."""
    paths = {}
    for source, (data, settings) in SOURCES.items():
        folder = tmp_path_factory.mktemp("original")
        model = interrupt(data, folder / "checkpoint", 1.2, **settings).model
        paths |= {
            (source, "checkpoint"): folder / "checkpoint",
            (source, "model"): model.save(folder / "model"),
        }
    return paths


def forge(original, path, changes):
    """Each change is a value, a function of the old value, or None to remove it."""
    kind = kind_of(original)
    metadata, arrays = read_file(original, kind, 1)
    fields = metadata.get("model", metadata)
    for name, change in changes.items():
        place = next(
            (each for each in (fields, fields["history"], fields["settings"]) if name in each), arrays
        )
        place[name] = change(place[name]) if callable(change) else change
    arrays = {name: array for name, array in arrays.items() if array is not None}
    path.unlink(missing_ok=True)
    return write_file(path, kind, 1, metadata, arrays)


def resume(source, path, backend="numpy"):
    data, settings = SOURCES[source]
    return train(data, backend, {"checkpoint": path, "resume": True}, **settings)


def shorter(array):
    return array[..., :-1]


@pytest.mark.parametrize(
    ("source", "changes"),
    [
        *(("images", {name: shorter}) for name in ("weights_0", "bias_1", "offset", "projection", "views")),
        *(("images", {name: None}) for name in ("weights_2", "bias_0", "projection", "views")),
        ("images", {"classes": ["a", "b"]}),
        ("images", {"classes": ["a", "b", "a"]}),
        ("images", {"widths": [5, 9, 3]}),
        ("images", {"window": [9, 1, 1]}),
        ("images", {"window": [3, 1, 3]}),
        ("images", {"reduction": 9}),
        ("images", {"scale": np.inf}),
        ("images", {"epochs": 0}),
        ("images", {"weights_1": lambda weights: weights * np.nan}),
        ("images", {"weights_1": lambda weights: weights.astype(int)}),
        ("images", {"weights_1": lambda weights: weights.astype(np.float16)}),
        ("images", {"views": lambda views: views + 2**31 - 2}),
        ("images", {"views": lambda views: views - 1}),
        ("whole images", {"shape": [9, 8, 1]}),
        ("whole images", {"reduction": 2}),
        ("whole images", {"mean": np.zeros(64), "spread": np.ones(64)}),
        ("table", {"mean": shorter}),
        ("table", {"spread": None}),
        ("table", {"spread": np.zeros(7)}),
        ("table", {"pixels": True}),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_an_inconsistent_model_is_refused(originals, source, changes, tmp_path):
    with pytest.raises(FileError, match="malformed"):
        pc.load_model(forge(originals[source, "model"], tmp_path / "forged", changes))


@pytest.mark.parametrize(
    ("source", "changes"),
    [
        *(("images", {name: shorter}) for name in ("trainer_values", "trainer_moments", "best_values")),
        ("images", {"trainer_values": np.zeros(1)}),
        ("images", {"trainer_values": lambda values: values * np.nan}),
        ("images", {"trainer_moments": lambda moments: moments[:1]}),
        ("images", {"trainer_epoch_losses": np.ones(9)}),
        ("images", {"trainer_epoch_losses": np.ones((1, 1))}),
        ("images", {"trainer_batch_losses": np.ones(3)}),
        ("images", {"scores": []}),
        ("images", {"scores": [{"epoch": 7, "accuracy": 1.0}]}),
        ("images", {"epochs": 10**9}),
        ("images", {"pixels": False}),
        ("images", {"shape": [9, 9, 1]}),
        (
            "images",
            {
                "classes": ["a", "b"],
                "widths": [5, 9, 4, 1],
                "weights_2": np.ones((1, 4)),
                "bias_2": np.ones(1),
            },
        ),
        ("gram", {"trainer_values": shorter}),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_an_inconsistent_checkpoint_is_refused(originals, source, changes, tmp_path):
    with pytest.raises(FileError, match="malformed"):
        resume(source, forge(originals[source, "checkpoint"], tmp_path / "forged", changes))


class Wary(NumpyBackend):
    """Fails where NumPy would broadcast and a compiled kernel would leave its buffers."""

    def layer_forward(self, layer, inputs, activation, out):
        assert (out.shape[1], inputs.shape[1]) == layer.weights.shape
        super().layer_forward(layer, inputs, activation, out)

    def loss(self, kind, logits, targets, *rest):
        assert logits.shape[1] == targets.values.shape[1]
        super().loss(kind, logits, targets, *rest)


def mutated(value, random):
    """Return the value with one part of it changed."""
    if isinstance(value, np.ndarray):
        choices = [None, value[1:], value.T, value[None], 0 * value, -value, value + 1, np.array(1.0)]
        choices += [value.astype(kind) for kind in ("f2", "f4", ">f8", "i8", "?")]
    elif isinstance(value, dict | list) and value and random.random() < 0.8:
        value, keys = copy.copy(value), list(value) if isinstance(value, dict) else range(len(value))
        key = keys[random.integers(len(keys))]
        value[key] = mutated(value[key], random)
        return value
    else:
        choices = [None, True, False, -1, 0, 1, 2, 3, 9, 0.5, 1e300, 2**31, 2**70, "", "sgd", [], [1], {}]
    return choices[random.integers(len(choices))]


@pytest.mark.parametrize("count", [100, pytest.param(5_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["model", "checkpoint"])
def test_any_mutation_gives_our_own_error_or_a_working_model(originals, kind, count, tmp_path):
    random, worked = np.random.default_rng(0), 0
    for source in random.choice(list(SOURCES), count):
        metadata, arrays = read_file(originals[source, kind], kind, 1)
        place = arrays if random.random() < 0.5 else metadata.get("model", metadata)
        name = random.choice(list(place))
        path = forge(originals[source, kind], tmp_path / "forged", {name: mutated(place[name], random)})
        with suppress(pc.PurrceptronError):
            model = (
                resume(source, path, Wary()) if kind == "checkpoint" else pc.load_model(path, backend=Wary())
            )
            assert model.predict_proba(SOURCES[source][0].x).sum(axis=1) == pytest.approx(1), (source, name)
            worked += 1
    assert 0 < worked < count
