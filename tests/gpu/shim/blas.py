"""The calls of `nvmath.bindings.cublas` that the backend makes, by the rules of column-major BLAS."""

import ctypes
from enum import IntEnum

import numpy as np

from tests.gpu.shim.compiler import ShimError


class Cublas:
    Operation = IntEnum("Operation", {"N": 0, "T": 1})
    ComputeType = IntEnum("ComputeType", {"COMPUTE_32F": 68, "COMPUTE_64F": 70, "COMPUTE_32F_FAST_TF32": 77})
    GemmAlgo = IntEnum("GemmAlgo", {"DEFAULT": -1})

    def __init__(self, shim):
        self._shim, self._stream, self._workspace = shim, None, None

    def create(self):
        self._shim.refuse_under_capture("a new cuBLAS handle")
        return id(self)

    def set_stream(self, handle, stream_id):
        self._stream, self._workspace = stream_id, None

    def set_workspace(self, handle, workspace, workspace_size_in_bytes):
        self._workspace = self._shim.memory_at(workspace, workspace_size_in_bytes)

    def gemm_ex(
        self, handle, transa, transb, m, n, k, alpha, a, atype, lda, b, btype, ldb, beta, c, ctype, ldc,
        compute_type, algo,
    ):  # fmt: skip
        if self._workspace is None:
            raise ShimError("cuBLAS would allocate a workspace")
        dtype = np.dtype(np.float64 if compute_type == self.ComputeType.COMPUTE_64F else np.float32)
        if {atype, btype, ctype} != {int(dtype == np.float64)}:
            raise ShimError("cuBLAS has no product of these types")
        memory = [self._workspace]

        def matrix(address, rows, columns, leading, transposed=False):
            rows, columns = (columns, rows) if transposed else (rows, columns)
            if leading < rows:
                raise ShimError("a leading dimension is too small")
            memory.append(self._shim.memory_at(address, columns * leading * dtype.itemsize))
            stored = at(address, columns * leading, dtype).reshape(columns, leading)[:, :rows]
            return stored if transposed else stored.T

        left, right, out = matrix(a, m, k, lda, transa), matrix(b, k, n, ldb, transb), matrix(c, m, n, ldc)
        alpha, beta = at(alpha, 1, dtype)[0], at(beta, 1, dtype)[0]
        rounded = to_tf32 if compute_type == self.ComputeType.COMPUTE_32F_FAST_TF32 else np.asarray

        def run():
            out[...] = alpha * (rounded(left) @ rounded(right)) + (beta * out if beta else 0)

        self._shim.counts["cublas"] += 1
        self._shim.streams[self._stream].enqueue(run, memory)


def at(address, count, dtype):
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


def to_tf32(values):
    return ((values.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
