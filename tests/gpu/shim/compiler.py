"""Builds CUDA source for the CPU, checks a launch's arguments against it, and runs it."""

import ctypes
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / ".shim_cache"
MISSING = None if sys.platform == "linux" and shutil.which("g++") else "the CUDA shim needs Linux and g++"

KERNEL_FLAGS = [
    *("-O1", "-fvisibility=hidden", "-fno-strict-aliasing", "-fno-plt", "-include", str(HERE / "cuda.h")),
    *("-fsanitize=thread,alignment", "-fno-sanitize-recover", "--param=tsan-instrument-func-entry-exit=0"),
]
RUNTIME_FLAGS = ["-O3", "-U_FORTIFY_SOURCE", "-fno-semantic-interposition", "-ffp-contract=off", f"-I{HERE}"]
C_TYPES = {
    "uint8": "unsigned char",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long int",
    "float32": "float",
    "float64": "double",
}
FIELD_TYPES = {"Index": np.int64, "double": np.float64}  # any other must be a pointer


class ShimError(Exception):
    """Something that a card would refuse, or get wrong in silence."""


class Range(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("stop", ctypes.c_void_p))


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("grid", ctypes.c_uint * 3),
        ("threads", ctypes.c_uint),
        ("shared", Range),
        ("buffers", ctypes.POINTER(Range)),
        ("buffer_count", ctypes.c_int),
        ("capability", ctypes.c_int),
    )


class Kernel:
    def __init__(self, source, options, name):
        self.name, self._source = name, source
        # The plain kernels of a file share a library.
        names = re.findall(r'extern "C" __global__ void (\w+)', source) if name.isidentifier() else [name]
        symbols = {each: re.sub(r"\W", "_", each) for each in names}
        exports = "".join(f"\nEXPORT_KERNEL({symbol}, {each})" for each, symbol in symbols.items())
        runtime()
        library = ctypes.CDLL(build(without_asm(source) + exports, [*KERNEL_FLAGS, *options]))
        self._run = ctypes.cast(library[f"run_{symbols[name]}"], ctypes.c_void_p)
        self._shared = Range(*(call(library[f"shared_{end}"], ctypes.c_void_p) for end in ("start", "stop")))
        signature = call(library[f"types_of_{symbols[name]}"], ctypes.c_char_p).decode()
        self._types = re.search(r"\{(.*)\}", signature)[1].replace("const ", "").split(", ")

    def check_shape(self, grid, block):
        grid = (*grid, 1, 1)[:3]
        fits = all(1 <= size <= most for size, most in zip(grid, (2**31 - 1, 65535, 65535), strict=True))
        if not (fits and len(block) == 1 and 1 <= block[0] <= 1024):
            raise ShimError(f"{self.name}: grid {grid} or block {block} is beyond the limits")
        return grid, block[0]

    def check_types(self, arguments):
        if len(arguments) != len(self._types):
            raise ShimError(f"{self.name} takes {len(self._types)} arguments, not {len(arguments)}")
        for number, (argument, wanted) in enumerate(zip(arguments, self._types, strict=True)):
            if not self._matches(argument, wanted):
                raise ShimError(f"{self.name}: argument {number} must be {wanted}, not {argument!r}")

    def _matches(self, argument, wanted):
        if isinstance(argument, np.ndarray):
            return argument.size == 1 and argument.dtype == self._layout(wanted.partition("<")[0])
        if isinstance(argument, np.uint64):
            return wanted.endswith("*") and argument == 0
        if isinstance(argument, np.generic):
            return wanted == C_TYPES.get(argument.dtype.name)
        return hasattr(argument, "data") and wanted == C_TYPES[argument.dtype.name] + "*"

    def _layout(self, struct):
        body = re.search(rf"^struct {re.escape(struct)} {{$(.*?)^}};", self._source, re.MULTILINE | re.DOTALL)
        fields = re.findall(r"^  (?:const )?(\w+\*?) (\w+);", body[1] if body else "", re.MULTILINE)
        return np.dtype([(name, np.uint64 if "*" in kind else FIELD_TYPES[kind]) for kind, name in fields])

    def run(self, grid, threads, values, ranges, capability):
        """`values` are arrays that hold each argument's bytes; `ranges` is the memory that it may touch."""
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        buffers = (Range * len(ranges))(*ranges)
        launch = Launch(self._run, pointers, grid, threads, self._shared, buffers, len(ranges), capability)
        if fault := call(runtime().shim_launch, ctypes.c_char_p, ctypes.byref(launch)):
            raise ShimError(f"{self.name}: {fault.decode()}")


def call(function, result, *arguments):
    function.restype = result
    return function(*arguments)


def without_asm(source):
    """Turn inline PTX into calls of cuda.h, so that the order of its operands is under test too."""

    def as_call(statement):
        text = "".join(re.findall(r'"([^"]*)"', statement[1]))
        operands = re.findall(r'"[+=]?\w"\(([^()]*)\)', statement[2])
        instruction, _, rest = text.rstrip(";").partition(" ")
        words = [operands[int(word[1:])] if word[0] == "%" else word for word in re.findall(r"%?\d+", rest)]
        return "{}({});".format(re.sub(r"\W+", "_", instruction), ", ".join(words))

    return re.sub(r'asm(?: volatile)?\(((?:\s*"[^"]*")+)([^;]*)\);', as_call, source)


@cache
def runtime():
    return ctypes.CDLL(build((HERE / "runtime.cpp").read_text(), RUNTIME_FLAGS), ctypes.RTLD_GLOBAL)


def build(source, flags):
    headers = [header.read_text() for header in sorted(HERE.glob("*.h"))]
    library = CACHE / f"{hashlib.sha256(repr((source, flags, headers)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            compiled, linked = Path(folder, "part.o"), Path(folder, "part.so")
            gcc("-c", "-fPIC", *flags, "-xc++", "-", "-o", compiled, source=source)
            gcc("-shared", compiled, "-o", linked)  # apart, so that the sanitizers' libraries stay out
            linked.replace(library)
    return str(library)


def gcc(*arguments, source=""):
    done = subprocess.run(["g++", *arguments], input=source, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ShimError(done.stderr)
