"""A backend from another package is found, chosen and checked, and a broken one harms no other."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from purrceptron.conformance import CASES

EXAMPLE = Path(__file__).parents[1] / "examples" / "folded_backend"
FAULTY_ENTRIES = """
[purrceptron.backends]
broken = a_module_that_is_missing:Backend
stale = faulty:Stale
"""
FAULTY_MODULE = """
from purrceptron_folded import FoldedBackend, NumpyBackend

class Stale(FoldedBackend):
    name = "stale"
    adam_step = NumpyBackend.adam_step

    def dropout(self, *arguments):
        raise NotImplementedError
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a module in a Python that has the example installed, and two faulty backends."""
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, EXAMPLE], check=True)
    (site / "faulty.py").write_text(FAULTY_MODULE)
    (listing := site / "faulty-1.dist-info").mkdir()
    (listing / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (listing / "entry_points.txt").write_text(FAULTY_ENTRIES)

    def run(*arguments, **variables):
        environment = os.environ | {"PYTHONPATH": str(site)} | variables
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, env=environment, cwd=site, capture_output=True, text=True)

    return run


def test_the_environment_chooses_it_and_it_trains_as_the_reference_does(python, tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
    np.savez(tmp_path / "data.npz", x=x, y=np.arange(40) % 2)
    command = (
        "purrceptron",
        "train",
        tmp_path / "data.npz",
        "--epochs",
        "3",
        "--precision",
        "float64",
        "--json",
    )
    folded, reference = (
        json.loads(python(*command, PURRCEPTRON_BACKEND=name).stdout) for name in ("folded", "numpy")
    )
    assert folded["backend"] == "folded"
    assert folded["loss"] == pytest.approx(reference["loss"], rel=1e-9)


def test_a_broken_backend_is_listed_with_its_error_beside_the_others(python):
    result = python("purrceptron", "backends")
    lines = dict(line.split(maxsplit=1) for line in result.stdout.splitlines())
    assert result.returncode == 0
    assert "a_module_that_is_missing" in lines["broken"]
    assert lines["folded"] == "CPU, NumPy with folded weights"
    assert lines["numpy"].startswith("CPU")


def test_the_example_conforms(python):
    result = python("purrceptron.conformance", "folded", "--precision", "float32")
    assert result.returncode == 0, result.stdout
    assert result.stdout == f"folded in float32: {len(CASES)} of {len(CASES)} cases pass\n"


def test_conformance_names_each_failing_case(python):
    result = python("purrceptron.conformance", "stale", "--precision", "float32")
    *failures, summary = result.stdout.splitlines()
    assert result.returncode == 1
    assert summary.startswith("stale in float32")
    assert {line.partition("(")[0] for line in failures} == {"Update", "Dropout"}


def test_conformance_says_why_a_backend_cannot_run(python):
    result = python("purrceptron.conformance", "broken")
    assert result.returncode == 1
    assert result.stderr.startswith("The broken backend cannot run: ModuleNotFoundError")
