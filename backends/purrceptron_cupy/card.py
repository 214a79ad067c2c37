"""Finds a card, or says what is missing. CuPy takes a third of a second to import, so that comes last."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from purrceptron.contract import BackendAbsentError, BackendError

INSTALL = 'In the source folder, run `pip install ".[cuda13]"`, or ".[cuda12]" for a driver older than 580.'
USE_CUDA_12 = 'uninstall cupy-cuda13x and `pip install ".[cuda12]"`'
NO_DRIVER = "NVIDIA's driver is not installed. Install it, or choose another backend."
STUB_DRIVER, OLD_DRIVER, NO_DEVICE = 34, 35, 100  # CUDA's error codes


@dataclass(frozen=True)
class Card:
    cupy: Any
    number: int
    name: str
    capability: tuple[int, int]
    multiprocessors: int

    @property
    def has_tensor_cores(self) -> bool:
        """Whether it has the shapes of `mma` that our kernels use. The T4's are smaller."""
        return self.capability >= (8, 0)


def find_card() -> Card:
    """Return this thread's current card."""
    if "cupy" not in sys.modules and find_spec("cupy") is None:
        raise BackendAbsentError(f"The cupy backend needs CuPy. {INSTALL}")
    if not driver_is_installed():
        raise BackendAbsentError(NO_DRIVER)
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise BackendError(f"CuPy cannot be imported. {INSTALL}") from error
    runtime = cupy.cuda.runtime
    try:
        card = _describe(cupy, runtime.getDevice())
    except runtime.CUDARuntimeError as error:
        raise _explain(runtime, error) from error
    if card.capability < (7, 5) and runtime.runtimeGetVersion() >= 13_000:
        raise BackendError(f"The {card.name} is too old for CUDA 13, so {USE_CUDA_12}.")
    return card


def driver_is_installed() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def _describe(cupy: Any, number: int) -> Card:
    facts = cupy.cuda.runtime.getDeviceProperties(number)
    capability = (facts["major"], facts["minor"])
    return Card(cupy, number, facts["name"].decode(), capability, facts["multiProcessorCount"])


def _explain(runtime: Any, error: Any) -> BackendError:
    if error.status == STUB_DRIVER:
        return BackendAbsentError(NO_DRIVER)
    if error.status == NO_DEVICE:
        return BackendAbsentError("No CUDA card was found. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
    if error.status == OLD_DRIVER:
        major = runtime.driverGetVersion() // 1000
        other = f", or {USE_CUDA_12}" if major == 12 else ""
        return BackendError(f"NVIDIA's driver serves CUDA {major}, too old for this CuPy. Update it{other}.")
    return BackendError(f"CUDA cannot start ({error}). Check `nvidia-smi`, or choose another backend.")
