"""Each kernel alone, on the large cases of the table that the tests use."""

import pytest

from bench.contestants import working_backends
from purrceptron.conformance import LARGE_CASES, Rig, check
from purrceptron.registry import open_backend


@pytest.mark.thorough
@pytest.mark.parametrize("name", working_backends())
@pytest.mark.parametrize("case", LARGE_CASES, ids=str)
def test_kernel(measure, case, name):
    backend = open_backend(name)
    check(case, backend)
    trial, marker = case.prepare(Rig(backend)), backend.zeros((1,), backend.dtype)
    replay = backend.capture(trial.run)

    def work(count):
        replay(count)
        backend.read(marker)  # waits for a card

    measure(work, table="kernels", row=str(case), name=name, rounds=3, round_seconds=0.05)
