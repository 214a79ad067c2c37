"""The time of `fit`: our MLPClassifier and scikit-learn's, with the same settings and the same input."""

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification

import purrceptron.sklearn
from bench.contestants import working_backends
from purrceptron.conformance import relative_error

EPOCHS = {"digits": 100, "100,000×50 table": 5, "images": 1}
TOLERANCE = 1e-3  # of the first layer, after two steps

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def load(row, precision, images):
    if row == "digits":
        x, y = load_digits(return_X_y=True)
        return np.divide(x, 16, dtype=precision), y
    if row == "images":
        with np.load(images[0]) as arrays:
            return np.divide(arrays["x"].reshape(images[1], -1), 255, dtype=precision), arrays["y"]
    x, y = make_classification(100_000, 50, n_informative=20, random_state=0)
    return x.astype(precision), y


@pytest.mark.parametrize("backend", [None, *working_backends()], ids=lambda name: name or "scikit-learn")
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("row", EPOCHS)
def test_fit(measure, images, row, precision, backend):
    x, y = load(row, precision, images)
    settings = {"max_iter": EPOCHS[row], "n_iter_no_change": EPOCHS[row], "random_state": 0}
    model = neural_network.MLPClassifier(**settings)
    if backend:
        pair = purrceptron.sklearn.MLPClassifier(backend=backend, **settings), model
        briefly = (clone(each).set_params(max_iter=1).fit(x[:400], y[:400]) for each in pair)
        assert relative_error(*(each.coefs_[0] for each in briefly)) < TOLERANCE
        model = pair[0]

    who = {"name": f"purrceptron {backend}" if backend else "scikit-learn", "ours": bool(backend)}
    facts = {"table": "estimators", "row": row, "precision": precision, **who}
    measure(lambda _: model.fit(x, y), rounds=3, round_seconds=0, **facts)
    assert model.n_iter_ == EPOCHS[row]
