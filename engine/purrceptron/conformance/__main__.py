"""`python -m purrceptron.conformance NAME` runs the table of cases on a backend."""

import sys
from typing import Annotated, get_args

import typer

from purrceptron.conformance import CASES, LARGE_CASES, Case, MismatchError, check
from purrceptron.contract import Backend, BackendError, Precision
from purrceptron.registry import open_backend


def conformance(
    backend: Annotated[str, typer.Argument(help="A name that `purrceptron backends` lists.")],
    precision: Annotated[Precision | None, typer.Option(help="Check only this one.")] = None,
    large: Annotated[bool, typer.Option("--large", help="Add long sums and real work's shapes.")] = False,
) -> None:
    """Compare a backend's kernels with the reference's, called directly and replayed."""
    cases, passed = CASES + LARGE_CASES * large, True
    for each in [precision] if precision else get_args(Precision):
        try:
            opened = open_backend(backend, each)
        except BackendError as error:
            sys.exit(str(error))
        failures = [failure for case in cases if (failure := _failure(case, opened))]
        for failure in failures:
            typer.echo(failure)
        typer.echo(f"{opened.name} in {each}: {len(cases) - len(failures)} of {len(cases)} cases pass")
        passed = passed and not failures
    sys.exit(0 if passed else 1)


def _failure(case: Case, backend: Backend) -> str | None:
    """Each check gets a new instance, so that one failure cannot cause the next."""
    way, precision = "", backend.precision
    try:
        check(case, open_backend(backend, precision))
        way = "When replayed, "
        check(case, open_backend(backend, precision), replayed=True)
    except MismatchError as error:
        return f"{way}{error}"
    except Exception as error:  # a kernel that is being written can fail in any way
        return f"{way}{case} in {precision} raised {error!r}."
    return None


if __name__ == "__main__":
    typer.run(conformance)
