"""`purrceptron predict`."""

from __future__ import annotations

import io
import sys
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

import purrceptron as pc
from purrceptron import data as datasets
from purrceptron.cli import options
from purrceptron.cli.output import say, say_json, warn_of_skipped
from purrceptron.cli.system import backend_for
from purrceptron.errors import DataError, SettingsError
from purrceptron.text import printable


class Prediction(NamedTuple):
    path: str
    label: str
    probabilities: dict[str, float]


def predict(
    model_file: options.ModelFile,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of images.")],
    backend: options.Backend = None,
    as_json: options.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print the result as CSV.")] = False,
) -> None:
    """Name the class of each image."""
    if as_json and as_csv:
        raise SettingsError("Give --json or --csv, not both.")
    model = pc.load_model(model_file)
    files = [file for path in paths for file in datasets.image_files(path)]
    predictions = _classify(model, files, backend_for(model, len(files), backend))
    if as_json:
        say_json([prediction._asdict() for prediction in predictions])
    elif as_csv:
        _say_csv(predictions, model.classes)
    else:
        for path, label, probabilities in predictions:
            say(f"{path}: {label} ({probabilities[label]:.1%})")


def _classify(model: pc.Model, files: list[str], backend: str) -> list[Prediction]:
    from purrceptron.terminal import progress_bar

    predictions: list[Prediction] = []
    skipped: list[datasets.Skipped] = []
    with progress_bar("Predicting") as show:
        for batch in datasets.read_batches(files, model.photo_settings()):
            rows = model.predict_proba(batch.pixels, backend=backend) if batch.names else ()
            for path, row in zip(batch.names, rows, strict=True):
                probabilities = dict(zip(model.classes, row.tolist(), strict=True))
                predictions.append(Prediction(path, model.classes[row.argmax()], probabilities))
            skipped += batch.skipped
            show(len(predictions) + len(skipped), len(files))
    warn_of_skipped(skipped)
    if not predictions:
        raise DataError("Found no readable image.")
    return predictions


def _say_csv(predictions: list[Prediction], classes: tuple[str, ...]) -> None:
    from defusedcsv import csv  # it marks as text what a spreadsheet would run as a formula

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(table := io.StringIO(), lineterminator="\n")
    writer.writerow(["path", "label", *(f"p({printable(name)})" for name in classes)])
    for path, label, probabilities in predictions:
        writer.writerow([printable(path), printable(label), *(f"{p:.6g}" for p in probabilities.values())])
    print(table.getvalue(), end="", flush=True)  # unlike a write, it bears a closed standard output
