"""The time that the default recipe takes to reach its accuracy."""

from importlib.util import find_spec

import pytest

from bench.conftest import DATA
from bench.contestants import Entry
from bench.workloads import WORKLOADS

ENTRIES = [
    Entry("purrceptron numba", "recipes:Recipe", options={"backend": "numba"}, ours=True),
    Entry("PyTorch", "recipes:PyTorchRecipe", library="torch"),
]


@pytest.mark.thorough
@pytest.mark.skipif(not DATA, reason="generated pixels have no accuracy to reach")
@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if find_spec(entry.library)], ids=str)
@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_default_recipe(measure, benchmark, remotes, images, entry, precision):
    with remotes.lend(entry) as remote:
        remote.enter(entry, WORKLOADS[1].on(*images), precision)
        remote.call("fit", 1)
        facts = {"table": "recipe", "row": "default", **entry.facts(precision)}
        measure(lambda _: remote.call("fit"), rounds=1, round_seconds=0, **facts)
        benchmark.extra_info["accuracy"] = remote.call("accuracy")
