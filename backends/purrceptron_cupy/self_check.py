"""Compares a card's kernels with NumPy before their first use in a process."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from purrceptron.conformance import Backward, Case, Forward, Gradient, check
from purrceptron.conformance.elementwise import Dropout, Gather, Losses, Update
from purrceptron.conformance.products import Coefficients
from purrceptron.contract import Activation, Backend, BackendError, Loss, Precision
from purrceptron_cupy.card import Card
from purrceptron_cupy.products import Paths
from purrceptron_cupy.queue import CardMemoryError

# Each product runs with rows that take vector loads and a split depth, and with neither.
PIXEL_CASES: list[Case] = [
    kernel(*shape, "pixels", centred=True)
    for kernel in (Forward, Gradient)
    for shape in [(270, 272, 36), (9, 75, 5)]
]
FLOAT_CASES: list[Case] = [
    kernel(*shape) for kernel in (Forward, Backward, Gradient) for shape in [(260, 68, 260), (9, 75, 5)]
]
CUBLAS_CASES: list[Case] = [
    Forward(520, 528, 512, activation=Activation.RELU),
    Backward(520, 528, 512),
    Gradient(520, 528, 512, accumulate=True),
]
OTHER_CASES: list[Case] = [
    Coefficients(9, 5),
    Losses(Loss.SIGMOID, 300, 1),
    Losses(Loss.SOFTMAX, 9, 5),
    Update("nesterov", (9, 7, 5)),
    Update("adam", (9, 7, 5), pixels=True),
    Gather(5, (4, 4, 3)),
    Gather(5, (5, 6, 3), shift=2, mirror=True),
    Dropout(9, 5, 0.5),
]

log = logging.getLogger(__name__)


@cache
def trusted_paths(card: Card, precision: Precision, backend: Callable[[Precision, Paths], Backend]) -> Paths:
    """Return the fast ways that give right results. Raise `BackendError` if a plain kernel does not."""

    def fault(paths: Paths, cases: list[Case]) -> str | None:
        try:
            opened = backend(precision, paths)
            for case in cases:
                check(case, opened, replayed=True)
        except CardMemoryError:
            raise
        except Exception as error:  # a wrong result, or any failure to compile, load or launch
            log.debug("The self-check failed.", exc_info=True)
            return str(error).strip().partition("\n")[0] or type(error).__name__
        return None

    def passes(name: str, paths: Paths, cases: list[Case]) -> bool:
        if reason := fault(paths, cases):
            log.warning("On this card %s failed the self-check, and is left out: %s", name, reason)
        return not reason

    tensor = card.has_tensor_cores and precision != "float64"
    paths = Paths(
        integer=tensor and passes("the integer tensor-core kernel", Paths(integer=True), PIXEL_CASES),
        tf32=tensor and passes("the TF32 tensor-core kernel", Paths(tf32=True), FLOAT_CASES),
    )
    unchecked = PIXEL_CASES * (not paths.integer) + FLOAT_CASES * (not paths.tf32) + OTHER_CASES
    if reason := fault(paths, unchecked):
        raise BackendError(
            f"The {card.name} failed the self-check. "
            f"Update its driver and CuPy, or choose another backend. The fault: {reason}"
        )
    with_cublas = replace(paths, cublas=lambda: True)
    return replace(paths, cublas=cache(lambda: passes("cuBLAS", with_cublas, CUBLAS_CASES)))
