"""Short runs of the engine's own loop, against the NumPy backend."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import purrceptron as pc
from purrceptron.conformance import relative_error
from purrceptron.contract import Encoding, Layout, Loss
from purrceptron.core.feed import make_picks
from purrceptron.core.initialization import initial_values
from purrceptron.core.optimizers import Adam, Sgd
from purrceptron.core.stack import Stack
from purrceptron.core.step import Method, Problem
from purrceptron.core.trainer import Trainer
from purrceptron_cupy import CupyBackend
from purrceptron_cupy.queue import Queue
from purrceptron_numpy import NumpyBackend
from tests.engine.tolerances import CHANGE, ROUNDING
from tests.gpu.ways import WAYS, open_way

COUNT, IMAGE = 50, (8, 8, 3)
SAMPLES = np.random.default_rng(0).integers(0, 256, (COUNT, *IMAGE), np.uint8)
LABELS = np.arange(COUNT) % 3
TOLERANCE = CHANGE | {"mixed": CHANGE["float32"]}
METHODS = {
    "full batch": Method(Sgd(), COUNT, picked=False),
    "short last batch": Method(Sgd(momentum=0.9), 22, picked=True, dropout=0.2),
    "adam": Method(Adam(epsilon=1e-3), 22, picked=True),
}


class Plan:
    def __init__(self, optimizer):
        self.optimizer = optimizer

    def picks(self, epoch):
        random = np.random.default_rng(epoch)
        return make_picks(random.permutation(COUNT), random.integers((-1, -1, 0), 2, (COUNT, 3)))

    def schedule(self, steps):
        return self.optimizer.schedule(steps, 0.01 / (1 + steps / 10), 0.01)


def learn(backend, method, pixels=True):
    """Return the losses and the change in the parameters over ten steps or so, in chunks of up to 16 rows."""
    backend.chunk_rows = lambda layout, pixels: 16
    layout = Layout((SAMPLES[0].size, 20, 7, 3), bias=True)
    start = initial_values(layout, "he", 1).astype(np.float32)
    stack = Stack(
        layout, start, IMAGE, Encoding(pixels, 1 / 255, np.full(layout.widths[0], 127.5)), Loss.SOFTMAX
    )
    samples = SAMPLES if pixels else SAMPLES.astype(backend.dtype)
    trainer = Trainer(backend, stack, Problem(samples, LABELS, np.eye(3), np.ones(3)), method)
    losses = np.concatenate(list(trainer.run(Plan(method.optimizer), 4 if method.picked else 10)))
    return losses, trainer.values() - start


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("way", WAYS)
def test_steps_follow_the_reference(card, way, method):
    backend = open_way(way)
    results, references = learn(backend, METHODS[method]), learn(NumpyBackend("float64"), METHODS[method])
    for result, reference in zip(results, references, strict=True):
        assert relative_error(result, reference) < TOLERANCE[backend.precision]


@pytest.mark.parametrize("pixels", [True, False], ids=["pixels", "floats"])
@pytest.mark.parametrize("method", ["full batch", "short last batch"])
def test_streaming_changes_no_bit(card, monkeypatch, method, pixels):
    resident = learn(CupyBackend(), METHODS[method], pixels)
    backend = CupyBackend()
    monkeypatch.setattr(Queue, "free_bytes", lambda _: SAMPLES.nbytes)
    assert backend.hold(SAMPLES) is SAMPLES
    np.testing.assert_equal(learn(backend, METHODS[method], pixels), resident)


def test_a_replay_of_streamed_steps_waits_only_to_read_its_tables(shim, monkeypatch):
    backend = CupyBackend()
    monkeypatch.setattr(Queue, "free_bytes", lambda _: 0)
    held, step = backend.hold(SAMPLES), backend.upload(np.array([3]), np.int64)
    picks = backend.upload(make_picks(np.arange(COUNT)).reshape(10, 5, 4), np.int32)
    out = backend.zeros((5, *IMAGE), np.uint8)
    replay = backend.capture(lambda: (backend.gather(held, picks, step, out), backend.advance(step)))
    shim.counts.clear()
    replay(9)
    assert shim.counts["waits"] == 2
    np.testing.assert_equal(backend.read(out), SAMPLES[5:10])


def test_each_step_is_one_graph(shim):
    backend = CupyBackend()
    shim.counts.clear()
    losses, _ = learn(backend, METHODS["short last batch"])
    assert shim.counts["graphs"] == len(losses) == 12


def test_threads_get_the_bits_of_a_lone_run(card):
    def run(_):
        return learn(CupyBackend(), METHODS["adam"])

    alone = run(0)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal(list(pool.map(run, range(3))), [alone] * 3)


@pytest.mark.parametrize("form", ["direct", "gram"])
def test_train_and_predict_by_name(card, form):
    data, network = pc.Dataset(SAMPLES, LABELS), pc.Network(hidden=[9])
    training = pc.Training(epochs=5, precision="float64", form=form)
    ours, reference = (pc.train(data, network, training, backend=name) for name in ("cupy", "numpy"))
    np.testing.assert_allclose(ours.history.loss, reference.history.loss, rtol=ROUNDING)
    for x in (SAMPLES, SAMPLES[:1]):
        np.testing.assert_allclose(ours.predict_proba(x), reference.predict_proba(x), rtol=ROUNDING)


def test_the_dogs_vs_cats_recipe_takes_under_a_gigabyte_and_gives_it_back(new_shim, monkeypatch):
    shim = new_shim(multiprocessors=132, computes=False)
    monkeypatch.setattr("purrceptron_cupy.self_check.check", lambda *_, **__: None)
    data = pc.Dataset(np.zeros((25_000, 64, 64, 3), np.uint8), np.arange(25_000) % 2)
    recipe = pc.load_recipe("dogs-vs-cats")
    pc.train(data, recipe.network, replace(recipe.training, epochs=2), backend="cupy")
    assert data.x.nbytes < shim.peak_bytes < 10**9
    gc.collect()
    assert shim.free_bytes() == shim.capacity
