"""What `train`, `sweep` and `demo` say of a finished model."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from purrceptron.cli.loading import Parts
from purrceptron.cli.output import say, say_json
from purrceptron.data import Skipped
from purrceptron.evaluation import Evaluation
from purrceptron.model import Model
from purrceptron.text import counted

STALLED = 0.02  # a loss that changes by less than this share has hardly moved

log = logging.getLogger(__name__)


def summarize(model: Model, parts: Parts, path: Path, seconds: float, as_json: bool, **more: Any) -> None:
    """`more` goes into the JSON."""
    train, test = model.evaluate(parts.train), model.evaluate(parts.test) if parts.test else None
    if not (test or train).beats_guessing:
        log.warning("This model is not clearly better than guessing. %s", likely_cause(model, train, test))
    if not as_json:
        say(training_line(model, train.samples, seconds))
        say(f"Training accuracy: {train.accuracy:.1%}")
        if test:
            say(f"Test accuracy: {accuracy_words(test)}")
        say(f"Saved {path}")
        return
    result = {
        "model": str(path),
        "backend": model.history.backend,
        "classes": model.classes,
        "samples": train.samples,
        **skipped_figures(parts.skipped),
        "settings": model.recipe.settings(),
        "loss": model.history.loss,
        "seconds": seconds,
    }
    for name, scores in {"train": train, "test": test}.items():
        if scores:
            result |= {f"{name}_{figure}": value for figure, value in figures(scores).items()}
    say_json(result | more)


def figures(scores: Evaluation) -> dict[str, Any]:
    names = ("samples", "accuracy", "interval", "soft_accuracy", "largest_class_share", "confusion")
    return {name: getattr(scores, name) for name in names}


def skipped_figures(skipped: tuple[Skipped, ...]) -> dict[str, Any]:
    return {"skipped": len(skipped), "skipped_files": list(map(asdict, skipped))}


def training_line(model: Model, samples: int, seconds: float) -> str:
    history = model.history
    return (
        f"Trained on {counted(samples, 'sample')} of {len(model.classes)} classes for "
        f"{counted(len(history.loss), 'epoch')} in {seconds:.1f} s on {history.backend}. "
        f"The loss went from {history.loss[0]:.4f} to {history.loss[-1]:.4f}."
    )


def accuracy_words(scores: Evaluation) -> str:
    low, high = scores.interval
    return (
        f"{scores.accuracy:.1%} of {counted(scores.samples, 'sample')} "
        f"(95% interval {low:.1%} to {high:.1%}; the largest class is {scores.largest_class_share:.1%})"
    )


def likely_cause(model: Model, train: Evaluation, test: Evaluation | None) -> str:
    loss, network, training = model.history.loss, model.recipe.network, model.recipe.training
    lower_rate = f"Try a learning rate well below {training.learning_rate:g}"
    if (test or train).accuracy == 1:
        return "There are too few samples to tell."
    if train.beats_guessing:
        return (
            "It fits its training samples, but that does not carry over. "
            "There may be too few samples, or the test samples are unlike them."
        )
    if loss[-1] > (1 + STALLED) * loss[0]:
        return f"The loss rose. {lower_rate}."
    one_answer = sum(map(any, zip(*train.confusion, strict=True))) == 1
    if one_answer and max(loss) > 1.5 * loss[-1]:
        centre = "" if network.center or network.whiten else ", and --set center=true"
        return f"It gives every sample one class, as when large steps kill its units. {lower_rate}{centre}."
    if loss[-1] > (1 - STALLED) * loss[0]:
        return "The loss hardly moved. Try more epochs or a higher learning rate, and check the labels."
    return "It does not fit even its training samples. Try more epochs or wider layers, and check the labels."
