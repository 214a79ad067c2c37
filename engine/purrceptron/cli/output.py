"""Results go to standard output, and the log to standard error. Names reach neither unescaped."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from purrceptron import data as datasets
from purrceptron.text import counted, printable

MOST_NAMED = 10

log = logging.getLogger(__name__)


def say(line: str = "") -> None:
    print(printable(line), flush=True)  # Typer deals with a closed pipe, if it shows before the exit


def say_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def say_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column names the row, and the others hold figures."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for place, title in enumerate(heading):
        table.add_column(printable(title), justify="right" if place else "left")
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)


def warn_of_skipped(skipped: Sequence[datasets.Skipped]) -> None:
    if skipped:
        log.warning("Skipped %s:", counted(len(skipped), "file"))
    for file in skipped[:MOST_NAMED]:
        log.info("  %s: %s", file.path, file.reason)
    if len(skipped) > MOST_NAMED:
        log.info("  and %s more", f"{len(skipped) - MOST_NAMED:,}")


class _StderrHandler(logging.Handler):
    """Looks the stream up each time, since a progress bar swaps it to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.title()}: " if record.levelno > logging.INFO else ""
        with suppress(OSError):  # a closed pipe must not end a run
            print(level + printable(record.getMessage()), file=sys.stderr)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show our own and the backends' messages, and other libraries' warnings."""
    handler, root = _StderrHandler(), logging.getLogger()
    handler.addFilter(lambda record: record.name.startswith("purrceptron") or record.levelno > logging.INFO)
    level = root.level
    root.setLevel(logging.INFO)
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
        root.setLevel(level)
