"""What this installation can do: its version and its backends."""

from __future__ import annotations

import typer

import purrceptron as pc
from purrceptron.cli.output import say
from purrceptron.errors import BackendError

SMALL_JOB = 2e10  # multiplications that NumPy finishes in about the time that Numba or CUDA takes to start


def show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"purrceptron {version('purrceptron')}")
        raise typer.Exit


def backends() -> None:
    """List each backend with its device, or why it cannot run."""
    from purrceptron.registry import backend_names, open_backend

    names = backend_names()
    for name in names:
        try:
            description = open_backend(name).describe()
        except BackendError as error:
            description = f"unavailable: {error}"
        say(f"{name:{max(map(len, names))}}  {description}")
    say(f"In use by default: {open_backend().name}")


def backend_for(model: pc.Model, samples: int, choice: str | None) -> str:
    """Return the backend to predict on. Left to choose, a small job does not wait for a compiler."""
    from purrceptron.registry import REFERENCE, requested_backend

    views, projection = model.intake.views, model.stack.projection
    weights = model.stack.layout.size + (0 if projection is None else projection.size)
    work = samples * weights * (1 if views is None else len(views))
    name = requested_backend(choice)
    return REFERENCE if name == "auto" and work < SMALL_JOB else name
