import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test, and never the user's own."""
    root = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("PURRCEPTRON_CACHE_DIR", str(root))
    monkeypatch.delenv("PURRCEPTRON_CACHE_GB", raising=False)
    return root / "images"
