"""Gathers a report's figures, and fills in the template."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

from purrceptron.data import Dataset
from purrceptron.evaluation import Evaluation
from purrceptron.model import BackendChoice, Model
from purrceptron.recipes import recipe_text
from purrceptron.report import charts, pictures
from purrceptron.report.baseline import score_baseline
from purrceptron.storage import atomic
from purrceptron.storage.atomic import StrPath
from purrceptron.text import printable

if TYPE_CHECKING:
    from purrceptron.sweep import Trial

MARK = b"<!DOCTYPE html>\n<!-- A Purrceptron report -->\n"  # how we know a file that we may replace
MOST_TABLE_CLASSES = 20


class ClassFigures(NamedTuple):
    name: str
    samples: int
    recall: float | None
    precision: float | None


def write_report(
    model: Model,
    test: Dataset,
    path: StrPath,
    *,
    train: Dataset | None = None,
    trials: Sequence[Trial] = (),
    title: str = "Model",
    backend: BackendChoice = None,
) -> None:
    """Score the model on `test`, beside a logistic regression that learns from `train`.

    Without `train`, that learns from four fifths of `test`, and is scored on the rest.
    """
    check_destination(path)
    test = test.with_classes(model.classes)
    probabilities = model.predict_proba(test.x, backend=backend)
    scores = Evaluation.of(probabilities, test.y, model.classes)
    with charts.style():
        drawn = {
            "loss_curve": charts.loss_curve(model.history),
            "accuracy_curve": charts.accuracy_curve(
                model.history, scores, "test" if train else "these samples"
            ),
            "confusion_map": charts.confusion_map(scores)
            if len(model.classes) > MOST_TABLE_CLASSES
            else None,
            "sweep_charts": charts.sweep_charts(trials),
        }
    page = _template().render(
        drawn,
        title=title,
        model=model,
        scores=scores,
        held_out=train is not None,
        baseline=score_baseline(train and train.with_classes(model.classes), test, backend or model.backend),
        classes=_class_figures(scores),
        mistakes=pictures.confident_mistakes(test, probabilities),
        first_layer=pictures.first_layer(model),
        recipe=recipe_text(model.recipe).decode(),
        trials=trials,
    )
    with atomic.replacing(path) as draft:
        draft.write_bytes(MARK + page.encode())


def check_destination(path: StrPath) -> None:
    """Only an earlier report is ever replaced."""
    atomic.check_replaceable(path, "a report", _is_report)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MARK)) == MARK


def _class_figures(scores: Evaluation) -> list[ClassFigures]:
    counts, recalls = np.array(scores.confusion), scores.recalls
    columns = scores.classes, counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    return [
        ClassFigures(name, samples, recalls.get(name), right / answers if answers else None)
        for name, right, samples, answers in zip(*columns, strict=True)
    ]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("purrceptron.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    environment.filters["number"] = "{:,}".format
    return environment.get_template("page.html")


def _printable(value: Any) -> Any:
    """Macros give Markup, a kind of string that is escaped already."""
    return printable(value) if type(value) is str else value
