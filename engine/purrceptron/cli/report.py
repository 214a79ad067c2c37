"""`purrceptron report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import purrceptron as pc
from purrceptron.cli import options
from purrceptron.cli.output import say


def report(
    model_file: options.ModelFile,
    data: options.Data,
    test: options.Test = None,
    test_fraction: options.TestFraction = None,
    sweep: Annotated[
        str | None, Option(metavar="FILE|URL", help="Show the trials in this storage, such as sweep.db.")
    ] = None,
    study: options.Study = "purrceptron",
    backend: options.Backend = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save.")] = Path("report.html"),
) -> None:
    """Write a web page on what a model has learnt.

    Give DATA, --test and --test-fraction as you gave them to train. With no test part, the model is scored
    on all of DATA.
    """
    from purrceptron.cli.loading import load_parts
    from purrceptron.registry import open_backend
    from purrceptron.report import check_destination, write_report

    model, engine = pc.load_model(model_file), open_backend(backend)
    check_destination(out)
    trials = []
    if sweep:
        from purrceptron.sweep import read_trials

        trials = read_trials(sweep, study)
    parts = load_parts(data, test, test_fraction, model.recipe.training.seed, settings=model.image_settings)
    scored, seen = (parts.test, parts.train) if parts.test else (parts.train, None)
    write_report(model, scored, out, train=seen, trials=trials, title=model_file.name, backend=engine)
    say(f"Saved {out}")
