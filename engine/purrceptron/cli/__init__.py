"""The command line: a thin shell over the Python API.

So that `--help` comes at once, a command's module imports NumPy, and whatever needs it, only when it runs.
"""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from purrceptron.cli import data, demo, evaluate, export, predict, report, sweep, system, train
from purrceptron.cli.output import logging_to_stderr
from purrceptron.errors import PurrceptronError

log = logging.getLogger(__name__)

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,  # a mistake stays a line or two, and Rich need not be imported
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    demo.demo,
    train.train,
    evaluate.evaluate,
    predict.predict,
    sweep.sweep,
    report.report,
    export.export,
    data.download,
    data.prepare,
    system.backends,
):
    app.command()(command)


@app.callback()
def purrceptron(
    version: Annotated[
        bool, typer.Option("--version", callback=system.show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train dense neural networks to classify images. Start with: purrceptron demo"""


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        # Numba makes many long-lived objects. Searching them for cycles takes a quarter of a short command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may know only ASCII
    with logging_to_stderr():
        try:
            app(arguments, prog_name="purrceptron")
        except (PurrceptronError, OSError) as error:
            log.error("%s", error)
        except MemoryError as error:
            log.error("Out of memory. Try smaller images, layers or batches. %s", error)
    sys.exit(1)  # after a success, `app` has exited by itself
