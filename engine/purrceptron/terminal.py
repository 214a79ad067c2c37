"""Progress bars, on standard error. They show in a terminal and in Jupyter, and nowhere else."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Protocol

from rich.console import Console


class ShowProgress(Protocol):
    def __call__(self, done: float, total: float, note: str = "", /) -> None: ...


@cache
def stderr_console() -> Console:
    """Markup is off, so that users' names stay text."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(title: str, enabled: bool = True) -> Iterator[ShowProgress]:
    console = stderr_console()
    if not (enabled and (console.is_terminal or console.is_jupyter)):
        yield lambda *_: None
        return
    from rich import progress

    columns = (
        progress.TextColumn(title, markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, note="": bar.update(task, completed=done, total=total, description=note)
