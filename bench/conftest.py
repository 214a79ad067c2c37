import os
import platform
import time
from contextlib import ExitStack, closing
from importlib import metadata

import numpy as np
import pytest
import threadpoolctl

import purrceptron as pc
from bench.contestants import Remotes, working_backends
from bench.ratios import peers_of, summary
from bench.timing import IDLE_SECONDS, Runner

DATA = os.environ.get("PURRCEPTRON_BENCH_DATA")
DATA_NOTE = "real images" if DATA else "generated pixels; set PURRCEPTRON_BENCH_DATA to use real images"
LIBRARIES = ("purrceptron", "numpy", "numba", "scikit-learn", "torch", "jax", "onnxruntime", "pillow")
ROUNDS, TURNS, ROUND_SECONDS = 5, 11, 0.25
CLOSE = 1.3  # a peer that took at most this many times the fastest one's time may be the fastest in turns
ORDER = {"test_agreement.py": -1, "test_interfaces.py": 1}  # the latter races the peers of test_training.py
results = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="fewer images and rounds, and no slow parts")
    parser.addoption("--shape-seed", type=int, default=65521, help="the seed of the random shapes")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: left out by --quick")
    config.stash[results] = []


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: ORDER.get(item.path.name, 0))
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
    with closing(Remotes()) as started:
        yield started


@pytest.fixture
def measure(benchmark, request):
    """Time a `Runner`'s work, and note its seconds and facts. `rivals` maps other tests to their work."""
    quick = request.config.getoption("--quick")

    def run(work, *, rounds=ROUNDS, round_seconds=ROUND_SECONDS, units=1, rivals=None, **facts):
        runner = Runner(work, round_seconds / (3 if quick else 1), units)
        others = {
            test: Runner(theirs, round_seconds or ROUND_SECONDS) for test, theirs in (rivals or {}).items()
        }
        for each in (runner, *others.values()):
            each.pace()

        def let_rivals_run():
            for other in others.values():
                other.take_turn()
            time.sleep(IDLE_SECONDS if others else 0)

        benchmark.group = f"{facts['table']}: {facts['row']}"
        benchmark.pedantic(runner.round, setup=let_rivals_run, rounds=min(rounds, 3) if quick else rounds)
        if benchmark.stats:
            stats = benchmark.stats.stats
            stats.data[:] = map(runner.per_unit, stats.data)  # for its own table too
            in_turns = {test: other.seconds for test, other in others.items()}
            benchmark.extra_info.update(
                facts, test=request.node.nodeid, seconds=stats.median, rivals=in_turns
            )
            request.config.stash[results].append(benchmark.extra_info)

    return run


@pytest.fixture(scope="session")
def starts():
    """How to start each test's contestant again."""
    return {}


@pytest.fixture
def race(measure, starts, request):
    """Measure the work that the context `start()` gives. Ours takes turns with the fastest peers so far."""

    def run(start, rounds=None, **facts):
        in_turns = facts["ours"] and not request.config.getoption("--quick")
        peers = peers_of(request.config.stash[results], facts) if in_turns else []
        close = [peer["test"] for peer in peers if peer["seconds"] <= CLOSE * peers[0]["seconds"]]
        with ExitStack() as stack:
            rivals = {test: stack.enter_context(starts[test]()) for test in close}
            rounds = rounds or (TURNS if rivals else ROUNDS)
            measure(stack.enter_context(start()), rivals=rivals, rounds=rounds, **facts)
        starts[request.node.nodeid] = start

    return run
