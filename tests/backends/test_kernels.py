"""Every kernel of the CPU backends against the reference in float64, between guard cells."""

import tracemalloc
from functools import partial
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from purrceptron.conformance import (
    CASES,
    LARGE_CASES,
    TOLERANCE,
    Backward,
    Forward,
    Gradient,
    Rig,
    check,
    relative_error,
)
from purrceptron.conformance.elementwise import Descent, Dropout, Gather, Losses, Rule, Update
from purrceptron.conformance.products import Coefficients
from purrceptron.contract import Activation, Affine, Encoding, Layout, Loss
from purrceptron.errors import BackendError
from purrceptron.registry import open_backend

every_precision = pytest.mark.parametrize("precision", TOLERANCE)

flags, few = st.booleans(), st.integers(1, 12)
sizes = st.integers(1, 20) | st.integers(1, 300) | st.sampled_from([63, 64, 65, 255, 256, 257, 513, 1_025])
# A lone sum can cancel to nearly nothing, and a bound on the norm then says nothing of the kernel.
shapes = st.tuples(sizes, sizes, sizes).filter(lambda shape: np.prod(shape) // max(shape) >= 4)
inputs = st.sampled_from(["floats", "sparse", "relu", "pixels", "scan", "ink"])
factors, activations = st.sampled_from(["normal", "sparse", "relu", "dead"]), st.sampled_from(Activation)
rules = st.sampled_from(get_args(Rule))


def products(kernel, **options):
    return shapes.flatmap(lambda shape: st.builds(kernel, *map(st.just, shape), factor=factors, **options))


@st.composite
def gathers(draw):
    image = (draw(st.integers(1, 40)), draw(st.integers(1, 40)), draw(st.integers(1, 4)))
    window = tuple(draw(st.integers(1, side)) for side in image[:2])
    return Gather(draw(st.integers(1, 70)), image, window, draw(st.integers(0, 50)), draw(flags), draw(flags))


DRAWN = {
    "forward": products(Forward, data=inputs, centred=flags, bias=flags, activation=activations),
    "backward": products(Backward, activation=activations),
    "gradient": products(Gradient, data=inputs, centred=flags, bias=flags, accumulate=flags),
    "coefficients": st.builds(Coefficients, sizes, sizes, flags),
    "losses": st.builds(Losses, st.sampled_from(Loss), sizes, sizes),
    "updates": st.builds(Update, rules, shapes, flags, flags),
    "descents": st.builds(Descent, rules, sizes, shapes, flags, flags, flags),
    "gather": gathers(),
    "dropout": st.builds(
        Dropout, sizes, sizes, st.sampled_from([0.01, 0.5, 0.9]), st.integers(0, 2**33), flags
    ),
}


@every_precision
@pytest.mark.parametrize(
    ("cases", "replayed"),
    [
        pytest.param(CASES, False, id="small-called"),
        pytest.param(CASES, True, id="small-replayed"),
        pytest.param(LARGE_CASES, False, id="large-called"),
        pytest.param(LARGE_CASES, True, id="large-replayed", marks=pytest.mark.slow),
    ],
)
def test_the_table_of_cases(cpu, precision, cases, replayed):
    for case in cases:
        check(case, open_backend(cpu, precision), replayed=replayed)


@every_precision
@pytest.mark.parametrize("kernel", DRAWN)
def test_any_shape(cpu, precision, kernel):
    @given(DRAWN[kernel])
    def holds(case):
        check(case, open_backend(cpu, precision))

    holds()


@pytest.mark.parametrize(("kernel", "rows"), [(Forward, 33), (Forward, 133), (Gradient, 133)])
def test_mixed_holds_where_brightness_cancels(kernel, rows):
    # Not in the table: plain float32 products err by more than 1e-5 here.
    check(kernel(rows, 1_601, 70, "scan", "balanced", bias=False), open_backend("numba", "mixed"))


def test_mixed_holds_where_the_offset_cancels():
    check(Gradient(65, 1_025, 130, "white", "relu", centred=True), open_backend("numba", "mixed"))


def tied(random, pixels):
    """A model that answers with the share of a rare class."""
    return np.outer(0.1 - (random.random(len(pixels)) < 0.1), random.standard_normal(32))


def large_on_letterboxed(random, pixels):
    pixels[1::7, :48] = 0
    return (
        random.standard_normal((len(pixels), 32))
        * np.where(np.arange(len(pixels)) % 7 == 1, 1, 0.01)[:, None]
    )


@pytest.mark.parametrize("draw", [tied, large_on_letterboxed])
@pytest.mark.parametrize("seed", range(8))
def test_mixed_holds_where_the_rounding_of_deltas_would_not_average_out(draw, seed):
    backend, random = open_backend("numba", "mixed"), np.random.default_rng(seed)
    pixels = (random.integers(0, 200, (512, 1)) + random.integers(0, 56, (512, 192))).astype(np.uint8)
    delta = draw(random, pixels).astype(np.float32)
    (layer,) = backend.parameters(Layout((192, 32), False), np.zeros(192 * 32), Encoding(pixels=True)).layers
    out = Affine(backend.zeros((32, 192), np.float32), None)
    backend.weight_gradient(layer, pixels, delta, False, out)
    result, expected = backend.read(out.weights), delta.T @ pixels.astype(np.float64)
    assert relative_error(result, expected) < TOLERANCE["mixed"]
    assert relative_error(result[:, :48], expected[:, :48]) < TOLERANCE["mixed"]


def test_a_sum_that_underflows_has_one_sign_whether_or_not_zeros_are_skipped():
    backend, x, weights = open_backend("numba"), np.zeros((60, 20)), np.ones((10, 20))
    x[:, 1], weights[:, 1] = 1e-30, -1e-30
    (layer,) = backend.parameters(Layout((20, 10), False), weights.ravel(), Encoding()).layers
    out = backend.zeros((60, 10), np.float32)
    backend.layer_forward(layer, backend.upload(x, np.float32), Activation.IDENTITY, out)
    assert backend.read(out).tobytes() == bytes(out.nbytes)


def bits_of(case, backend, replays=1):
    trial = case.prepare(Rig(backend))
    backend.capture(trial.run)(replays)
    return [backend.read(output.buffer).tobytes() for output in trial.outputs]


@every_precision
def test_the_number_of_threads_changes_no_bit(precision, monkeypatch):
    def bits_with(threads, case):
        monkeypatch.setenv("PURRCEPTRON_THREADS", str(threads))
        backend = open_backend("numba", precision)
        assert f"{threads} thread" in backend.describe()
        return bits_of(case, backend)

    for case in CASES + LARGE_CASES:
        alone = bits_with(1, case)
        assert [threads for threads in (2, 5, 64) if bits_with(threads, case) != alone] == [], case


@pytest.mark.parametrize("setting", ["0", "-1", "1.5", "many"])
def test_a_wrong_number_of_threads_is_named(setting, monkeypatch):
    monkeypatch.setenv("PURRCEPTRON_THREADS", setting)
    with pytest.raises(BackendError, match=f"PURRCEPTRON_THREADS.*{setting}"):
        open_backend("numba")


@pytest.mark.parametrize("replays", [0, 1, 3])
def test_a_capture_runs_only_when_replayed_and_as_often(cpu, replays):
    case, backend = Update("adam", (203, 70, 67), pixels=True), open_backend(cpu)
    called = case.prepare(Rig(backend))
    for _ in range(replays):
        called.run()
    expected = [backend.read(output.buffer).tobytes() for output in called.outputs]
    assert bits_of(case, backend, replays) == expected


@pytest.mark.parametrize("gathered", [False, True], ids=["written", "gathered"])
def test_a_gradient_sees_pixels_that_changed_since_the_forward_pass(cpu, gathered):
    backend, new = open_backend(cpu), np.full((1, 1, 1, 3), 7, np.uint8)
    (layer,) = backend.parameters(Layout((3, 1), False), np.ones(3), Encoding(pixels=True)).layers
    pixels, out = backend.zeros((1, 3), np.uint8), Affine(backend.zeros((1, 3), np.float32), None)
    delta = backend.upload(np.ones((1, 1)), np.float32)
    picks, step = backend.zeros((1, 1, 4), np.int32), backend.zeros((1,), np.int64)
    backend.layer_forward(layer, pixels, Activation.IDENTITY, backend.zeros((1, 1), np.float32))
    if gathered:
        backend.gather(backend.hold(new), picks, step, pixels.reshape(new.shape))
    else:
        backend.write(pixels, new.reshape(1, 3))
    backend.weight_gradient(layer, pixels, delta, False, out)
    assert backend.read(out.weights) == pytest.approx(7)


def test_samples_that_are_held_anew_are_read_anew(cpu):
    backend, samples = open_backend(cpu), np.zeros((1, 1, 1, 3), np.uint8)
    (layer,) = backend.parameters(Layout((3, 1), False), np.ones(3), Encoding(pixels=True)).layers
    out = backend.zeros((1, 1), np.float32)
    for shade in (1, 7):
        samples[...] = shade
        backend.layer_forward(layer, backend.rows(backend.hold(samples), 0, 1), Activation.IDENTITY, out)
        assert backend.read(out) == pytest.approx(3 * shade)


def test_pixels_that_are_not_held_are_read_anew_even_if_read_only(cpu):
    backend = open_backend(cpu)
    (layer,) = backend.parameters(Layout((3, 1), False), np.ones(3), Encoding(pixels=True)).layers
    memory, out = np.zeros((1, 3), np.uint8), backend.zeros((1, 1), np.float32)
    for shade in (1, 7):
        memory[...] = shade
        backend.layer_forward(layer, np.broadcast_to(memory, (1, 3)), Activation.IDENTITY, out)
        assert backend.read(out) == pytest.approx(3 * shade)


@pytest.mark.parametrize("precision", ["float32", "mixed"])
@given(st.lists(st.integers(2, 300), min_size=2, max_size=4), sizes, sizes, flags, st.sampled_from([1, 2, 7]))
def test_a_frozen_layer_serves_any_batches_again_and_again(
    precision, batches, inputs, units, centred, threads
):
    random = np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PURRCEPTRON_THREADS", str(threads))
        backend = open_backend("numba", precision)
    weights = random.uniform(0.5, 1.5, (2, units, inputs))  # two layers of one shape must share nothing
    encoding = Encoding(pixels=True, offset=np.full(inputs, -3.0) if centred else None)
    passes = []
    for each in weights:
        (layer,) = backend.parameters(Layout((inputs, units), False), each.ravel(), encoding).freeze().layers
        for rows in batches:
            x, out = backend.zeros((rows, inputs), np.uint8), backend.zeros((rows, units), np.float32)
            replay = backend.capture(partial(backend.layer_forward, layer, x, Activation.IDENTITY, out))
            passes.append((each, x, out, replay))
    for each, x, out, replay in 2 * passes:
        backend.write(x, pixels := random.integers(0, 256, x.shape))
        replay(1)
        assert relative_error(backend.read(out), (pixels + 3 * centred) @ each.T) <= TOLERANCE[precision]


def test_a_frozen_layer_takes_no_more_memory_for_other_batches(monkeypatch):
    monkeypatch.setenv("PURRCEPTRON_THREADS", "16")
    backend, layout = open_backend("numba"), Layout((32_768, 32), False)
    (layer,) = backend.parameters(layout, np.ones(layout.size), Encoding(pixels=True)).freeze().layers
    x, out = backend.zeros((250, 32_768), np.uint8), backend.zeros((250, 32), np.float32)

    def capture(rows):
        return backend.capture(
            partial(backend.layer_forward, layer, x[:rows], Activation.IDENTITY, out[:rows])
        )

    capture(250)
    tracemalloc.start()
    for rows in (50, 100, 250):
        capture(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < layer.weights.nbytes / 4


def test_a_capture_of_nothing_does_nothing(cpu):
    backend = open_backend(cpu)
    step = backend.zeros((1,), np.int64)
    backend.advance(step)
    backend.capture(lambda: None)(3)
    assert backend.read(step) == [1]


def test_dropout_keeps_the_mean_and_draws_anew_for_each_key_and_step(cpu):
    backend = open_backend(cpu)
    ones, out = backend.upload(np.ones((300, 300)), np.float32), backend.zeros((300, 300), np.float32)
    results = []
    for key, step in [(0, 0), (0, 1), (1, 0), (2, 1)]:
        backend.dropout(ones, 0.75, key, 0, backend.upload(np.array([step]), np.int64), out)
        results.append(backend.read(out).ravel())
    assert set(np.unique(results)) == {0, 4}
    # Each bound is about five standard errors.
    assert np.mean(results, axis=1) == pytest.approx(1, abs=0.03)
    assert np.corrcoef(results) == pytest.approx(np.eye(4), abs=0.017)
