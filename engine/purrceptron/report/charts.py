"""Charts, as SVG. Class names stay out of them, since Matplotlib's font lacks many scripts."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from purrceptron.evaluation import Evaluation
from purrceptron.history import History
from purrceptron.report.pictures import data_url
from purrceptron.text import printable

if TYPE_CHECKING:  # a report without a sweep does not need Optuna
    from purrceptron.sweep import Trial

TEAL, AMBER, GREY, LINE = "#0f766e", "#d97706", "#6b7280", "#e7e5e0"
WIDE, SMALL = (5.4, 2.9), (3.4, 2.2)
LOGARITHMIC = ("learning_rate", "epochs", "units")
STYLE = {
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.labelcolor", "text.color"), GREY),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), LINE),
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "svg.hashsalt": "the same page every time",
    "text.parse_math": False,
}


@contextmanager
def style() -> Iterator[None]:
    """Draw within this, whatever the user's own Matplotlib settings are."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def loss_curve(history: History) -> str:
    axes = _by_epoch()
    few = len(history.loss) < 10
    axes.plot(np.arange(len(history.loss)) + 1, history.loss, color=TEAL, marker="o" * few, label="training")
    _add_validation(axes, history, "validation_loss")
    return _svg(axes)


def accuracy_curve(history: History, test: Evaluation, label: str) -> str:
    axes = _by_epoch()
    epochs, accuracies = [score.epoch for score in history.scores], [s.accuracy for s in history.scores]
    axes.plot(epochs, accuracies, color=TEAL, marker="o", markersize=3, label="training")
    axes.axhline(test.accuracy, color=GREY, linewidth=1.2, linestyle="--", label=label)
    _add_validation(axes, history, "validation_accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _svg(axes)


def confusion_map(test: Evaluation) -> str:
    """For more classes than a table can hold."""
    axes, counts = _axes((4.5, 4.5)), np.array(test.confusion)
    colours = LinearSegmentedColormap.from_list("shares", ["white", TEAL])
    axes.imshow(counts / counts.sum(axis=1, keepdims=True).clip(min=1), cmap=colours, vmin=0, vmax=1)
    axes.set(xlabel="answer, by class number", ylabel="truth")
    axes.grid(visible=False)
    return _svg(axes)


def sweep_charts(trials: Sequence[Trial]) -> dict[str, str]:
    """The score against each setting that varied."""
    scored = [trial for trial in trials if trial.score is not None]
    rows = [_plain_settings(trial.settings) for trial in scored]
    columns = {name: [row.get(name) for row in rows] for name in (rows[0] if rows else ())}
    return {name: _against(name, values, scored) for name, values in columns.items() if len(set(values)) > 1}


def _plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    others = {name: value for name, value in settings.items() if name not in ("hidden", "momentum")}
    return {"layers": len(settings["hidden"]), "units": sum(settings["hidden"]), **others}


def _against(name: str, values: list[Any], trials: list[Trial]) -> str:
    axes = _axes(SMALL)
    if name in LOGARITHMIC and all(values):
        places = np.array(values)
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if name != "epochs" else (1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        choices = sorted(set(values), key=lambda value: (value is not None, value))
        spread = np.linspace(-0.15, 0.15, len(values))  # so that equal scores do not hide each other
        places = np.array([choices.index(value) for value in values]) + spread
        axes.set_xticks(range(len(choices)), [printable(choice).lower() for choice in choices])
        axes.set_xlim(-0.6, len(choices) - 0.4)
    scores = np.array([trial.score for trial in trials])
    complete = np.array([trial.outcome == "complete" for trial in trials])
    best = complete & (scores == scores[complete].max(initial=0))
    axes.scatter(places[~complete], scores[~complete], 22, "white", edgecolors=GREY)
    axes.scatter(places[complete], scores[complete], 26, TEAL)
    axes.scatter(places[best], scores[best], 60, AMBER)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _svg(axes)


def _axes(size: tuple[float, float]) -> Axes:
    return Figure(size, layout="constrained").add_subplot()


def _by_epoch() -> Axes:
    axes = _axes(WIDE)
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    return axes


def _add_validation(axes: Axes, history: History, figure: str) -> None:
    if points := [(s.epoch, value) for s in history.scores if (value := getattr(s, figure)) is not None]:
        axes.plot(*zip(*points, strict=True), color=AMBER, label="validation")
    axes.legend()


def _svg(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(content := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None})
    return data_url(content.getvalue(), "image/svg+xml")
