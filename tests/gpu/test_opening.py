"""The self-check, and what a user reads when the card cannot be used."""

import subprocess
import sys

import numpy as np
import pytest

from purrceptron import registry
from purrceptron.conformance import CASES, Forward, check
from purrceptron.contract import BackendAbsentError, BackendError
from purrceptron_cupy import CupyBackend
from tests.gpu.shim.memory import CUDARuntimeError


@pytest.fixture
def open_auto(monkeypatch):
    monkeypatch.setattr(registry, "_passed_over", set())
    monkeypatch.setattr(registry, "FASTEST_FIRST", ("cupy", "numpy"))
    return lambda: registry.open_backend("auto")


def failing(status):
    def call():
        raise CUDARuntimeError(status)

    return call


@pytest.mark.parametrize("precision", ["float64", "float32", "mixed"])
def test_a_sound_card_keeps_every_fast_path(card, caplog, precision):
    paths = CupyBackend(precision).paths
    assert paths.integer == paths.tf32 == (card.has_tensor_cores and precision != "float64")
    assert paths.cublas()
    assert not caplog.records


def test_auto_takes_a_card_that_works(shim, open_auto):
    assert open_auto().describe() == "Shim (sm_90), CuPy shim, integer and TF32 tensor cores"


def test_a_t4_gets_the_plain_kernels(new_shim, caplog):
    new_shim(capability=(7, 5))
    assert CupyBackend("mixed").describe().endswith("plain kernels")
    assert not caplog.records


def test_the_self_check_runs_once_and_covers_every_kernel_in_use(new_shim):
    shim = new_shim()
    backend = CupyBackend()
    checked = dict(shim.counts)
    CupyBackend()
    assert shim.counts == checked
    for case in CASES:
        check(case, backend)
    assert set(shim.counts) == set(checked)


@pytest.mark.parametrize(
    ("right", "wrong", "lost", "left"),
    [
        ("0x5410", "0x5401", "integer", "TF32"),
        ("mma_tf32(sums[m][n], a[m].low, b.high);", "", "TF32", "integer"),
        ("void read(Words", "does not compile(Words", "integer", "TF32"),
    ],
)
def test_a_faulty_tensor_kernel_gives_way(new_shim, caplog, right, wrong, lost, left):
    new_shim(edit=lambda source: source.replace(right, wrong))
    backend = CupyBackend()
    assert backend.describe().endswith(f", {left} tensor cores")
    (warning,) = caplog.messages
    assert f"the {lost} tensor-core kernel failed the self-check" in warning


def test_missing_cublas_gives_way(new_shim, monkeypatch, caplog):
    new_shim()
    monkeypatch.setitem(sys.modules, "nvmath.bindings.cublas", None)
    check(Forward(512, 512, 512), CupyBackend("mixed"), replayed=True)
    (warning,) = caplog.messages
    assert "cuBLAS failed the self-check" in warning


def test_a_faulty_plain_kernel_stops_the_backend(new_shim, open_auto, caplog):
    new_shim(
        capability=(7, 5),
        edit=lambda source: source.replace("sum += result.partials", "sum = result.partials"),
    )
    with pytest.raises(BackendError, match="Shim failed the self-check"):
        registry.open_backend("cupy")
    assert open_auto().name == "numpy"
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    ("status", "words", "absent"),
    [
        (100, "No CUDA card", True),
        (34, "driver is not installed", True),
        (35, r"serves CUDA 12, too old.*\[cuda12\]", False),
        (999, "CUDA cannot start", False),
    ],
)
def test_only_a_card_that_is_present_gets_a_line_under_auto(
    new_shim, open_auto, caplog, status, words, absent
):
    new_shim(computes=False).cuda.runtime.getDevice = failing(status)
    with pytest.raises(BackendError, match=words):
        registry.open_backend("cupy")
    assert open_auto().name == "numpy"
    assert len(caplog.messages) == (0 if absent else 1)


def test_a_card_that_cuda_13_has_dropped(new_shim):
    new_shim(capability=(7, 0), computes=False)
    with pytest.raises(BackendError, match=r"too old for CUDA 13.*cuda12"):
        CupyBackend()


def test_no_driver(new_shim, monkeypatch):
    new_shim(computes=False)
    monkeypatch.setattr("purrceptron_cupy.card.driver_is_installed", lambda: False)
    with pytest.raises(BackendAbsentError, match="driver is not installed"):
        CupyBackend()


def test_no_cupy(monkeypatch):
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr("purrceptron_cupy.card.find_spec", lambda name: None)
    with pytest.raises(BackendAbsentError, match=r"pip install ..\[cuda13\]"):
        CupyBackend()


def test_too_little_memory(shim):
    with pytest.raises(BackendError, match=r"no memory left for another 32,768\.0 MiB\. Close"):
        CupyBackend().zeros((2**35,), np.uint8)


def test_a_full_card_is_not_taken_for_a_faulty_one(new_shim, caplog):
    new_shim(capacity=10_000)
    with pytest.raises(BackendError, match="no memory left"):
        CupyBackend()
    assert not caplog.records


def test_without_a_driver_nothing_heavy_is_imported():
    script = """if True:
        import sys, purrceptron_cupy
        purrceptron_cupy.card.driver_is_installed = lambda: False
        try:
            purrceptron_cupy.CupyBackend()
        except RuntimeError:
            print(sorted({"cupy", "nvmath", "purrceptron.conformance"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
