"""Numba backends for processors other than this one."""

from purrceptron_numba import NumbaBackend
from purrceptron_numba.simd.target import Target


def backend_for(target):
    class Retargeted(NumbaBackend):
        def choose_target(self):
            return target

    return Retargeted


EMULATED = {
    "512 bits": Target("emulated VNNI BF16", 64, 32, byte_products=True, bfloat_products=True, emulated=True),
    "256 bits": Target("emulated VNNI", 32, 16, byte_products=True, emulated=True),
    "16-bit products": Target("emulated AVX2", 32, 16, short_products=True, emulated=True),
}
