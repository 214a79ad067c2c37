"""How the Numba backend's time follows the threads and the data."""

import shutil
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import purrceptron as pc
from bench.conftest import TURNS
from bench.contestants import entries
from bench.test_training import time_steps
from bench.workloads import DEEP, WORKLOADS

pytestmark = pytest.mark.thorough


@pytest.mark.parametrize(
    "entry", [entry for entry in entries() if entry.name == "purrceptron numba"], ids=str
)
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("workload", WORKLOADS[1:], ids=lambda workload: workload.name)
def test_threads(race, remotes, images, entry, workload, threads):
    who = entry if threads > 1 else replace(entry, name="one thread", ours=False)
    facts = {"table": "two threads", "row": workload.name}
    time_steps(race, remotes, who, workload.on(*images), "float32", {"threads": threads}, **facts)


def test_more_data(measure, images, tmp_path):
    """An epoch of ten times the images takes turns with one of the images themselves."""
    once, works, megabytes = pc.load_dataset(images[0]), [], []
    for copies in (1, 10):
        path = tmp_path / f"{copies}.h5"
        pc.save_prepared(pc.Dataset(np.tile(once.x, (copies, 1, 1, 1)), np.tile(once.y, copies)), path)
        works.append(partial(train_afresh, pc.load_dataset(path)))
        megabytes.append(peak_bytes(works[-1]) / 1e6)
    facts = {"table": "more data", "name": "purrceptron numba", "ours": True, "megabytes": megabytes}
    measure(works[1], rivals={"once": works[0]}, row=len(once), rounds=TURNS, round_seconds=0, **facts)
    shutil.rmtree(tmp_path)


def train_afresh(data, times):
    for _ in range(times):
        pc.train(data, pc.Network(DEEP), pc.Training("adam", 1e-4, 1, 128), backend="numba", progress=False)


def peak_bytes(work):
    work(1)
    tracemalloc.start()  # it sees NumPy's arrays, but not the mapped pixels
    work(1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak
