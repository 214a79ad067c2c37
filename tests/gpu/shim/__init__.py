"""A CUDA card on the CPU, for tests only: it stands in for CuPy and cuBLAS, and runs the real .cu source.

compiler.py builds a kernel with g++ against cuda.h. runtime.cpp runs each thread of a block as a fiber, and
checks every access to memory. library.py is the part of CuPy that the backend calls, and blas.py of nvmath.
"""

from tests.gpu.shim.compiler import MISSING, ShimError
from tests.gpu.shim.library import Shim

__all__ = ["MISSING", "Shim", "ShimError"]
