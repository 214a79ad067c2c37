"""`purrceptron sweep`."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

import purrceptron as pc
from purrceptron.cli import options
from purrceptron.cli.output import say


def sweep(
    context: typer.Context,
    data: options.Data,
    test: options.Test = None,
    test_fraction: options.TestFraction = None,
    trials: Annotated[int, typer.Option(metavar="N", min=1, help="Stop when the study has this many.")] = 20,
    storage: Annotated[
        str, typer.Option(metavar="FILE|URL", help="Where the study is kept. Workers may share a database.")
    ] = "sweep.db",
    study: options.Study = "purrceptron",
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
    as_json: options.Json = False,
) -> None:
    """Search for good settings, and save the best model.

    The search starts from the recipe. A setting that a flag gives stays fixed. Run the same command again
    to resume.
    """
    from purrceptron.cli.destination import Destination, save_recipe
    from purrceptron.cli.loading import load_parts
    from purrceptron.cli.summary import summarize
    from purrceptron.registry import open_backend
    from purrceptron.sweep import open_storage, run_sweep

    fixed = options.settings_of(context.params)
    start = pc.load_recipe(recipe).changed(**fixed)
    destination = Destination(out, data, test)
    engine = open_backend(backend, start.training.precision)
    with open_storage(storage):  # a mistake in it shows before the data is loaded
        parts = load_parts(data, test, test_fraction, start.training.seed, size=size)

    started = time.perf_counter()
    result = run_sweep(
        parts.train, start, trials=trials, fixed=fixed, storage=storage, study=study, backend=engine
    )
    seconds, path = time.perf_counter() - started, destination.save(result.model)
    recipe_path = save_recipe(result.model.recipe, path)
    ended = list(map(asdict, result.trials))
    summarize(
        result.model,
        parts,
        path,
        seconds,
        as_json,
        recipe=str(recipe_path),
        best=result.best.number,
        trials=ended,
    )
    if not as_json:
        say(f"Saved {recipe_path}: trial {result.best.number}, with {result.best.score:.1%} in validation")
