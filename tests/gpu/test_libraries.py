"""What NVIDIA's own compiler and CuPy itself can confirm without a card."""

import re
from operator import attrgetter

import pytest

from purrceptron.conformance import CASES, Rig
from purrceptron_cupy.kernel import KERNELS
from tests.gpu.shim import Shim
from tests.gpu.ways import WAYS, open_way

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")


def compile_module(nvrtc, module, architecture):
    """Return the compiler's log."""
    code, options, names = module
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    for name in names or ():
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    flags = [
        flag.encode() for flag in (*options, *CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v")
    ]
    (error,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert not error, log.decode()
    return log.decode()


@pytest.mark.parametrize(
    "architecture", [75, 90, *(pytest.param(each, marks=pytest.mark.slow) for each in (80, 86, 120))]
)
def test_every_kernel_compiles(new_shim, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs the test-cuda extra")
    shim = new_shim(capability=divmod(architecture, 10), computes=False)
    for way in WAYS:
        if architecture >= 80 or "plain" in way:
            backend = open_way(way)
            for case in CASES:
                case.prepare(Rig(backend)).run()
    log = "".join(compile_module(nvrtc, module, architecture) for module in shim.modules)

    sources = "".join(file.read_text() for file in KERNELS.iterdir())
    kernels = set(re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", sources))
    unused = {"pixel_product", "split_into_limbs"} if architecture < 80 else set()
    assert {name.partition("<")[0] for name in shim.counts} & kernels == kernels - unused
    assert "warning" not in log
    if architecture == 90:
        assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}


def test_the_shim_offers_nothing_that_the_real_libraries_lack():
    cupy = pytest.importorskip("cupy")
    cublas = pytest.importorskip("nvmath.bindings.cublas")
    shim = Shim()
    for module in ("cuda", "cuda.runtime"):
        assert set(vars(attrgetter(module)(shim))) <= set(dir(attrgetter(module)(cupy)))
    for name, ours in vars(type(shim.cublas)).items():
        if isinstance(ours, type):
            assert {each.name: each.value for each in ours}.items() <= getattr(
                cublas, name
            ).__members__.items()
        elif not name.startswith("_"):
            real = getattr(cublas, name).__doc__.partition(")")[0]
            assert re.findall(r"\w+ (\w+)", real) == list(
                ours.__code__.co_varnames[1 : ours.__code__.co_argcount]
            )
