import warnings

import pytest
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning


@pytest.fixture(scope="session")
def digits():
    x, y = load_digits(return_X_y=True)
    return x[:450] / 16, y[:450]


@pytest.fixture(autouse=True)
def _short_fits_are_meant():
    warnings.simplefilter("ignore", ConvergenceWarning)
