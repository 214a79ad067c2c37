"""Runs a case on a backend and on the reference, and compares. The kernels' tolerances stand here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from purrceptron.contract import Backend, Buffer, HostArray, Precision
from purrceptron.errors import BackendError
from purrceptron.registry import REFERENCE, open_backend

TOLERANCE: dict[Precision, float] = {"float64": 1e-12, "float32": 1e-5, "mixed": 1e-2}
# The spacing of a factor split into three or two int8 limbs, as a share of its largest element.
LIMB_STEP: dict[Precision, float] = {"float64": 0.0, "float32": 2.0**-23, "mixed": 2.0**-15}
GUARD_CELLS = 256


class MismatchError(BackendError):
    """A kernel gave a wrong result."""


class Rig:
    """Makes a case's operands: the same values on every backend, between guard cells."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.random = np.random.default_rng(0)
        self._guarded: list[tuple[Buffer, HostArray]] = []

    def normal(self, *shape: int, spread: float = 1.0) -> HostArray:
        """Draw values that every precision holds exactly."""
        return self.random.standard_normal(shape, np.float32) * np.float32(spread)

    def buffer(self, values: HostArray, dtype: DTypeLike | None = None) -> Buffer:
        kind = np.dtype(dtype or (self.backend.dtype if values.dtype.kind == "f" else values.dtype))
        # NaN also shows where a cell outside the buffer was read and used.
        guard = np.full(GUARD_CELLS, np.nan if kind.kind == "f" else 113, kind)
        whole = self.backend.upload(np.concatenate([guard, values.ravel(), guard], dtype=kind), kind)
        self._guarded += [(whole[:GUARD_CELLS], guard), (whole[-GUARD_CELLS:], guard)]
        return whole[GUARD_CELLS:-GUARD_CELLS].reshape(values.shape)

    def unwritten(self, *shape: int) -> Buffer:
        return self.buffer(np.full(shape, np.nan, np.float32))

    def step(self, number: int) -> Buffer:
        return self.buffer(np.array([number], np.int64))

    def guards_hold(self) -> bool:
        return all(self.backend.read(cells).tobytes() == guard.tobytes() for cells, guard in self._guarded)


class Output(NamedTuple):
    """A buffer to compare. Each element may err by tolerance·magnitude + limb step·span."""

    buffer: Buffer
    magnitude: HostArray | None = None  # by default the largest expected element
    span: HostArray | float = 0.0


class Trial(NamedTuple):
    run: Callable[[], None]
    outputs: list[Output]


@dataclass(frozen=True)
class Case(ABC):
    @abstractmethod
    def prepare(self, rig: Rig) -> Trial:
        """Make the operands, and return the kernel calls with the buffers that they write."""


def relative_error(result: HostArray, expected: HostArray) -> float:
    difference = np.linalg.norm(result.astype(np.float64) - expected)
    return float(difference / max(float(np.linalg.norm(expected)), 1e-300))


def check(case: Case, backend: Backend, *, replayed: bool = False) -> None:
    """Raise `MismatchError` unless the backend keeps its precision's promise, in norm and in each element."""
    reference = open_backend(REFERENCE, "float64")
    expected = case.prepare(Rig(reference))
    expected.run()
    rig = Rig(backend)
    trial = case.prepare(rig)
    if replayed:
        backend.capture(trial.run)(1)
    else:
        trial.run()
    for number, (output, wanted) in enumerate(zip(trial.outputs, expected.outputs, strict=True)):
        if fault := _fault(backend.read(output.buffer), wanted, backend.precision):
            raise MismatchError(f"{case} in {backend.precision}: output {number} {fault}.")
    if not rig.guards_hold():
        raise MismatchError(f"{case} in {backend.precision} wrote outside a buffer.")


def _fault(result: HostArray, wanted: Output, precision: Precision) -> str | None:
    expected, tolerance = wanted.buffer, TOLERANCE[precision]
    if expected.dtype.kind != "f":
        return None if np.array_equal(result, expected) else "differs"
    finite = np.isfinite(expected)
    if not np.array_equal(np.isfinite(result), finite):
        return "is not finite in the same places"
    magnitude = np.abs(expected[finite]).max(initial=0) if wanted.magnitude is None else wanted.magnitude
    with np.errstate(invalid="ignore"):
        bound = np.broadcast_to(tolerance * magnitude + LIMB_STEP[precision] * wanted.span, expected.shape)
    result, expected, bound = result[finite], expected[finite], bound[finite]
    if (error := relative_error(result, expected)) > tolerance:
        return f"errs by {error:.1e}, above {tolerance:.0e}"
    if wrong := np.count_nonzero(np.abs(result - expected) > bound):
        return f"has {wrong} of {result.size} elements out of bounds"
    return None
