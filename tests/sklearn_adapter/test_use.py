"""The added parameters, life among scikit-learn's tools, and bad input."""

import gc
import pickle
import subprocess
import sys
import tracemalloc
import weakref
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from purrceptron.errors import BackendError
from purrceptron.registry import open_backend
from purrceptron.sklearn import MLPClassifier, MLPRegressor
from purrceptron.sklearn.perceptron import FEW_ROWS


def small(kind=MLPClassifier, **settings):
    return kind(**{"hidden_layer_sizes": (16,), "max_iter": 5, "random_state": 0, **settings})


@pytest.mark.parametrize(
    ("ours", "theirs", "added"),
    [
        (MLPClassifier, neural_network.MLPClassifier, {"class_weight": None}),
        (MLPRegressor, neural_network.MLPRegressor, {}),
    ],
)
def test_parameters_and_their_defaults_are_scikit_learns(ours, theirs, added):
    added |= {"backend": None, "precision": None, "dropout": 0.0}
    assert ours("first", "second").get_params() == theirs("first", "second").get_params() | added


@pytest.mark.parametrize(
    ("given", "precision", "kept"),
    [
        (np.float32, None, np.float32),
        (np.float16, None, np.float64),
        (np.uint8, None, np.float64),
        (np.uint8, "float32", np.float32),
        (np.float32, "float64", np.float64),
        (np.float64, "mixed", np.float32),
    ],
)
def test_precision(given, precision, kept, digits):
    x, y = (16 * digits[0]).astype(given), digits[1]
    model = small(precision=precision).fit(x, y)
    assert {array.dtype.type for array in model.coefs_ + model.intercepts_} == {kept}
    few, many = model.predict_proba(x), model.predict_proba(np.tile(x, (10, 1)))
    assert len(few) < FEW_ROWS < len(many)
    assert few.dtype == many.dtype == kept
    assert_allclose(many[: len(x)], few, atol=1e-5)
    # The dtype sets where the loss is clipped, so the curve to match is scikit-learn's own in that dtype.
    theirs = neural_network.MLPClassifier()
    settings = {name: value for name, value in model.get_params().items() if name in vars(theirs)}
    theirs.set_params(**settings).fit(x.astype(kept), y)
    assert_allclose(model.loss_curve_, theirs.loss_curve_, rtol=1e-2)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 3: 0.1}])
def test_class_weights_multiply_sample_weights(class_weight, digits):
    x, y = digits
    weights = np.linspace(1, 2, len(y))
    by_class = small(class_weight=class_weight).fit(x, y, weights)
    by_sample = small().fit(x, y, weights * compute_sample_weight(class_weight, y))
    assert by_class.loss_curve_ == by_sample.loss_curve_


def test_a_batch_may_lack_a_weighted_class_or_any_weight(digits):
    x, y = digits
    model = small(class_weight={0: 0, 9: 2}).partial_fit(x[y == 0], y[y == 0], classes=range(10))
    assert model.loss_ == 0
    assert model.partial_fit(x[y == 1], y[y == 1]).loss_ > 0


def test_dropout_is_seeded_and_acts_only_in_training(digits):
    first, second, without = (small(dropout=rate).fit(*digits) for rate in (0.5, 0.5, 0))
    assert first.loss_curve_ == second.loss_curve_
    assert first.loss_ > without.loss_
    assert_array_equal(first.predict_proba(digits[0]), first.set_params(dropout=0).predict_proba(digits[0]))


def test_each_partial_fit_drops_other_units_and_a_copy_drops_the_same(digits):
    still = small(MLPRegressor, dropout=0.5, solver="sgd", learning_rate_init=1e-30).partial_fit(*digits)
    copy = pickle.loads(pickle.dumps(still))
    assert still.partial_fit(*digits).loss_curve_ == copy.partial_fit(*digits).loss_curve_
    assert still.loss_curve_[0] != still.loss_curve_[1]


def test_a_model_holds_no_device_state_and_no_samples(digits):
    x = digits[0].copy()
    model, samples = small().partial_fit(x, digits[1], classes=range(10)), weakref.ref(x)
    del x
    gc.collect()
    assert samples() is None
    assert b"purrceptron_" not in pickle.dumps(model)


