"""With the same random_state, a float64 fit is scikit-learn's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.datasets import load_digits

import purrceptron.sklearn
from purrceptron.core import streaming
from purrceptron.sklearn.perceptron import FEW_ROWS

TOLERANCE = 1e-6
RECORDS = (
    *("loss_", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"),
    *("n_iter_", "t_", "n_layers_", "n_outputs_", "n_features_in_"),
)
TARGETS = {
    "classes": lambda y: y,
    "two classes": lambda y: np.where(y < 3, 7, -1),
    "labels": lambda y: np.stack([y % 2, y > 4, y % 3 == 0], axis=1),
    "values": lambda y: y / 4,
    "several values": lambda y: np.stack([y / 4, y % 3, y > 6], axis=1),
}

pytestmark = pytest.mark.parametrize("backend", ["numpy", "numba"])


def make_pair(backend, task="classes", **settings):
    name = "MLPRegressor" if "values" in task else "MLPClassifier"
    settings = {"hidden_layer_sizes": (24, 12), "max_iter": 20, "random_state": 3, "alpha": 0.05, **settings}
    ours = getattr(purrceptron.sklearn, name)(backend=backend, **settings)
    return ours, getattr(neural_network, name)(**settings)


def assert_same(ours, theirs, x):
    assert _public(theirs) - {"loss"} <= _public(ours)
    for name in RECORDS:
        if (wanted := getattr(theirs, name, None)) is None:
            assert getattr(ours, name, None) is None, name
        else:
            assert_allclose(getattr(ours, name), wanted, rtol=0, atol=TOLERANCE, err_msg=name)
    for mine, wanted in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        assert_allclose(mine, wanted, rtol=0, atol=TOLERANCE, strict=True)
    assert ours.out_activation_ == theirs.out_activation_
    if hasattr(theirs, "classes_"):
        assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), rtol=0, atol=TOLERANCE, strict=True)
        assert_array_equal(ours.predict(x), theirs.predict(x), strict=True)
    else:
        assert_allclose(ours.predict(x), theirs.predict(x), rtol=0, atol=TOLERANCE, strict=True)


def _public(model):
    return {name for name in vars(model) if not name.startswith("_")}


def fit_both(pair, x, y, **arguments):
    assert_same(*(model.fit(x, y, **arguments) for model in pair), x)


def uneven_weights(y):
    return np.random.default_rng(0).integers(0, 4, len(y)) / 2


@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_solver_on_every_kind_of_target(backend, solver, task, weighted, digits):
    x, y = digits
    pair = make_pair(backend, task, solver=solver, max_iter=8 if solver == "lbfgs" else 20)
    fit_both(pair, x, TARGETS[task](y), sample_weight=uneven_weights(y) if weighted else None)


@pytest.mark.parametrize(
    "settings",
    [
        *({"activation": name} for name in ("identity", "logistic", "tanh")),
        {"hidden_layer_sizes": ()},
        {"hidden_layer_sizes": 7},
        {"shuffle": False},
        {"batch_size": 450},
        {"batch_size": 1, "max_iter": 1},
        {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3, "learning_rate": "invscaling"},
        {"solver": "sgd", "momentum": 0},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.3, "power_t": 0.2},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1, "max_iter": 50},
        {"tol": 0.1, "n_iter_no_change": 2},
    ],
    ids=str,
)
def test_settings(backend, settings, digits):
    fit_both(make_pair(backend, **settings), *digits)


@pytest.mark.parametrize("task", ["values", "several values"])
@pytest.mark.parametrize("weighted", [False, True])
def test_poisson_loss(backend, task, weighted, digits):
    x, y = digits
    pair = make_pair(backend, task, loss="poisson")
    fit_both(pair, x, TARGETS[task](y), sample_weight=uneven_weights(y) if weighted else None)


@pytest.mark.parametrize("task", TARGETS)
def test_early_stopping(backend, task, digits):
    x, y = digits
    pair = make_pair(backend, task, early_stopping=True, n_iter_no_change=2, learning_rate_init=0.02)
    fit_both(pair, x, TARGETS[task](y), sample_weight=uneven_weights(y))


@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_warm_start(backend, settings, digits):
    pair = make_pair(backend, warm_start=True, max_iter=4, **settings)
    for _ in range(3):
        fit_both(pair, *digits)


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd", "learning_rate": "invscaling"}], ids=str)
def test_partial_fit_through_pickles_and_changed_weights(backend, settings, digits):
    (x, y), pair = digits, make_pair(backend, **settings)
    for number, rows in enumerate(np.split(np.arange(len(y)), [20, 40, 60, 80, 100, 120])):
        weights = uneven_weights(rows) if number == 1 else None
        for model in pair:
            model.partial_fit(x[rows], y[rows], weights, classes=range(10))
            model.coefs_[0][::2] *= 0.9
            model.intercepts_[1] = np.zeros(12)
        if number == 3:
            pair = pickle.loads(pickle.dumps(pair))
        assert_same(*pair, x)


def test_classes_may_be_names(backend, digits):
    x, y = digits[0], np.array(["low", "middle", "high"])[digits[1] // 4]
    assert_same(*(model.fit(x, y).partial_fit(x[:9], y[:9]) for model in make_pair(backend, max_iter=3)), x)


@pytest.mark.parametrize("task", TARGETS)
def test_partial_fit_goes_on_from_fit(backend, task, digits):
    x, y = digits[0], TARGETS[task](digits[1])
    pair = make_pair(backend, task, max_iter=3)
    assert_same(*(model.fit(x, y).partial_fit(x, y) for model in pair), x)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_sparse_input_in_several_chunks(backend, container, settings, digits, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_VALUES", 64 * 70)
    fit_both(make_pair(backend, max_iter=5, **settings), container(digits[0]), digits[1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_whole_numbers_mean_themselves(backend, dtype, digits):
    x, y = (16 * digits[0]).astype(dtype), digits[1]
    pair = [model.fit(x, y) for model in make_pair(backend, max_iter=3)]
    assert_same(*pair, x)
    assert_same(*pair, np.resize(x, (FEW_ROWS, 64)))


def test_a_shared_generator_is_left_in_the_same_state(backend, digits):
    pair = make_pair(backend, max_iter=3)
    ours, theirs = (model.set_params(random_state=np.random.RandomState(0)).fit(*digits) for model in pair)
    assert ours.random_state.rand() == theirs.random_state.rand()


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_the_loss_of_confident_mistakes_is_clipped_alike(backend, solver):
    x, y = load_digits(return_X_y=True)
    ours, theirs = make_pair(backend, solver=solver, hidden_layer_sizes=(100,), learning_rate_init=1e-5)
    assert_same(ours.fit(4 * x[:400], y[:400]), theirs.fit(4 * x[:400], y[:400]), x)
    assert theirs.predict_proba(4 * x[:400])[np.arange(400), y[:400]].min() < np.finfo(float).eps
