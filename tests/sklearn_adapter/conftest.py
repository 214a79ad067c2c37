import warnings

import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session")
def digits():
    x, y = load_digits(return_X_y=True)
    return x[:450] / 16, y[:450]


@pytest.fixture(scope="module", autouse=True)
def _one_blas_thread():
    """NumPy's and SciPy's idle threads spin, and on work this small only hinder each other."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def _short_fits_are_meant():
    warnings.simplefilter("ignore", ConvergenceWarning)
