import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PURRCEPTRON_TEST_DATA")
    if not folder:
        pytest.skip("PURRCEPTRON_TEST_DATA does not name a folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test touches the user's image cache, or follows their choice of backend."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PURRCEPTRON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PURRCEPTRON_BACKEND", raising=False)
        yield
