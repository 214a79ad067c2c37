"""The Numba backend on processors other than this one, and on one that gets its sums wrong."""

import platform
import re

import llvmlite.binding
import pytest

from purrceptron.conformance import CASES, LARGE_CASES, check
from tests.backends.targets import EMULATED, backend_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the targets are x86's"),
]

TEST_THE_KERNELS = """
    import sys
    import pytest
    from purrceptron_numba import NumbaBackend

    print(NumbaBackend().describe())
    chosen = f"{sys.argv[1]} and not numpy and not replayed"
    sys.exit(pytest.main(["tests/backends/test_kernels.py", "-qk", chosen, "-rP", "-p", "no:cacheprovider"]))
"""
PRINT_A_TILE = """
    import sys
    from purrceptron_numba.simd.tile import Design, Multiply, compile_tile

    tile = compile_tile(Design(Multiply[sys.argv[1]], rows=4, vectors=3, vector_bytes=int(sys.argv[2])))
    print(tile._library.get_asm_str())
"""
PRINT_EVERY_TILE = """
    import sys
    from purrceptron_numba.simd import tiles
    from purrceptron_numba.simd.target import TILE_ROWS, Target
    from purrceptron_numba.simd.tile import Multiply, compile_tile

    tiles._checked_tile = compile_tile  # this processor may not be able to run them
    target = Target.detect()
    for kind in map(Multiply.__getitem__, sys.argv[1:]):
        for vectors in TILE_ROWS[target.registers]:
            width = vectors * target.vector_bytes // kind.sum.itemsize
            print(tiles.choose_tile(target, kind, 1_000, width)._library.get_asm_str())
"""
SPOIL_SOME_TILES = """
    import sys
    from dataclasses import replace
    from purrceptron.conformance import Forward, Gradient, check
    from purrceptron.errors import BackendError
    from purrceptron_numba.simd import tile
    from tests.backends.targets import EMULATED, backend_for

    right = tile._multiply_add

    def wrong(builder, design, sums, *factors):
        spoilt = design.multiply.sum.name == sys.argv[1] and not design.emulated
        return sums if spoilt else right(builder, design, sums, *factors)

    tile._multiply_add = wrong
    backend = backend_for(replace(EMULATED["256 bits"], emulated=False))()
    try:
        for case in (Forward(37, 301, 20, "pixels"), Gradient(37, 301, 20, "pixels"), Forward(37, 301, 20)):
            check(case, backend)
        print("All cases pass.")
    except BackendError as error:
        print(error)
"""
AVX2 = "+avx,+avx2,+fma"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512vl,+avx512dq"


@pytest.mark.parametrize(
    ("processor", "features", "needs", "name", "precision"),
    [
        ("haswell", "", "avx2", "AVX2", "float32"),
        ("haswell", "", "avx2", "AVX2", "float64"),
        ("haswell", "", "avx2", "AVX2", "mixed"),
        ("generic", "", "sse2", "portable 128-bit vectors", "float32"),
        ("haswell", f"{AVX2},+avxvnni", "avxvnni", "AVX2 VNNI", "float32"),
        ("haswell", AVX512, "avx512vl", "AVX-512", "float32"),
    ],
)
def test_a_lesser_processor(run_python, processor, features, needs, name, precision):
    if not llvmlite.binding.get_host_cpu_features().get(needs):
        pytest.skip(f"this processor lacks {needs}")
    result = run_python(TEST_THE_KERNELS, precision, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=features)
    assert f"CPU, {name}," in result.stdout
    assert "products wrong" not in result.stdout


@pytest.mark.parametrize("precision", ["float32", "mixed"])
@pytest.mark.parametrize("target", EMULATED)
def test_emulated_products(target, precision):
    for case in CASES + LARGE_CASES:
        check(case, backend_for(EMULATED[target])(precision))


@pytest.mark.parametrize(
    ("features", "multiply", "vector_bytes", "instruction"),
    [
        (f"{AVX512},+avx512vnni", "PIXELS_BY_LIMBS", 64, r"vpdpbusd\s.*zmm"),
        (f"{AVX512},+avx512vnni", "LIMBS_BY_PIXELS", 64, r"vpdpbusd\s.*zmm"),
        (f"{AVX512},+avx512bf16", "BFLOAT16", 64, r"vdpbf16ps\s.*zmm"),
        (f"{AVX2},+avxvnni", "PIXELS_BY_LIMBS", 32, r"\{vex\}\s+vpdpbusd\s.*ymm"),
        (AVX2, "SHORTS", 32, r"vpmaddwd\s.*ymm"),
    ],
)
def test_the_real_instructions_compile(run_python, tmp_path, features, multiply, vector_bytes, instruction):
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = run_python(PRINT_A_TILE, multiply, vector_bytes, **target).stdout
    assert len(re.findall(instruction, assembly)) >= 4 * 3  # one for each of the tile's sums


@pytest.mark.parametrize(
    ("processor", "features", "kinds"),
    [
        ("znver5", f"{AVX512},+avx512vnni,+avx512bf16", ["FLOAT32", "BFLOAT16", "PIXELS_BY_LIMBS"]),
        ("znver3", AVX2, ["FLOAT32", "FLOAT64", "SHORTS"]),
    ],
)
def test_a_tile_keeps_its_sums_in_registers(run_python, tmp_path, processor, features, kinds):
    target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = run_python(PRINT_EVERY_TILE, *kinds, **target).stdout
    blocks = re.findall(r"^(\.LBB\w+):\n((?:[\t#].*\n)*?)\tj\w+\t\1$", assembly, re.MULTILINE)
    loops = [body for _, body in blocks if "prefetch" in body]
    assert len(loops) >= 6 * len(kinds)  # a tile has one for each number of vectors
    assert [loop for loop in loops if re.search(r"%[yz]mm\d+, \S*\(%r[sb]p\)", loop)] == []


def test_a_wrong_byte_product_steps_down_and_says_so(run_python, tmp_path):
    result = run_python(SPOIL_SOME_TILES, "int32", NUMBA_CACHE_DIR=str(tmp_path))
    assert "products wrong. Using slower" in result.stderr
    assert result.stdout == "All cases pass.\n"


def test_a_wrong_float_product_is_an_error_with_advice(run_python, tmp_path):
    result = run_python(SPOIL_SOME_TILES, "float32", NUMBA_CACHE_DIR=str(tmp_path))
    assert "products wrong. Use the numpy backend." in result.stdout
