"""How the Numba backend's time follows the threads and the data."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import purrceptron as pc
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


@pytest.mark.parametrize("copies", [1, 10])
def test_more_data(measure, images, tmp_path, copies):
    once, path = pc.load_dataset(images[0]), tmp_path / "prepared.h5"
    pc.save_prepared(pc.Dataset(np.tile(once.x, (copies, 1, 1, 1)), np.tile(once.y, copies)), path)
    data = pc.load_dataset(path)

    def epoch(_):
        pc.train(data, pc.Network(DEEP), pc.Training("adam", 1e-4, 1, 128), backend="numba", progress=False)

    epoch(1)
    tracemalloc.start()  # it sees NumPy's arrays, but not the mapped pixels
    epoch(1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    row = f"an epoch of {len(data):,} prepared images, in {peak / 1e6:.0f} MB beyond the pixels"
    measure(epoch, table="more data", row=row, name="purrceptron numba", ours=True, rounds=3, round_seconds=0)
    path.unlink()
