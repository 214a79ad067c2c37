"""Small data sets, and short ways to train on them."""

import signal
from dataclasses import replace

import numpy as np
import pytest

import purrceptron as pc
from purrceptron.recipes import BLANK
from purrceptron.registry import open_backend
from purrceptron.training.preparation import fit_intake, initial_stack
from purrceptron.training.run import Run


def noise(count=30, shape=(6, 5, 3), classes=2, pixels=True, seed=0):
    """Samples that say nothing of their labels."""
    x = np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)
    return pc.Dataset(x if pixels else x / 64 - 1, np.arange(count) % classes, range(classes))


def rings(counts, size=16, channels=3, seed=0):
    """Noisy images of a ring, whose radius tells the class."""
    y = np.arange(len(counts)).repeat(counts)
    radius = np.hypot(*(np.indices((size, size)) - (size - 1) / 2))
    ring = np.abs(radius - np.linspace(2, size / 2 - 1, len(counts))[y, None, None]) < 1
    x = 100 * ring[..., None] + np.random.default_rng(seed).integers(0, 150, (len(y), size, size, channels))
    return pc.Dataset((x if channels > 1 else x[..., 0]).astype(np.uint8), y)


def recipe_of(**settings):
    return BLANK.changed(**{"hidden": (9, 4), "epochs": 10, "precision": "float64"} | settings)


def train(data, backend="numpy", options=None, **settings):
    recipe = recipe_of(**settings)
    return pc.train(data, recipe.network, recipe.training, backend=backend, **options or {})


def first_stack(data, **settings):
    """The network that `train` starts from."""
    recipe = recipe_of(**settings)
    return initial_stack(fit_intake(data, recipe).prepare(data.x), len(data.classes), recipe)


def start_run(data, backend, values=None, **settings):
    """The loop beneath `train`, which takes any weights and even a single sample."""
    recipe, stack = recipe_of(**settings), first_stack(data, **settings)
    stack = stack if values is None else replace(stack, values=values)
    samples, opened = (
        fit_intake(data, recipe).prepare(data.x),
        open_backend(backend, recipe.training.precision),
    )
    return Run(opened, stack, samples, data.y, len(data.classes), recipe.training)


def finish(run):
    """Return the loss of every step."""
    return np.concatenate(list(run.trainer.run(run, run.training.epochs)))


def interrupt(data, checkpoint, epoch, backend="numpy", **settings):
    """Train, or resume if there is a checkpoint, and press Ctrl-C at this epoch. Return the exception."""

    def press(now):
        if now.epoch >= epoch:
            signal.raise_signal(signal.SIGINT)

    options = {"callback": press, "checkpoint": checkpoint, "resume": checkpoint.exists()}
    with pytest.raises(pc.Interrupted) as caught:
        train(data, backend, options, **settings)
    return caught.value
