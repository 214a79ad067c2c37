"""Compiles the .cu files, and hands them their arguments."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_cupy.card import Card

KERNELS = Path(__file__).with_name("kernels")
C_WORDS = {"uint8": "Byte", "float32": "float", "float64": "double", "True": "true", "False": "false"}


class Matrix(NamedTuple):
    """Each NamedTuple that a kernel takes mirrors the struct of its name."""

    values: Buffer
    height: int
    width: int


class Table(NamedTuple):
    values: Buffer
    length: int
    pitch: int
    step: Buffer


def matrix(buffer: Buffer) -> Matrix:
    return Matrix(buffer, *buffer.shape)


def table(buffer: Buffer, step: Buffer) -> Table:
    return Table(buffer, len(buffer), buffer.strides[0] // buffer.dtype.itemsize, step)


def instance(template: str, *arguments: object) -> str:
    """Spell out a template kernel's name."""
    return f"{template}<{', '.join(C_WORDS.get(str(each), str(each)) for each in arguments)}>"


@cache
def compiled(card: Card, file: str, name: str, real: np.dtype[Any]) -> Any:
    """Return a kernel. Each instance of a template compiles by itself, when it is first wanted."""
    module = card.cupy.RawModule(
        code=source(file),
        options=("--std=c++17", f"-DREAL={C_WORDS[real.name]}"),
        name_expressions=(name,) if "<" in name else None,
    )
    return module.get_function(name)


def source(file: str) -> str:
    """Return a file with its includes in place, because CuPy's cache would miss a changed header."""
    text = (KERNELS / file).read_text("ascii")
    return re.sub(r'^#include "(.+)"$', lambda found: source(found[1]), text, flags=re.MULTILINE)


def as_argument(value: Any) -> Any:
    """CuPy checks no argument, so there are few kinds: long long, double, pointer, and structs of those."""
    if hasattr(value, "_asdict"):
        fields = {name: _as_word(field) for name, field in value._asdict().items()}
        layout = [(name, field.dtype) for name, field in fields.items()]
        return np.array([tuple(fields.values())], layout)  # an array of one element goes by value
    return value if hasattr(value, "get") else _as_word(value)  # only CuPy's arrays have `get`


def _as_word(value: Any) -> np.generic:
    if isinstance(value, int | np.integer | np.bool_):
        return np.int64(value)
    if isinstance(value, float | np.floating):
        return np.float64(value)
    return np.uint64(0 if value is None else value.data.ptr)
