"""The Gram form, chunks and the host's pauses are ways to the same result."""

import numpy as np
import pytest

from purrceptron.conformance import relative_error
from purrceptron.core import gram, trainer
from purrceptron.errors import SettingsError
from purrceptron.registry import open_backend
from tests.engine.samples import first_stack, noise, train
from tests.engine.tolerances import CHANGE, ROUNDING

EVERYTHING = {"momentum": 0.8, "weight_decay": 0.3, "center": True, "dropout": 0.2, "balance_classes": True}


def assert_same_run(model, expected, start, tolerance=CHANGE["float64"]):
    assert relative_error(np.array(model.history.loss), np.array(expected.history.loss)) < tolerance
    assert relative_error(model.stack.values - start, expected.stack.values - start) < tolerance


@pytest.mark.parametrize("pixels", [True, False], ids=["pixels", "floats"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bias": False},
        {"hidden": ()},
        {"resolution": 2},
        {"schedule": "one-cycle", "label_smoothing": 0.1},
        {"precision": "float32"},
        *({name: value} for name, value in EVERYTHING.items()),
        EVERYTHING,
    ],
    ids=", ".join,
)
def test_the_gram_form_follows_the_direct_one(cpu, settings, pixels, monkeypatch):
    monkeypatch.setattr(gram, "BLOCK_VALUES", 1)  # several blocks, one of which straddles X and W₀
    data = noise(29, classes=3, pixels=pixels)
    model = train(data, cpu, form="gram", **settings)
    direct = train(data, form="direct", **settings | {"precision": "float64"})
    assert (model.history.form, direct.history.form) == ("gram", "direct")
    assert model.stack.values.dtype == settings.get("precision", "float64")
    assert_same_run(
        model, direct, first_stack(data, **settings).values, CHANGE[model.stack.values.dtype.name]
    )


@pytest.mark.parametrize(
    ("settings", "need"),
    [
        ({"optimizer": "adam"}, "sgd"),
        ({"batch_size": 5}, "full batch"),
        ({"mirror": True}, "without augmentation"),
        ({"shift": 1}, "without augmentation"),
        ({"crop": 0.5}, "without augmentation"),
        ({"whiten": 3}, "no whitening"),
        ({"validation_fraction": 0.2}, "no validation"),
    ],
)
def test_the_gram_form_is_refused_or_passed_over_where_it_would_be_wrong(settings, need):
    data = noise(10, (32, 32, 3))
    with pytest.raises(SettingsError, match=need):
        train(data, form="gram", **settings)
    assert train(data, epochs=30, **settings).history.form == "direct"


def test_auto_takes_the_gram_form_for_few_large_samples_only():
    assert train(noise(10, (32, 32, 3)), epochs=30).history.form == "gram"
    assert train(noise(1_000, (2, 2, 3)), epochs=30).history.form == "direct"


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize(
    "settings", [{}, {"batch_size": 17, "mirror": True, "shift": 1, "whiten": 5}], ids=["whole", "batches"]
)
def test_chunks_change_nothing_beyond_rounding(cpu, settings, rows):
    class Chunked(type(open_backend(cpu))):
        def chunk_rows(self, *_):
            return rows

    data, settings = noise(130, classes=3), EVERYTHING | settings | {"epochs": 3}
    model, whole = train(data, Chunked(), **settings), train(data, **settings)
    assert_same_run(model, whole, first_stack(data, **settings).values)
    assert model.predict_proba(data.x) == pytest.approx(whole.predict_proba(data.x), rel=ROUNDING)


@pytest.mark.parametrize("batch_size", [None, 1], ids=["long run", "long epoch"])
def test_where_the_host_pauses_changes_no_bit(cpu, batch_size, monkeypatch):
    """Both runs have more steps between scores than the step tables have rows."""
    data = noise(300 if batch_size else 5, (4,))
    settings = {"epochs": 2 if batch_size else 5_200, "batch_size": batch_size, "schedule": "one-cycle"}
    runs = []
    for seconds in (0, 1e6):
        monkeypatch.setattr(trainer, "SPAN_SECONDS", seconds)
        runs.append(train(data, cpu, optimizer="adam", hidden=[3], **settings))
    assert runs[0].history == runs[1].history
    np.testing.assert_array_equal(runs[0].stack.values, runs[1].stack.values)
