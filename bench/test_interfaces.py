"""The workloads as users run them: all of `pc.train`, or the whole command, divided by its steps."""

import json
from contextlib import nullcontext

import numpy as np
import pytest

import purrceptron as pc
from bench.test_commands import run
from bench.workloads import WORKLOADS
from purrceptron.recipes import recipe_text

pytestmark = pytest.mark.thorough

EPOCHS = {"small": 40_000, "narrow": 100, "deep": 40, "mini": 25, "wide": 5}  # about five seconds of each


@pytest.mark.parametrize("interface", ["pc.train", "purrceptron train"])
@pytest.mark.parametrize("precision", ["float32", "mixed"])
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_interface(race, images, tmp_path, workload, precision, interface):
    workload, path = workload.on(*images), tmp_path / "prepared.h5"
    pc.save_prepared(pc.Dataset(*workload.data()), path)
    network = pc.Network(workload.hidden, init="lecun")
    training = pc.Training(
        workload.optimizer, workload.learning_rate, EPOCHS[workload.name], workload.batch, 1, precision
    )
    (recipe := tmp_path / "recipe.toml").write_bytes(recipe_text(pc.Recipe(network, training)))

    def losses_of_a_run():
        if interface == "pc.train":
            data = pc.load_dataset(path)
            return pc.train(data, network, training, backend="numba", progress=False).history.loss
        arguments = ("--recipe", recipe, "--backend", "numba", "--out", tmp_path / "model.h5", "--json")
        return json.loads(run("train", path, *arguments).stdout)["loss"]

    def train(_):
        losses = losses_of_a_run()
        assert len(losses) == training.epochs
        assert losses[-1] < losses[0] < np.inf

    steps = training.epochs * workload.samples / workload.batch
    row = f"{workload.name}, {training.epochs:,} epochs by `{interface}`"
    who = {"name": "purrceptron numba", "ours": True, "device": "cpu", "precision": precision}
    facts = {"table": "interfaces", "row": row, "against": workload.name, **who}
    race(lambda: nullcontext(train), units=steps, rounds=3, round_seconds=0, **facts)
    path.unlink()
