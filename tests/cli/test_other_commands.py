import re
import shlex
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

import purrceptron as pc
from purrceptron.cli import app
from tests.cli.shades import QUICK, write_shades


def test_demo_learns_and_writes_nothing(run):
    result = run("demo")
    assert "drawn, not photos" in result.out
    assert float(re.search(r"unseen faces: ([\d.]+)%", result.out)[1]) > 95
    assert list(Path().iterdir()) == []
    for line in re.findall(r"^  purrceptron (.*)", result.out, re.MULTILINE):
        name, *arguments = shlex.split(line)
        get_command(app).commands[name].make_context(name, arguments)  # raises unless it parses


def test_prepare_stores_the_same_samples(run, photos):
    assert run("prepare", photos, "data.h5", "--size", 8).out == "Saved 40 samples of 2 classes to data.h5\n"
    np.testing.assert_array_equal(pc.load_dataset("data.h5").x, pc.load_dataset(photos, size=8).x)
    assert run("prepare", "data.h5", "data.h5").is_error("is an input")
    assert run("prepare", "missing", "nowhere/data.h5").is_error("Cannot write")


def test_prepare_says_which_split_it_stored(run):
    write_shades(Path("set/train"))
    write_shades(Path("set/val"), each=2)
    assert "only train was stored" in run("prepare", "set", "data.h5").err
    assert "only val was stored" in run("prepare", "set", "data.h5", "--split", "test").err
    assert len(pc.load_dataset("data.h5")) == 4
    assert "only one labelled part" in run("prepare", "set/train", "data.h5", "--split", "test").err


def test_backends_lists_a_broken_one_beside_the_others(run, monkeypatch):
    monkeypatch.setattr("purrceptron.registry.backend_names", lambda: ["gone", "numpy"])
    lines = run("backends").out.splitlines()
    assert lines[0].startswith("gone   unavailable: Unknown backend")
    assert lines[1].startswith("numpy  CPU, NumPy")


def test_version(run):
    assert run("--version").out == f"purrceptron {version('purrceptron')}\n"


def test_shell_completion(run, monkeypatch):
    monkeypatch.setenv("_PURRCEPTRON_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "purrceptron train --test-f")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert run().out.split() == ["--test-fraction"]


@pytest.mark.parametrize(
    ("command", "package", "extra"), [(["sweep"], "optuna", "tune"), (["report", "m.h5"], "jinja2", "report")]
)
def test_a_missing_extra_names_its_install_command(run, monkeypatch, command, package, extra):
    for name in [name for name in sys.modules if name.startswith(f"purrceptron.{command[0]}")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    assert run(*command, "photos").is_error(f'pip install ".[{extra}]"')


def test_sweep_saves_a_recipe_that_gives_its_model_again_and_report_shows_it(run, photos):
    pytest.importorskip("optuna")
    pytest.importorskip("matplotlib")
    data = [photos, "--test-fraction", 0.25]
    command = ["sweep", *data, "--size", 8, "--recipe", "dogs-vs-cats", "--epochs", 3, "--hidden", 8]
    swept = run(*command, "--trials", 2, "--out", "best.h5", "--json").json
    assert [trial["settings"]["epochs"] for trial in swept["trials"]] == [3, 3]
    again = run("train", *data, "--size", 8, "--recipe", swept["recipe"], "--json").json
    assert (again["loss"], again["test_soft_accuracy"]) == (swept["loss"], swept["test_soft_accuracy"])

    Path("best.recipe.toml").write_text("# edited")
    resumed = run(*command, "--trials", 3, "--out", "best.h5")
    assert re.findall(r"Trial (\d)", resumed.err) == ["2"]
    assert "Saved best.recipe-2.toml" in resumed.out

    assert run("report", "best.h5", *data, "--sweep", "sweep.db").out == "Saved report.html\n"
    page = Path("report.html").read_text("utf-8")
    assert "Of 3 trials" in page
    assert "10 samples; 95% interval" in page


def test_report_spares_its_model(run, photos):
    pytest.importorskip("matplotlib")
    run("train", photos, *QUICK)
    assert run("report", "model.h5", "missing", "--out", "model.h5").is_error("is not a report")
    assert pc.load_model("model.h5").classes == ("dark", "light")
