"""`purrceptron evaluate`."""

import purrceptron as pc
from purrceptron.cli import options
from purrceptron.cli.output import say, say_json, say_table
from purrceptron.cli.system import backend_for

MOST_COLUMNS = 10  # with more classes, the confusion matrix is left to --json and the report


def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    backend: options.Backend = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on labelled data, or on its test split."""
    from purrceptron.cli.loading import load_test
    from purrceptron.cli.summary import accuracy_words, figures, skipped_figures
    from purrceptron.registry import open_backend, requested_backend

    model = pc.load_model(model_file)
    if requested_backend(backend) != "auto":
        open_backend(backend)  # a mistake in it shows before the data is loaded
    samples = load_test(data, model.image_settings, model.classes)
    scores = model.evaluate(samples, backend=backend_for(model, len(samples), backend))
    if as_json:
        skipped = skipped_figures(samples.skipped)
        say_json({"classes": scores.classes, **figures(scores), "recalls": scores.recalls, **skipped})
        return
    say(f"Accuracy: {accuracy_words(scores)}")
    say(f"Mean probability of the true class: {scores.soft_accuracy:.1%}")
    say()
    columns = len(scores.classes) if len(scores.classes) <= MOST_COLUMNS else 0
    recalls, rows = scores.recalls, dict(zip(scores.classes, scores.confusion, strict=True))
    say_table(
        ["class", "samples", "right", *(f"as {name}" for name in scores.classes[:columns])],
        ([name, sum(rows[name]), f"{recalls[name]:.1%}", *rows[name][:columns]] for name in recalls),
    )
