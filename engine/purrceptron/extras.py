"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from purrceptron.errors import PurrceptronError


class MissingExtraError(PurrceptronError, ImportError):
    """A feature needs a package that is not installed."""


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Wrap the imports of an extra's packages, so that a missing one says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, from the {name!r} extra. "
            f'Run pip install ".[{name}]" in Purrceptron\'s source folder.',
            name=error.name,
        ) from error
