"""Large plain products by cuBLAS, through nvmath's bindings, because CuPy's own refuse to be captured."""

import threading
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from purrceptron.contract import Buffer, Precision
from purrceptron_cupy.card import Card
from purrceptron_cupy.queue import Queue

WORKSPACE_BYTES = 32 * 2**20  # without one of ours, cuBLAS would allocate inside the graph
CUDA_TYPES = {"float32": 0, "float64": 1}  # CUDA_R_32F and CUDA_R_64F

# Destroying a handle waits for the whole card, which would break another thread's capture.
# So a card has one handle for good, and threads take turns.
_turn = threading.Lock()


def is_faster(rows: int, columns: int, depth: int, precision: Precision) -> bool:
    """Its larger tiles need a large product. In float32 they must also pay for a pass to finish the sums."""
    large = min(rows, columns) >= 128 and rows * columns * depth >= 2**27
    return large and (depth >= 512 or precision == "float64")


def multiply(
    queue: Queue,
    left: tuple[Buffer, bool],
    right: tuple[Buffer, bool],
    scale: float,
    accumulate: bool,
    tf32: bool,
    out: Buffer,
) -> None:
    """out = scale·left·right, or += that. A factor comes with whether it is stored along its lines."""
    (a, a_along), (b, b_along) = left, right
    with queue.current():
        library, handle = _open(queue.card)
    workspace = queue.scratch("cublas", (WORKSPACE_BYTES,), np.uint8)
    alpha, beta = np.array([scale], out.dtype), np.array([accumulate], out.dtype)
    kind, keep, turn = CUDA_TYPES[out.dtype.name], library.Operation.N, library.Operation.T
    compute = "COMPUTE_64F" if out.dtype == np.float64 else "COMPUTE_32F_FAST_TF32" if tf32 else "COMPUTE_32F"

    def run() -> None:
        with _turn:
            library.set_stream(handle, queue.stream.ptr)  # this forgets the workspace
            library.set_workspace(handle, workspace.data.ptr, WORKSPACE_BYTES)
            # cuBLAS reads by columns, so it sees each matrix transposed, and makes outᵀ = rightᵀ·leftᵀ.
            library.gemm_ex(
                handle,
                *(turn if b_along else keep, keep if a_along else turn),
                *(out.shape[1], out.shape[0], a.shape[1 if a_along else 0]),
                alpha.ctypes.data,
                *(b.data.ptr, kind, b.shape[1]),
                *(a.data.ptr, kind, a.shape[1]),
                beta.ctypes.data,
                *(out.data.ptr, kind, out.shape[1]),
                library.ComputeType[compute],
                library.GemmAlgo.DEFAULT,
            )

    queue.submit(run)


@cache
def _open(_card: Card) -> tuple[Any, int]:
    library = import_module("nvmath.bindings.cublas")
    return library, library.create()
