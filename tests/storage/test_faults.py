import errno
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

from purrceptron.errors import FileError
from purrceptron.storage import StoredFile, check_writable, read_file, replacing, write_file

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")

WRITER = """
import sys, numpy as np
from purrceptron.storage import write_file
def save(number):
    write_file(sys.argv[1], "model", 1, {"number": number}, {"weights": np.full(300_000, number)})
"""


def save(path, number, **options):
    return write_file(path, "model", 1, {"number": number}, {"weights": np.full(9, number)}, **options)


def number_in(path):
    metadata, arrays = read_file(path, "model", 1)
    assert (arrays["weights"] == metadata["number"]).all()
    return metadata["number"]


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "model.h5", 1)


def test_an_interrupted_write_leaves_the_old_file_and_no_other(path):
    def interrupted():
        with replacing(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert (number_in(path), list(path.parent.iterdir())) == (1, [path])


@posix
@pytest.mark.parametrize("room", [100, 100_000])
def test_a_full_disk(room, path):
    script = (
        f"{WRITER}import h5py, resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room})); save(2)"
    )
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.endswith(f"FileError: Cannot write {path}: File too large.\n")
    assert (number_in(path), list(path.parent.iterdir())) == (1, [path])


@posix
def test_a_target_that_is_open_elsewhere(path):
    mapped = StoredFile(path, "model", 1)
    with h5py.File(path) as opened:
        save(path, 2)
        assert (opened["weights"][0], mapped.read("weights")[0], number_in(path)) == (1, 1, 2)


@posix
def test_links_and_permissions_are_kept(path):
    path.chmod(0o600)
    (link := path.with_name("latest.h5")).symlink_to(path)
    save(link, 2)
    assert (link.is_symlink(), number_in(path), path.stat().st_mode & 0o777) == (True, 2, 0o600)


@pytest.mark.parametrize("links", [True, False])
def test_racing_writers_each_get_a_name(links, path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "this file system has no links")

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    with ThreadPoolExecutor(8) as threads:
        paths = list(threads.map(lambda number: save(path, number, replace=False), range(2, 18)))
    assert [number_in(each) for each in [path, *paths]] == list(range(1, 18))
    assert {file.name for file in path.parent.iterdir()} == {
        "model.h5",
        *(f"model-{number}.h5" for number in range(2, 18)),
    }


def test_only_our_own_kind_of_file_is_replaced(path, tmp_path):
    (notes := tmp_path / "notes.h5").write_text("mine")
    for target, kind, inputs, message in [
        (path, "model", [tmp_path / "missing", tmp_path / "." / "model.h5"], "is an input"),
        (path, "dataset", [], "not a dataset file"),
        (notes, "model", [], "not a model file"),
        (tmp_path, "model", [], "is a folder"),
        (tmp_path / "missing/model.h5", "model", [], "No such file or directory"),
        (tmp_path / ("long" * 99), "model", [], "Cannot write"),
    ]:
        with pytest.raises(FileError, match=message):
            check_writable(target, kind, inputs)
    with pytest.raises(FileError, match="not a model file"):
        save(notes, 2)
    check_writable(path, "model", [notes])
    assert (notes.read_text(), number_in(path), len(list(tmp_path.iterdir()))) == ("mine", 1, 2)


def test_abandoned_drafts_are_cleared(path):
    old, recent = (path.with_name(f".{name}.purrceptron-draft") for name in "ab")
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    save(path, 2)
    assert set(path.parent.iterdir()) == {path, recent}


@posix
@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=pytest.mark.slow)])
def test_two_writers_killed_at_random_moments(kills, path):
    script = f"{WRITER}save(2); print(flush=True)\nfor number in range(3, 9999): save(number)"
    moments = random.Random(6)
    for _ in range(kills // 2):
        writers = [
            subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) for _ in "ab"
        ]
        started = [writer.stdout.readline() for writer in writers]
        for writer in writers:
            with writer:
                time.sleep(moments.uniform(0, 0.03))
                writer.kill()
        assert all(started)
        assert [writer.returncode for writer in writers] == [-9, -9]
        assert number_in(path) >= 2
