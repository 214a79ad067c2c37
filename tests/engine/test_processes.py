"""Training among threads, workers, terminals and limits."""

import gc
import io
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_all_start_methods, get_context

import psutil
import pytest
from numpy.testing import assert_equal
from rich.console import Console

from tests.engine.samples import noise, train

DATA = noise(400, (32, 32, 3))


def learn(backend):
    """Work enough to wake the helper threads."""
    model = train(DATA, backend, hidden=(64, 32), epochs=2, batch_size=200, precision="float32", dropout=0.1)
    return model.predict_proba(DATA.x)


def test_threads_get_the_bits_of_a_lone_run(cpu):
    with ThreadPoolExecutor(4) as pool:
        assert_equal(list(pool.map(learn, [cpu] * 8)), [learn(cpu)] * 8)


def test_threads_may_share_a_model(cpu):
    model, parts = train(DATA, cpu, epochs=1), [DATA.x[start:][: 1 + start % 2 * 99] for start in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert_equal(list(pool.map(model.predict_proba, parts)), list(map(model.predict_proba, parts)))


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(get_all_start_methods())))
def test_workers_get_the_bits_of_their_parent(cpu, method):
    expected = learn(cpu)  # so the parent's threads are running when it forks
    with get_context(method).Pool(2) as pool:
        assert_equal(pool.map_async(learn, [cpu] * 2).get(timeout=300), [expected] * 2)


def test_a_hundred_trainings_keep_memory_flat(cpu):
    def held_after(trainings):
        for _ in range(trainings):
            learn(cpu)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], psutil.Process().num_threads()

    learn(cpu)
    tracemalloc.start()
    try:
        (before, threads_before), (after, threads_after) = held_after(5), held_after(100)
    finally:
        tracemalloc.stop()
    assert after - before < 4 * 64 * DATA.x[0].size  # less than one copy of the weights
    assert threads_after <= threads_before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
@pytest.mark.parametrize(
    ("width", "parameters"), [(10**4, "100,[0-9,]{7} parameters"), (10**9, "1,000,000,[0-9,]{15} parameters")]
)
def test_an_oversize_network_is_refused_before_any_work(run_python, width, parameters):
    script = """
        import resource, sys
        import psutil, pytest
        import purrceptron as pc
        from purrceptron.core.trainer import Trainer
        from tests.engine.samples import noise

        cap = psutil.Process().memory_info().vms + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        del Trainer.run  # not even a trial may start
        with pytest.raises(pc.PurrceptronError, match=sys.argv[2]) as caught:
            pc.train(noise(), pc.Network(hidden=[int(sys.argv[1])] * 2), backend="numpy")
        print(caught.value)
    """
    assert "GB of memory" in run_python(script, width, parameters).stdout


@pytest.mark.parametrize(("terminal", "wanted"), [(True, True), (True, False), (False, True)])
def test_the_bar_shows_in_a_terminal_and_not_in_a_pipe(terminal, wanted, monkeypatch, capsys):
    console = Console(file=io.StringIO(), force_terminal=terminal, width=100, _environ={})
    monkeypatch.setattr("purrceptron.terminal.stderr_console", lambda: console)
    loss = train(noise(), options={"progress": wanted}).history.loss[-1]
    shown = console.file.getvalue()
    assert all(part in shown for part in ("Training", "10/10", f"loss {loss:.4f}")) == (terminal and wanted)
    assert bool(shown) == (terminal and wanted)
    assert capsys.readouterr() == ("", "")


@pytest.mark.slow
def test_the_bar_shows_in_a_notebook(run_python):
    """In a real kernel, which like many has no ipywidgets."""
    pytest.importorskip("ipykernel")
    script = """
        from jupyter_client.manager import run_kernel

        cell = "import time; from tests.engine.samples import noise, train; "
        cell += "model = train(noise(), options={'callback': lambda now: time.sleep(2 * (now.epoch == 7))})"
        with run_kernel() as kernel:
            reply = kernel.execute_interactive(cell, timeout=120, output_hook=print)
        assert reply["content"]["status"] == "ok"
    """
    shown = run_python(script).stdout
    assert "7/10" in shown
    assert "Warning" not in shown


def test_the_callback_follows_the_run():
    seen = []
    model = train(noise(), options={"callback": seen.append})
    assert [(now.epoch, now.epochs) for now in seen] == [(epoch, 10) for epoch in range(1, 11)]
    assert [now.loss for now in seen] == model.history.loss
    assert [now.score for now in seen] == model.history.scores
