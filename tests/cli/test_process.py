"""What only a process of its own can show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import purrceptron as pc
from tests.cli.shades import QUICK, write_shades


def process(*arguments, out=subprocess.PIPE, err=subprocess.PIPE, **variables):
    command = [sys.executable, "-m", "purrceptron", *map(str, arguments)]
    return subprocess.run(command, stdout=out, stderr=err, env=os.environ | variables, text=True, timeout=60)


def imports_of(*arguments):
    result = process(*arguments, PYTHONPROFILEIMPORTTIME="1", PURRCEPTRON_BACKEND="auto")
    assert result.returncode == 0, result.stderr
    return set(re.findall(r"\| +(\w+)\S*$", result.stderr, re.MULTILINE))


def test_help_imports_nothing_heavy():
    assert imports_of("train", "--help") & {"typer", "numpy", "PIL", "h5py"} == {"typer"}


def test_one_prediction_imports_no_compiler(photos, model):
    imported = imports_of("predict", model, photos / "dark/00.png")
    assert imported & {"numpy", "numba", "llvmlite", "cupy", "h5py", "joblib"} == {"numpy"}


def test_a_closed_pipe_costs_no_model_and_prints_no_traceback(photos):
    (photos / "dark/empty.jpg").touch()  # so that there is a warning to print before the training
    reader, closed = os.pipe()
    os.close(reader)
    process("train", photos, *QUICK, out=closed, err=closed)
    assert len(pc.load_model("model.h5").history.loss) == 30
    for form in ([], ["--csv"], ["--json"]):
        assert process("predict", "model.h5", photos / "light", *form, out=closed).stderr == ""
    os.close(closed)


def test_an_ascii_terminal_and_a_home_that_cannot_be_written():
    Path("home").touch()  # not even root can make a folder inside a file
    home = str(Path("home").resolve())
    hard = {"PYTHONIOENCODING": "ascii", "HOME": home, "XDG_CACHE_HOME": home, "PURRCEPTRON_CACHE_DIR": ""}
    folder = write_shades(Path("photos"), ["é", "猫"])
    assert process("train", folder, *QUICK, **hard).returncode == 0
    assert process("evaluate", "model.h5", folder, **hard).stdout.splitlines()[-1].startswith(r"\u732b ")
