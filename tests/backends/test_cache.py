"""Compiled kernels are kept on disk, and never go stale."""

import shutil
from pathlib import Path

import pytest

import purrceptron_numba

pytestmark = pytest.mark.slow

ADVANCE = """
    import numpy as np
    from numba.core import event
    from purrceptron_numba import NumbaBackend

    with event.install_recorder("numba:run_pass") as passes:
        backend = NumbaBackend()
        step = backend.zeros((1,), np.int64)
        backend.advance(step)
        print(backend.read(step)[0], "compiled" if passes.buffer else "cached")
"""
TRAIN = """
    from numba.core import event
    import purrceptron as pc
    from purrceptron.data import draw_pets

    data, recipe = draw_pets(60, seed=0, size=16), pc.load_recipe("default").changed(epochs=2, dropout=0.1)
    with event.install_recorder("numba:run_pass") as passes:
        model = pc.train(data, recipe.network, recipe.training, backend="numba")
        model.predict(data.x)
    print(len(passes.buffer), model.history.loss)
"""


@pytest.fixture
def copy(tmp_path):
    source, ignored = Path(purrceptron_numba.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "site" / source.name, ignore=ignored)


def test_a_second_process_compiles_nothing(run_python, tmp_path):
    first, second = (run_python(TRAIN, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    passes, losses = first.stdout.split(maxsplit=1)
    assert int(passes) > 0
    assert first.stderr.count("Compiling kernels") == 1
    assert (second.stdout, second.stderr) == (f"0 {losses}", "")


def test_a_changed_source_file_compiles_again(run_python, copy):
    def advance():
        return run_python(ADVANCE, PYTHONPATH=str(copy.parent), NUMBA_CACHE_DIR="").stdout.strip()

    assert [advance(), advance()] == ["1 compiled", "1 cached"]
    (source,) = (path for path in copy.rglob("*.py") if "step[0] += 1" in path.read_text("utf-8"))
    source.write_text(source.read_text("utf-8").replace("step[0] += 1", "step[0] += 17"), "utf-8")
    assert advance() == "17 compiled"


def test_no_folder_can_be_written(run_python, copy, tmp_path):
    # Permissions do not stop root, but a file in a folder's place does.
    for folder in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        (folder / "__pycache__").touch()
    (tmp_path / "file").touch()
    nowhere = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(tmp_path / "file" / "folder"))
    results = [run_python(ADVANCE, PYTHONPATH=str(copy.parent), **nowhere).stdout for _ in range(2)]
    assert results == ["1 compiled\n"] * 2


@pytest.mark.parametrize("ending", [".nbi", ".nbc"])
def test_a_cache_file_that_was_cut_short_is_replaced(run_python, tmp_path, ending):
    run_python(ADVANCE, NUMBA_CACHE_DIR=str(tmp_path))
    for path in tmp_path.rglob(f"*{ending}"):
        path.write_bytes(path.read_bytes()[:40])
    results = [run_python(ADVANCE, NUMBA_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)]
    assert results == ["1 compiled\n", "1 cached\n"]