def test_weights_that_are_set_are_used_for_many_rows_too(digits):
    model = small(MLPRegressor).fit(*digits)
    x = np.ones((FEW_ROWS, 64))
    model.predict(x)
    model.coefs_[1][:], model.intercepts_[1] = 0, np.array([7.0])
    assert_array_equal(model.predict(x), 7)
    model.coefs_[0] = model.coefs_[0][1:]
    with pytest.raises(ValueError, match="coefs_ has the shapes"):
        model.predict(x)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_sparse_input_is_never_dense_as_a_whole(solver):
    x = sparse.eye_array(4_000, 20_000, format="csr")
    model = small(hidden_layer_sizes=2, max_iter=1, max_fun=1, solver=solver, backend="numpy")
    tracemalloc.start()
    model.fit(x, np.arange(4_000) % 2).predict(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 4_000 * 20_000 / 6


def test_a_parallel_grid_search_shares_out_the_cores(digits):
    def threads(*_):
        return open_backend("numba").threads

    search = GridSearchCV(
        make_pipeline(StandardScaler(), small(max_iter=40, backend="numba")),
        {"mlpclassifier__learning_rate_init": [1e-6, 1e-2]},
        scoring={"accuracy": "accuracy", "threads": threads},
        refit="accuracy",
        cv=2,
        n_jobs=2,
    ).fit(*digits)
    assert search.best_params_ == {"mlpclassifier__learning_rate_init": 1e-2}
    assert search.cv_results_["mean_test_threads"].max() <= max(1, joblib.cpu_count() // 2)
    assert pickle.loads(pickle.dumps(search.best_estimator_)).score(*digits) > 0.95


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_verbose_prints_each_iteration_and_is_otherwise_silent(solver, digits, capsys):
    small(solver=solver).fit(*digits)
    assert capsys.readouterr() == ("", "")
    model = small(solver=solver, verbose=True).fit(*digits)
    assert capsys.readouterr().out.splitlines()[4:] == [f"Iteration 5, loss = {model.loss_:.8f}"]


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_running_out_of_iterations_warns_at_the_callers_line(solver, digits):
    with pytest.warns(ConvergenceWarning) as caught:
        small(solver=solver).fit(*digits)
    assert [warning.filename for warning in caught] == [__file__]


def test_ctrl_c_leaves_a_usable_model(digits):
    class Impatient(np.random.RandomState):
        epochs = 0

        def permutation(self, order):
            self.epochs += 1
            if self.epochs == 3:
                raise KeyboardInterrupt
            return super().permutation(order)

    with pytest.warns(UserWarning, match="Training interrupted"):
        model = small(random_state=Impatient(0)).fit(*digits)
    assert_array_equal(model.coefs_[0], small(max_iter=2).fit(*digits).coefs_[0])


MISTAKES = {
    "solver": lambda make, x, y: make(solver="newton").fit(x, y),
    "layer size": lambda make, x, y: make(hidden_layer_sizes=(3, 0)).fit(x, y),
    "not fitted": lambda make, x, y: make().predict(x),
    "NaN": lambda make, x, y: make().fit(x, y).predict(x * np.nan),
    "features": lambda make, x, y: make().fit(x, y).predict(x[:, 1:]),
    "no rows": lambda make, x, y: make().fit(x, y).predict(x[:0]),
    "continuous y": lambda make, x, y: make().fit(x, y / 7),
    "weights' length": lambda make, x, y: make().fit(x, y, np.ones(3)),
    "no classes": lambda make, x, y: make().partial_fit(x, y),
    "unknown class": lambda make, x, y: make().partial_fit(x, y, classes=[0, 1]),
    "other classes": lambda make, x, y: make().fit(x, y).partial_fit(x, y, classes=[0, 1]),
    "warm start": lambda make, x, y: make(warm_start=True).fit(x, y).fit(x, y % 3),
    "partial lbfgs": lambda make, x, y: make(solver="lbfgs").partial_fit,
    "partial stopping": lambda make, x, y: make(early_stopping=True).partial_fit(x, y, classes=y),
    "small validation": lambda make, x, y: make(early_stopping=True).fit(x[:5], y[:5]),
    "divergence": lambda make, x, y: make(solver="sgd", learning_rate_init=1e200).fit(x, y),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn")
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_raises_what_scikit_learn_raises(mistake, digits):
    def raised(kind):
        with pytest.raises((ValueError, AttributeError)) as caught:
            MISTAKES[mistake](lambda **settings: small(kind, **settings), *digits)
        return caught.type

    assert raised(MLPClassifier) is raised(neural_network.MLPClassifier)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"dropout": 1}, ValueError, "dropout must be"),
        ({"dropout": np.nan}, ValueError, "dropout must be"),
        ({"dropout": 0.5, "solver": "lbfgs"}, ValueError, "dropout needs"),
        ({"precision": "float16"}, ValueError, "precision must be"),
        ({"class_weight": "even"}, ValueError, "class_weight"),
        ({"backend": "abacus"}, BackendError, "Unknown backend 'abacus'"),
    ],
)
def test_the_added_parameters_are_checked(settings, error, message, digits):
    with pytest.raises(error, match=message):
        small(**settings).fit(*digits)


def test_without_scikit_learn_the_import_names_the_extra():
    code = "import sys; sys.modules['scipy'] = sys.modules['sklearn'] = None; import purrceptron.sklearn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in result.stderr


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {})
    assert names["accuracy"] > 0.9
