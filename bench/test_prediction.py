"""The time to classify images that are in memory."""

from contextlib import contextmanager

import pytest

from bench.contestants import entries
from bench.reference import check_prediction
from bench.workloads import WORKLOADS

DEEP = next(workload for workload in WORKLOADS if workload.name == "deep")


@pytest.mark.parametrize("entry", [entry for entry in entries() if entry.predicts], ids=str)
@pytest.mark.parametrize("row", ["all images", "one image"])
def test_prediction(race, remotes, images, entry, row):
    workload = DEEP.on(*images)
    rows = 1 if row == "one image" else workload.samples

    @contextmanager
    def start():
        with remotes.lend(entry) as remote:
            remote.enter(entry, workload, "float32")
            check_prediction(workload, remote.call("predict", rows))
            yield lambda count: remote.repeat(count, "predict", rows)

    race(start, table="prediction", row=row, images=rows, **entry.facts("float32"))
