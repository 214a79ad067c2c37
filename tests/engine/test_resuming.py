"""Ctrl-C, checkpoints, and going on from them."""

import pickle
import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import purrceptron as pc
from purrceptron.core import trainer
from purrceptron.errors import FileError, SettingsError
from tests.engine.samples import interrupt, noise, train

BATCHES = {"batch_size": 7, "precision": "float32"}
RUNS = {
    "plain": {},
    "gram": {"form": "gram", "momentum": 0.9, "weight_decay": 0.1, "center": True, "precision": "float32"},
    "adamw": BATCHES | {"optimizer": "adamw", "weight_decay": 0.1, "schedule": "one-cycle", "dropout": 0.2},
    "augmented": BATCHES | {"crop": 0.8, "shift": 1, "mirror": True, "whiten": 5, "precision": "mixed"},
    "adapted": BATCHES | {"mirror": True, "adapt": True},
    "validated": BATCHES | {"optimizer": "adam", "validation_fraction": 0.3, "patience": 5, "epochs": 99},
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SPAN_SECONDS", 0)  # the host sees every step
    return tmp_path / "checkpoint.h5"


@pytest.mark.parametrize("run", RUNS)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(cpu, path, run):
    data, settings = noise(), RUNS[run]
    interrupt(data, path, 0.3, cpu, **settings)
    interrupt(data, path, 4.5, cpu, **settings)
    resumed = train(data, cpu, {"checkpoint": path, "resume": True}, **settings)
    unbroken = train(data, cpu, **settings)
    assert resumed.history == unbroken.history
    assert_array_equal(resumed.stack.values, unbroken.stack.values)
    assert_array_equal(resumed.predict_proba(data.x), unbroken.predict_proba(data.x))
    assert not path.exists()


@pytest.mark.parametrize("form", ["direct", "gram"])
def test_ctrl_c_leaves_the_model_so_far(cpu, path, form):
    data = noise()
    stopped = interrupt(data, path, 3, cpu, form=form)
    assert str(stopped) == "Training was interrupted after 3 epochs."
    assert_array_equal(stopped.model.stack.values, train(data, cpu, epochs=3, form=form).stack.values)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_interruption_can_travel_from_a_worker(path):
    stopped = interrupt(noise(), path, 3)
    copy = pickle.loads(pickle.dumps(stopped))
    assert (str(copy), copy.model.history) == (str(stopped), stopped.model.history)


def test_a_second_ctrl_c_acts_at_once(path):
    def twice(_):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        train(noise(), options={"callback": twice, "checkpoint": path})
    assert (caught.type, path.exists()) == (KeyboardInterrupt, False)


@pytest.mark.parametrize("epoch", [1, 10], ids=["early", "at the very end"])
def test_a_crash_leaves_the_last_timed_checkpoint(path, epoch, monkeypatch):
    monkeypatch.setattr("purrceptron.training.session.CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr("purrceptron.training.session.CHECKPOINT_SHARE", np.inf)
    data, seen = noise(), []
    with pytest.raises(ZeroDivisionError):
        train(data, options={"callback": lambda now: 1 / (now.epoch - epoch), "checkpoint": path})
    resumed = train(data, options={"callback": seen.append, "checkpoint": path, "resume": True})
    assert [now.epoch for now in seen] == list(range(epoch + 1, 11))
    assert_array_equal(resumed.stack.values, train(data).stack.values)


@pytest.mark.parametrize(
    ("data", "settings", "difference"),
    [
        (noise(), {"learning_rate": 0.5}, "learning_rate was 0.01 and is now 0.5"),
        (noise(), {"hidden": [9]}, r"hidden was \[9, 4\] and is now \[9\]"),
        (noise(seed=1), {}, "the samples' checksum"),
        (noise(31), {}, "the samples' shape"),
        (pc.Dataset(noise().x, 1 - noise().y), {}, "the labels' checksum"),
        (pc.Dataset(noise().x, noise().y, ["cat", "dog"]), {}, "classes"),
    ],
)
def test_the_checkpoint_of_another_run_is_refused_and_kept(path, data, settings, difference):
    interrupt(noise(), path, 1)
    before = path.read_bytes()
    with pytest.raises(SettingsError, match=difference):
        train(data, options={"checkpoint": path, "resume": True}, **settings)
    assert path.read_bytes() == before


def test_resuming_needs_a_checkpoint(path):
    with pytest.raises(SettingsError, match="needs the path"):
        train(noise(), options={"resume": True})
    with pytest.raises(FileError, match="does not exist"):
        train(noise(), options={"checkpoint": path, "resume": True})


def test_a_checkpoint_never_replaces_a_model(path):
    train(noise()).save(path)
    with pytest.raises(FileError, match="not a checkpoint"):
        train(noise(), options={"checkpoint": path})
