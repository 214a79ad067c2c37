"""`purrceptron train`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import purrceptron as pc
from purrceptron.cli import options
from purrceptron.errors import DivergenceError

INTERRUPTED = 130  # the shell's exit status for Ctrl-C
NOTHING = "Nothing was saved."

log = logging.getLogger(__name__)


def train(
    context: typer.Context,
    data: options.Data,
    test: options.Test = None,
    test_fraction: options.TestFraction = None,
    recipe: options.RecipeName = "default",
    hidden: options.Hidden = None,
    learning_rate: options.LearningRate = None,
    epochs: options.Epochs = None,
    batch_size: options.BatchSize = None,
    optimizer: options.Optimizer = None,
    precision: options.Precision = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    size: options.Size = None,
    backend: options.Backend = None,
    out: options.Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue this command's unfinished run.")] = False,
    as_json: options.Json = False,
) -> None:
    """Train a model and save it. Flags override the recipe."""
    with _saying_if_interrupted():
        from purrceptron.cli.destination import Destination
        from purrceptron.cli.loading import load_parts
        from purrceptron.cli.summary import summarize
        from purrceptron.registry import open_backend

        chosen = pc.load_recipe(recipe).changed(**options.settings_of(context.params))
        destination = Destination(out, data, test)
        engine = open_backend(backend, chosen.training.precision)
        parts = load_parts(data, test, test_fraction, chosen.training.seed, size=size)
        saved = destination.saved_checkpoint(parts.train, chosen) if resume else None
    if resume and not saved:
        log.warning("There is no checkpoint to resume from, so training starts from the beginning.")
    checkpoint, started = saved or destination.new_checkpoint(), time.perf_counter()
    try:
        model = pc.train(
            parts.train,
            chosen.network,
            chosen.training,
            backend=engine,
            checkpoint=checkpoint,
            resume=saved is not None,
            keep_checkpoint=True,
        )
    except pc.Interrupted as interruption:
        log.info("%s The model so far is %s.", interruption, destination.save_interrupted(interruption.model))
        log.info("To go on from %s, run the same command with --resume.", checkpoint)
        raise typer.Exit(INTERRUPTED) from None
    except KeyboardInterrupt:  # before the first step, or a second time
        log.info(
            "Interrupted. %s", f"--resume goes on from {checkpoint}." if checkpoint.exists() else NOTHING
        )
        raise
    except DivergenceError:
        checkpoint.unlink(missing_ok=True)  # it would only diverge again
        raise
    seconds, path = time.perf_counter() - started, destination.save(model)
    checkpoint.unlink(missing_ok=True)
    summarize(model, parts, path, seconds, as_json)


@contextmanager
def _saying_if_interrupted() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("Interrupted. %s", NOTHING)
        raise
