"""Compiles the .cu files, and hands them their arguments."""

import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_cupy.card import Card

C_TYPES = {"uint8": "Byte", "float32": "float", "float64": "double"}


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


def instance(template: str, *arguments: Any) -> str:
    """Spell out a template kernel's name. A NumPy dtype stands for its C type."""
    words = (
        C_TYPES[each.name]
        if isinstance(each, np.dtype)
        else str(each).lower()
        if type(each) is bool
        else str(each)
        for each in arguments
    )
    return f"{template}<{', '.join(words)}>"


@cache
def compiled(card: Card, file: str, name: str, real: np.dtype[Any]) -> Any:
    """Return a kernel. Each instance of a template compiles by itself, when it is first wanted."""
    module = card.cupy.RawModule(
        code=source(file),
        options=("--std=c++17", f"-DREAL={C_TYPES[real.name]}"),
        name_expressions=(name,) if "<" in name else None,
    )
    return module.get_function(name)


def source(file: str) -> str:
    """Return a file with its includes in place, because CuPy's cache would miss a changed header."""
    text = (files("purrceptron_cupy") / "kernels" / file).read_text("ascii")
    return re.sub(r'^#include "(.+)"$', lambda found: source(found[1]), text, flags=re.MULTILINE)


def as_argument(value: Any) -> Any:
    """CuPy checks no argument, so there are few kinds: long long, double, pointer, and structs of those."""
    if isinstance(value, tuple):
        fields = [_as_word(field) for field in value]
        layout = [(name, field.dtype) for name, field in zip(value._fields, fields, strict=True)]  # type: ignore[attr-defined]
        return np.array([tuple(fields)], layout)  # an array of one element goes by value
    return value if hasattr(value, "get") else _as_word(value)


def _as_word(value: Any) -> np.generic:
    if isinstance(value, int | np.integer | np.bool_):
        return np.int64(value)
    if isinstance(value, float | np.floating):
        return np.float64(value)
    return np.uint64(0 if value is None else value.data.ptr)
