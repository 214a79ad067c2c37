"""Each setting of a network and of its training does what it says."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import purrceptron as pc
from purrceptron.core import whitening
from purrceptron.intake import Intake
from tests.engine import by_hand
from tests.engine.samples import finish, first_stack, noise, rings, start_run, train
from tests.engine.tolerances import PROBABILITY, ROUNDING

STILL = {"learning_rate": 1e-30}  # the weights stay as they were drawn


@pytest.mark.parametrize("init", ["small", "lecun", "he"])
def test_the_initial_weights(init):
    random = np.random.RandomState(7)
    layers = train(noise(classes=3), init=init, seed=7, **STILL).get_weights()
    for (weights, bias), (outputs, inputs) in zip(layers, [(9, 90), (4, 9), (3, 4)], strict=True):
        spread = {"small": 0.01, "lecun": inputs**-0.5, "he": (2 / inputs) ** 0.5}[init]
        assert_allclose(weights, spread * random.randn(outputs, inputs), rtol=ROUNDING)
        assert bias == pytest.approx(np.zeros(outputs))


def test_the_seed_alone_decides_a_run(cpu):
    settings = {"batch_size": 7, "dropout": 0.2, "shift": 1, "whiten": 5, "precision": "float32"}
    first, again, other = (train(noise(), cpu, seed=seed, **settings) for seed in (2**32 - 1, 2**32 - 1, 0))
    assert_array_equal(first.stack.values, again.stack.values)
    assert first.history.loss == again.history.loss != other.history.loss


def test_an_epochs_loss_counts_every_sample_once(cpu):
    data = noise(classes=4)
    model = train(data, cpu, batch_size=7, **STILL)
    expected = by_hand.loss(model.get_weights(), by_hand.floats(data.x), data.y)
    assert model.history.loss == pytest.approx([expected] * 10, rel=ROUNDING)


def test_dropout_is_drawn_anew_each_step_and_spares_prediction(cpu):
    data = noise()
    model = train(data, cpu, dropout=0.5, **STILL)
    assert len(set(np.round(model.history.loss, 6))) == 10
    expected = by_hand.probabilities(model.get_weights(), by_hand.floats(data.x))
    assert_allclose(model.predict_proba(data.x), expected, rtol=ROUNDING)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [0.7, 0.2, 0.1]),
        ({"label_smoothing": 0.3}, [0.59, 0.24, 0.17]),
        ({"balance_classes": True}, [1 / 3] * 3),
        ({"weight_decay": 0.5}, [0.7, 0.2, 0.1]),
    ],
)
def test_with_nothing_to_see_the_biases_learn_the_shares_of_the_classes(cpu, settings, shares):
    data = pc.Dataset(np.zeros((10, 1)), np.arange(3).repeat([7, 2, 1]))
    model = train(data, cpu, hidden=(), learning_rate=2, epochs=300, **settings)
    assert model.predict_proba(data.x[:1])[0] == pytest.approx(shares, abs=ROUNDING)


def test_one_cycle_rises_for_a_quarter_of_the_run_and_then_falls():
    run = start_run(noise(), "numpy", epochs=4, batch_size=15, learning_rate=12, schedule="one-cycle")
    assert run.schedule(np.arange(8))[:, 0] == pytest.approx([3, 9, 11, 9, 7, 5, 3, 1])


def test_each_epoch_shuffles_and_draws_from_every_allowed_view():
    run = start_run(noise(2_000, (8, 4, 1)), "numpy", crop=0.75, shift=2, mirror=True)
    samples, *views = run.picks(0).T
    assert sorted(samples) == list(range(2_000)) != samples.tolist() != run.picks(1)[:, 0].tolist()
    assert [set(each) for each in views] == [set(range(-2, 5)), set(range(-2, 4)), {0, 1}]


@pytest.mark.parametrize("pixels", [True, False], ids=["pixels", "floats"])
def test_training_sees_the_views_that_were_drawn(cpu, pixels):
    data = noise(shape=(8, 12, 3), pixels=pixels)
    run = start_run(data, cpu, crop=0.75, shift=2, mirror=True, batch_size=7, epochs=3, **STILL)
    finish(run)
    layers = run.trainer.step.stack.layout.split(run.trainer.values())
    for epoch, loss in enumerate(run.trainer.epoch_losses):
        picks = run.picks(epoch)
        x = np.array([by_hand.window(data.x[sample], *view, (6, 9)) for sample, *view in picks])
        assert loss == pytest.approx(
            by_hand.loss(layers, by_hand.floats(x), data.y[picks[:, 0]]), rel=ROUNDING
        )


@pytest.mark.parametrize("precision", ["float64", "float32", "mixed"])
def test_a_prediction_is_the_mean_logit_of_reduced_whitened_views(cpu, precision):
    data = noise(shape=(16, 16, 3), classes=3)
    model = train(data, cpu, resolution=8, crop=0.75, mirror=True, whiten=6, precision=precision)
    reduced = np.floor(data.x.reshape(-1, 8, 2, 8, 2, 3).mean(axis=(2, 4)) + 0.5)
    logits = []
    for top, left, mirrored in np.ndindex(2, 2, 2):
        x = np.array([by_hand.window(image, 2 * top, 2 * left, mirrored, (6, 6)) for image in reduced])
        x = (by_hand.floats(x) - model.stack.encoding.offset) / 255 @ model.stack.projection.T
        logits.append(by_hand.sums(model.get_weights(), x)[-1])
    expected = np.exp(by_hand.log_probabilities(np.mean(logits, axis=0)))
    assert_allclose(model.predict_proba(data.x), expected, atol=PROBABILITY)
    assert_allclose(model.predict_proba(data.x[:1, :, ::-1]), expected[:1], atol=PROBABILITY)


@pytest.mark.parametrize("factor", [2, 3, 17])
@pytest.mark.parametrize("shape", [(35, 37), (35, 37, 3), (17, 20, 4)])
@pytest.mark.parametrize("pixels", [True, False], ids=["pixels", "floats"])
def test_reduction_takes_the_mean_of_each_whole_square(pixels, shape, factor):
    x = noise(3, shape, pixels=pixels).x.copy()
    x[0] = 255
    height, width = shape[0] // factor, shape[1] // factor
    means = (
        x[:, : height * factor, : width * factor].reshape(3, height, factor, width, factor, -1).mean((2, 4))
    )
    assert_allclose(
        Intake(shape, factor).prepare(x), np.floor(means + 0.5) if pixels else means, rtol=ROUNDING
    )


def test_centring_subtracts_each_pixels_mean(cpu):
    data = noise()
    model, x = train(data, cpu, center=True), by_hand.floats(data.x)
    expected = by_hand.probabilities(model.get_weights(), x - x.mean(axis=0))
    assert_allclose(model.predict_proba(data.x), expected, atol=PROBABILITY)


@pytest.mark.parametrize("whiten", [None, 4])
@pytest.mark.parametrize(
    ("shape", "unit", "origin"),
    [
        ((4,), np.array([1e-6, 1, 1e3, 1e9]), 1e-2),
        ((6, 5, 3), 1e4, 5e4),
        ((6, 5, 3), 1e-25, 0),
        ((6, 5, 3), 1e25, 0),
    ],
)
def test_centred_floats_may_come_in_any_unit(cpu, shape, unit, origin, whiten):
    data = noise(shape=shape, pixels=False)
    rescaled = pc.Dataset(data.x * unit + origin, data.y)
    model, expected = (train(each, cpu, center=True, whiten=whiten) for each in (rescaled, data))
    assert_allclose(model.predict_proba(rescaled.x), expected.predict_proba(data.x), atol=PROBABILITY)


def test_whitening_keeps_the_principal_components_and_evens_them_out():
    random = np.random.default_rng(0)
    x = random.standard_normal((500, 100)) * 0.8 ** np.arange(100) @ np.linalg.qr(random.random((100, 100))).Q
    x -= x.mean(axis=0)
    _, singular, directions = np.linalg.svd(x, full_matrices=False)
    projection = whitening.fit_whitening(x.astype(np.float32), 6, seed=0)
    cosines = projection @ directions[:6].T / np.linalg.norm(projection, axis=1, keepdims=True)
    assert np.abs(cosines) == pytest.approx(np.eye(6), abs=1e-4)
    spreads = singular[:6] ** (1 - whitening.STRENGTH)
    assert (x @ projection.T).std(axis=0) == pytest.approx(spreads / np.mean(spreads**2) ** 0.5, rel=1e-3)


@pytest.mark.parametrize(("count", "shape", "kept"), [(2, (90,), 1), (40, (90,), 10), (400, (3,), 3)])
def test_whitening_keeps_no_more_than_the_data_can_show(count, shape, kept):
    assert first_stack(noise(count, shape), whiten=300).projection.shape == (kept, *shape)


def test_early_stopping_restores_the_best_weights(cpu):
    data = noise(120)
    settings = {"optimizer": "adam", "learning_rate": 0.001, "batch_size": 16, "center": True, "seed": 3}
    model = train(data, cpu, epochs=500, validation_fraction=0.25, patience=4, **settings)
    losses = [score.validation_loss for score in model.history.scores]
    best = int(np.argmin(losses)) + 1
    assert len(model.history.loss) == len(losses) == best + 4

    fitted, held_out = pc.split(data, 0.25, seed=3)
    assert_array_equal(model.stack.values, train(fitted, cpu, epochs=best, **settings).stack.values)
    given = model.predict_proba(held_out.x)[np.arange(len(held_out)), held_out.y]
    assert -np.log(given).mean() == pytest.approx(min(losses), rel=ROUNDING)


@pytest.mark.parametrize(
    "data", [rings([40, 20], size=8), noise(60, (7,), pixels=False)], ids=["images", "table"]
)
def test_nothing_is_fitted_to_held_out_samples(data):
    settings = {"center": True, "whiten": 5, "balance_classes": True, "adapt": True, "epochs": 1}
    model = train(data, validation_fraction=0.3, **settings)
    blind = train(pc.split(data, 0.3, seed=0)[0], **settings)
    assert model.history.decisions == blind.history.decisions
    assert_array_equal(model.predict_proba(data.x), blind.predict_proba(data.x))


def test_mixed_precision_learns_as_well_as_float32(cpu):
    seen, unseen = pc.split(rings([100] * 3), 0.3, seed=0)
    settings = {"optimizer": "adam", "batch_size": 32, "center": True, "hidden": (40, 20)}
    for precision in ("mixed", "float32"):
        assert train(seen, cpu, precision=precision, **settings).evaluate(unseen).accuracy == 1
