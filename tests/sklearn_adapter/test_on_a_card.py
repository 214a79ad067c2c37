"""The ways in which the estimators drive the loop, on a backend whose memory is not the host's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from purrceptron.sklearn import MLPRegressor
from tests.gpu.conftest import card, lasting_shim, shim  # noqa: F401

WAYS = {
    "early stopping": lambda model, x, y: model.set_params(early_stopping=True).fit(x, y, y[:, 0] + 1),
    "lbfgs": lambda model, x, y: model.set_params(solver="lbfgs").fit(x, y),
    "sparse": lambda model, x, y: model.fit(sparse.csr_array(x), y),
    "partial": lambda model, x, y: model.set_params(dropout=0.2).partial_fit(x, y).partial_fit(x[::-1], y),
}


@pytest.mark.slow
@pytest.mark.usefixtures("card")
@pytest.mark.parametrize("way", WAYS)
def test_a_card_fits_as_the_reference_does(way):
    x, y = np.hsplit(np.random.default_rng(0).random((40, 8)), [6])
    settings = {"hidden_layer_sizes": 5, "batch_size": 16, "max_iter": 3, "random_state": 0}
    ours, reference = (WAYS[way](MLPRegressor(backend=name, **settings), x, y) for name in ("cupy", "numpy"))
    assert ours.loss_ == pytest.approx(reference.loss_, abs=1e-9)
    assert_allclose(ours.coefs_[0], reference.coefs_[0], rtol=0, atol=1e-9)
