import os
import platform
import time
from collections import defaultdict
from importlib import metadata

import numpy as np
import pytest
import threadpoolctl

import purrceptron as pc
from bench.contestants import Remote, working_backends
from bench.ratios import summary

DATA = os.environ.get("PURRCEPTRON_BENCH_DATA")
DATA_NOTE = "real images" if DATA else "generated pixels; set PURRCEPTRON_BENCH_DATA to use real images"
LIBRARIES = ("purrceptron", "numpy", "numba", "scikit-learn", "torch", "jax", "onnxruntime", "pillow")
IDLE_SECONDS = 0.15  # until the last contestant's threads have stopped spinning
results = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="fewer images and rounds, and no slow parts")
    parser.addoption("--shape-seed", type=int, default=16381, help="the seed of the random shapes")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: left out by --quick")
    config.stash[results] = []


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.name != "test_agreement.py")
    if config.getoption("--quick"):
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


def pytest_runtest_logreport(report):
    if report.failed and "test_agreement.py" in report.nodeid:
        pytest.exit(f"The backends disagree, so nothing is timed.\n{report.longreprtext}", returncode=1)


def pytest_report_header():
    return [f"data: {DATA_NOTE}", *(f"{name}: {device}" for name, device in working_backends().items())]


def pytest_benchmark_update_machine_info(machine_info):
    installed = {distribution.name.lower(): distribution.version for distribution in metadata.distributions()}
    machine_info["node"] = ""
    machine_info["purrceptron"] = {
        "data": DATA_NOTE,
        "backends": working_backends(),
        "blas": [
            pool.get("architecture") for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"
        ],
        "versions": {"python": platform.python_version()}
        | {n: installed[n] for n in LIBRARIES if n in installed},
    }


def pytest_terminal_summary(terminalreporter, config):
    if config.stash[results]:
        terminalreporter.section(f"Purrceptron beside its peers, on {DATA_NOTE}")
        terminalreporter.write_line(summary(config.stash[results]))


@pytest.fixture(scope="session", autouse=True)
def _own_image_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PURRCEPTRON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def images(tmp_path_factory, pytestconfig):
    """An .npz of shuffled images for `Workload.on`, and their number."""
    random = np.random.default_rng(0)
    if DATA:
        data = pc.load_dataset(DATA, size=64)
        x, y = data.x, data.y % 2
    else:
        x, y = random.integers(0, 256, (25_000, 64, 64, 3), np.uint8), np.arange(25_000) % 2
    rows = random.permutation(len(x))[: 5_000 if pytestconfig.getoption("--quick") else 25_000]
    path = tmp_path_factory.mktemp("images") / "images.npz"
    np.savez(path, x=x[rows], y=y[rows])
    yield str(path), len(rows)
    path.unlink()


@pytest.fixture(scope="session")
def remotes():
    started = defaultdict(Remote)
    yield started
    for remote in started.values():
        remote.close()


@pytest.fixture
def remote(remotes, entry):
    # A process keeps the card memory that it has used, so a library's GPU peers share one.
    process = remotes[entry.library if entry.device == "gpu" and not entry.ours else entry.name]
    yield process
    process.leave()


@pytest.fixture
def measure(benchmark, pytestconfig):
    """Time `work(count)`, which does `count` times `units` of work. Note the seconds of one, and facts."""
    quick = pytestconfig.getoption("--quick")

    def run(work, *, rounds=5, round_seconds=0.25, units=1, **facts):
        time.sleep(IDLE_SECONDS)
        count, wanted = 1, round_seconds / (3 if quick else 1)
        while wanted and (seconds := _seconds(work, count)) < wanted / 2:
            count = int(count * min(wanted / seconds, 20))
        benchmark.group = f"{facts['table']}: {facts['row']}"
        benchmark.pedantic(work, (count,), rounds=min(rounds, 3) if quick else rounds)
        if benchmark.stats:
            stats = benchmark.stats.stats
            stats.data[:] = [seconds / count / units for seconds in stats.data]  # for its own table too
            benchmark.extra_info.update(facts, seconds=stats.median)
            pytestconfig.stash[results].append(benchmark.extra_info)

    return run


def _seconds(work, count):
    started = time.perf_counter()
    work(count)
    return time.perf_counter() - started
