"""What the processor offers, and the shapes of tile that suit it."""

from dataclasses import dataclass
from functools import cache
from typing import Self

from numba.core.registry import cpu_target

from purrceptron_numba.runtime.compiler import target_features

# A tile's rows, by the processor's registers and the tile's vectors. Its sums fill up to ¾ of the registers.
TILE_ROWS = {32: {4: 6, 3: 8, 2: 8, 1: 8}, 16: {2: 6, 3: 4, 1: 8}}


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    byte_products: bool = False
    bfloat_products: bool = False
    short_products: bool = False
    emulated: bool = False  # plain vector code stands in for those instructions, to test their paths

    @classmethod
    @cache
    def detect(cls) -> Self:
        triple, processor, _ = cpu_target.target_context.codegen().magic_tuple()
        features = target_features()
        if {"avx512f", "avx512bw", "avx512vl"} <= features:
            vnni, bf16 = "avx512vnni" in features, "avx512bf16" in features
            return cls("AVX-512" + " VNNI" * vnni + " BF16" * bf16, 64, 32, vnni, bf16)
        if {"avx2", "fma"} <= features or processor == "haswell":
            vnni = "avxvnni" in features
            return cls("AVX2" + " VNNI" * vnni, 32, 16, vnni, short_products=True)
        return cls("portable 128-bit vectors", 16, 16 if triple.startswith("x86") else 32)
