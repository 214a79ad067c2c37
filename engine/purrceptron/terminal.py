"""Progress bars, on standard error. They show in a terminal and in Jupyter, and nowhere else."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Protocol

from rich.console import Console

NOTEBOOK_SECONDS = 0.2  # between updates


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
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None)
    with _in_notebook(bar) if console.is_jupyter else bar:
        yield lambda done, total, note="": bar.update(task, completed=done, total=total, description=note)


@contextmanager
def _in_notebook(bar: object) -> Iterator[None]:
    """Rich's own live display needs ipywidgets, which many notebooks lack. Any can update an output."""
    output, done = import_module("IPython.display").display(bar, display_id=True), threading.Event()

    def refresh() -> None:
        while not done.wait(NOTEBOOK_SECONDS):
            output.update(bar)

    (thread := threading.Thread(target=refresh, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        output.update({"text/plain": ""}, raw=True)
