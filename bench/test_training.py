"""The time of a training step."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest

from bench.contestants import entries
from bench.reference import CHECKED_STEPS, check_training
from bench.workloads import WORKLOADS, draw_workloads

RANDOM_SHAPES = 30
# The inputs and precision of each table of random shapes.
KINDS = {"floats": (False, "float32"), "pixels": (True, "float32"), "float64": (False, "float64")}


def contestants(precisions):
    return [
        pytest.param(
            entry, precision, id=f"{precision}-{entry}", marks=[pytest.mark.thorough] * entry.slow_start
        )
        for precision in precisions
        for entry in entries()
        if entry.trains and precision in entry.precisions
    ]


def time_steps(race, remotes, entry, workload, precision, options, **facts):
    def enter(remote, workload):
        remote.enter(entry, workload, precision, **options)
        remote.call("train", CHECKED_STEPS)
        check_training(workload, precision, remote.call("layers"))

    @contextmanager
    def start():
        with remotes.lend(entry) as remote:
            try:
                enter(remote, workload)
            except AssertionError:
                # A ReLU input within rounding of zero can send a run astray. A fault shows from any weights.
                enter(remote, replace(workload, seed=workload.seed + 1))
            yield partial(remote.call, "train")

    race(start, images=workload.batch, **entry.facts(precision), **facts)


@pytest.mark.parametrize(("entry", "precision"), contestants(["float32", "mixed"]))
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_workload(race, remotes, images, entry, precision, workload):
    workload = workload.on(*images)
    options = {"form": "auto"} if entry.ours and workload.name == "small" else {}
    facts = {"table": "training", "row": workload.name, "widths": workload.layout.widths, **options}
    time_steps(race, remotes, entry, workload, precision, options, **facts)


@pytest.mark.parametrize("entry", [entry for entry in entries() if entry.ours], ids=str)
def test_small_without_the_gram_form(race, remotes, images, entry):
    workload = WORKLOADS[0].on(*images)
    facts = {
        "table": "training",
        "row": "small, direct form",
        "against": "small",
        "widths": workload.layout.widths,
    }
    time_steps(race, remotes, entry, workload, "float32", {}, **facts)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        pytest.param(entry, kind, id=f"{kind}-{entry}")
        for kind, (pixels, precision) in KINDS.items()
        for entry in entries()
        # The peers get floats either way, so one run of theirs serves two tables.
        if entry.trains
        and precision in entry.precisions
        and not entry.slow_start
        and entry.name != "purrceptron numpy"
        and (entry.ours or not pixels)
    ],
)
@pytest.mark.parametrize("number", range(RANDOM_SHAPES))
def test_random_shape(race, remotes, pytestconfig, entry, kind, number):
    pixels, precision = KINDS[kind]
    workload = draw_workloads(RANDOM_SHAPES, pytestconfig.getoption("--shape-seed"))[number]
    facts = {"table": "random shapes", "row": workload.name, "kind": kind, "rounds": 3, "round_seconds": 0.1}
    time_steps(race, remotes, entry, replace(workload, pixels=pixels), precision, {}, **facts)
