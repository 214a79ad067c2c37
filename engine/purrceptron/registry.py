"""Finds backends by name, through entry points, and imports one only when it is chosen."""

import logging
import os
from importlib.metadata import entry_points

from purrceptron.contract import Backend, BackendAbsentError, Precision
from purrceptron.errors import BackendError

GROUP = "purrceptron.backends"
REFERENCE = "numpy"
FASTEST_FIRST = ("cupy", "numba", REFERENCE)

log = logging.getLogger(__name__)
_classes: dict[str, type[Backend]] = {}
_passed_over: set[str] = set()


def backend_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def requested_backend(name: str | None = None) -> str:
    """Return the argument, else `PURRCEPTRON_BACKEND`, else "auto"."""
    return (name or os.environ.get("PURRCEPTRON_BACKEND", "")).strip().lower() or "auto"


def open_backend(choice: str | Backend | None = None, precision: Precision = "float32") -> Backend:
    """Open a backend by name, or another instance of the given one. Only "auto" ever tries a second."""
    if isinstance(choice, Backend):
        return type(choice)(precision)
    name = requested_backend(choice)
    return _open_fastest(precision) if name == "auto" else _open_named(name, precision)


def _open_fastest(precision: Precision) -> Backend:
    for name in FASTEST_FIRST[:-1]:
        if name in _passed_over:
            continue
        try:
            return _open_named(name, precision)
        except BackendError as error:
            _passed_over.add(name)
            level = logging.DEBUG if isinstance(error, BackendAbsentError) else logging.WARNING
            log.log(level, "Passing over the %s backend. %s", name, error)
    return _open_named(REFERENCE, precision)


def _open_named(name: str, precision: Precision) -> Backend:
    try:
        if name not in _classes:
            _classes[name] = _import_backend(name)
        return _classes[name](precision)
    except BackendError:
        raise
    except Exception as error:  # an outside package can fail in any way
        raise BackendError(f"The {name} backend cannot run: {type(error).__name__}: {error}") from error


def _import_backend(name: str) -> type[Backend]:
    for entry in entry_points(group=GROUP):
        if entry.name.lower() == name:
            backend: type[Backend] = entry.load()
            return backend
    raise BackendAbsentError(f"Unknown backend {name!r}. Choose from auto, {', '.join(backend_names())}.")
