import pytest

from purrceptron_cupy.card import find_card
from tests.gpu.shim import MISSING, Shim


@pytest.fixture
def new_shim(monkeypatch):
    """Installs a card of the test's own making."""

    def install(**traits):
        if MISSING and traits.get("computes", True):
            pytest.skip(MISSING)
        return Shim(**traits).install(monkeypatch)

    return install


@pytest.fixture(scope="session")
def lasting_shim():
    """One card for most tests, so that it has its self-check once."""
    if MISSING:
        pytest.skip(MISSING)
    return Shim()


@pytest.fixture
def shim(lasting_shim, monkeypatch):
    lasting_shim.counts.clear()
    return lasting_shim.install(monkeypatch)


@pytest.fixture(params=["shim", pytest.param("real_card", marks=pytest.mark.gpu)])
def card(request):
    """Runs a test under the shim, and again on a real card."""
    request.getfixturevalue(request.param)
    return find_card()
