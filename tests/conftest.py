import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

# On work this small, the idle threads of BLAS and PyTorch spin and only hinder the others.
for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# A shell starts background jobs with Ctrl-C ignored, and the tests of stopping need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PURRCEPTRON_TEST_DATA")
    if not folder:
        pytest.skip("PURRCEPTRON_TEST_DATA does not name a folder of real data")
    return Path(folder).resolve()


@pytest.fixture(params=["numpy", "numba"])
def cpu(request):
    """The name of each backend that runs everywhere."""
    return request.param


@pytest.fixture
def real_card():
    # Imported late, so that NumPy's BLAS starts with the thread count set above.
    from purrceptron.contract import BackendAbsentError
    from purrceptron_cupy.card import find_card

    try:
        return find_card()
    except BackendAbsentError as error:
        pytest.skip(str(error))


@pytest.fixture
def run_python():
    """Runs code in a new process, with these further environment variables. It must end well."""

    def run(code, *arguments, **variables):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        options = {"env": os.environ | variables, "cwd": Path(__file__).parents[1], "timeout": 900}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test touches the user's image cache, or follows their choice of backend."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PURRCEPTRON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PURRCEPTRON_BACKEND", raising=False)
        yield
