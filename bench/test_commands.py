"""Whole processes, from the shell's point of view."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import purrceptron as pc
from bench.workloads import DEEP

FACTS = {"table": "commands", "name": "purrceptron", "ours": True, "round_seconds": 0}


def run(*arguments, **environment):
    command = [sys.executable, "-m", "purrceptron", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)


@pytest.fixture(scope="module")
def files(images, tmp_path_factory):
    """209 images, a model of the deep network, and one photo."""
    folder = tmp_path_factory.mktemp("commands")
    data = pc.load_dataset(images[0]).take(np.arange(209))
    pc.save_prepared(data, folder / "small.h5")
    pc.train(data, pc.Network(DEEP), pc.Training(epochs=1), progress=False).save(folder / "deep.h5")
    Image.fromarray(data.x[0]).resize((500, 375)).save(folder / "one.jpg")
    return folder


def test_help(measure):
    assert "train" in run("--help").stdout
    measure(lambda _: run("--help"), row="--help", **FACTS)


def test_predict_one_photo(measure, files):
    arguments = ("predict", files / "deep.h5", files / "one.jpg", "--json")
    assert len(json.loads(run(*arguments).stdout)) == 1
    measure(lambda _: run(*arguments), row="predict MODEL one.jpg", **FACTS)


def test_evaluate(measure, files, images):
    pc.save_prepared(pc.load_dataset(images[0]), prepared := files / "all.h5")
    arguments = ("evaluate", files / "deep.h5", prepared, "--json")
    assert json.loads(run(*arguments).stdout)["samples"] == images[1]
    measure(lambda _: run(*arguments), row=f"evaluate, {images[1]:,} prepared images", rounds=3, **FACTS)
    prepared.unlink()


def test_small_recipe(measure, files):
    arguments = (
        "train",
        files / "small.h5",
        "--recipe",
        "cat-vs-noncat",
        "--out",
        files / "out.h5",
        "--json",
    )
    assert len(json.loads(run(*arguments).stdout)["loss"]) == 8_000
    measure(lambda _: run(*arguments), row="train --recipe cat-vs-noncat", **FACTS)


@pytest.mark.thorough
@pytest.mark.parametrize("command", ["demo", "train --recipe dogs-vs-cats --epochs 1"])
def test_first_run(measure, files, images, tmp_path, command):
    arguments = [*command.split(), *([images[0], "--out", files / "out.h5"] if "train" in command else [])]

    def compile_and_run(_):
        assert (
            "Compiling" in run(*arguments, NUMBA_CACHE_DIR=str(tmp_path), PURRCEPTRON_BACKEND="numba").stderr
        )

    measure(compile_and_run, row=f"{command}, compiling included", rounds=1, **FACTS)
