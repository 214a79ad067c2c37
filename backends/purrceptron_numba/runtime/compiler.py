"""Numba's decorators with our options, and a disk cache that cannot go stale."""

import hashlib
import inspect
import logging
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba import extending
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

from purrceptron import contract

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"error_model": "numpy"}  # a task cannot raise, so it does not check its divisors
# A kernel allocates nothing, so its views need no reference counts.
INLINE_OPTIONS = {**OPTIONS, "forceinline": True, "_nrt": False}

log = logging.getLogger(__name__)


def inline(function: Function) -> Function:
    """Let compiled code call this function."""
    return cast(Function, extending.register_jitable(**INLINE_OPTIONS)(function))


def specialise(generic: Callable[..., Any], choose: Callable[..., Callable[..., Any] | None]) -> None:
    """In compiled code, let `generic` be the function that `choose` returns for its arguments' types."""
    extending.overload(generic, jit_options=INLINE_OPTIONS, strict=False)(choose)


def method_of(kind: type, generic: Callable[..., Any]) -> Callable[[Function], Function]:
    """Let this function be `generic` for a first argument of this kind of named tuple."""

    def register(function: Function) -> Function:
        specialise(generic, lambda *arguments: function if arguments[0].instance_class is kind else None)
        return function

    return register


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for compiled code from one that returns its signature and emits its LLVM IR."""
    return cast(Callable[..., Any], extending.intrinsic(typer))


def target_features() -> frozenset[str]:
    """The instructions that Numba compiles for, which need not be all that the processor has."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return frozenset(feature[1:] for feature in features.split(",") if feature.startswith("+"))


def compile_native(template: Callable[..., Any], signature: Any, variant: object, **names: Any) -> Any:
    """Compile `template` as a C function, with `names` as further globals. `variant` must identify those.

    Numba's cache watches one file, and misses on closures. So each variant becomes a function of its own,
    whose name holds a digest of all that its code depends on.
    """
    identity = (_source_digest(), cpu_target.target_context.codegen().magic_tuple(), variant)
    function = FunctionType(template.__code__, {**template.__globals__, **names})
    function.__qualname__ = f"{template.__name__}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}"
    try:
        return _compile_with_cache(function, signature)
    except (RuntimeError, OSError):  # no folder, or no room
        return numba.cfunc(signature, **OPTIONS)(function)


def _compile_with_cache(function: Callable[..., Any], signature: Any) -> Any:
    compile_or_load = numba.cfunc(signature, cache=True, **OPTIONS)
    try:
        return compile_or_load(function)
    except (EOFError, pickle.UnpicklingError):  # a file was cut short, and Numba would never replace it
        FunctionCache(function).flush()
        return compile_or_load(function)


@cache
def announce_compiling() -> None:
    """Called from code that runs only when the cache misses."""
    log.warning("Compiling kernels for this processor. It takes some seconds, and only the first time.")


@cache
def _source_digest() -> str:
    folders = (Path(__file__).parents[1], Path(inspect.getfile(contract)).parent)
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()
