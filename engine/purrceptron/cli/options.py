"""Arguments and options that several commands share, and the settings that they stand for."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from purrceptron.errors import SettingsError


def _fraction(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise BadParameter(f"{value} does not lie between 0 and 1.")
    return value


Data = Annotated[
    Path, Argument(metavar="DATA", help="Labelled images: a folder, .zip, .csv, .h5 or .npz file.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from train or sweep.")]
Test = Annotated[Path | None, Option(metavar="DATA", help="Score on this data.")]
TestFraction = Annotated[
    float | None, Option(metavar="F", callback=_fraction, help="Hold this share out, and score on it.")
]
Size = Annotated[int | None, Option(metavar="N", help="Stretch images to N by N pixels. Photos get 64.")]
Backend = Annotated[
    str | None,
    Option(metavar="NAME", help="auto, numpy, numba or cupy. The default is $PURRCEPTRON_BACKEND, or auto."),
]
Out = Annotated[
    Path | None,
    Option(metavar="MODEL", help="Where to save. The default is the first free of model.h5, model-2.h5, ..."),
]
Study = Annotated[str, Option(metavar="NAME", help="The sweep's name within its storage.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

RecipeName = Annotated[
    str, Option(metavar="NAME", help="default, thorough, cat-vs-noncat, dogs-vs-cats, or a TOML file.")
]
Hidden = Annotated[str | None, Option(metavar="20,7", help="The units of each hidden layer, or none.")]
LearningRate = Annotated[float | None, Option(metavar="R", help="The size of a step.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the data.")]
BatchSize = Annotated[str | None, Option(metavar="N|full", help="Samples in a step.")]
Optimizer = Annotated[str | None, Option(metavar="NAME", help="sgd, adam or adamw.")]
Precision = Annotated[str | None, Option(metavar="NAME", help="float32, float64 or mixed.")]
Seed = Annotated[int | None, Option(metavar="N", help="Decides every random choice, the test split too.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any other setting, such as dropout=0.2. May be repeated."),
]

FLAGS = ("hidden", "learning_rate", "epochs", "batch_size", "optimizer", "precision", "seed")


def settings_of(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the changes to the recipe that a command's `FLAGS` and `--set` ask for."""
    texts = {}
    for assignment in parameters["assignments"] or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--set takes NAME=VALUE, such as dropout=0.2, not {assignment!r}.")
        texts[name.strip().replace("-", "_")] = text
    texts |= {name: str(parameters[name]) for name in FLAGS if parameters[name] is not None}
    return {name: _layers(text) if name == "hidden" else _value(text) for name, text in texts.items()}


def _layers(text: str) -> Any:
    layers = [] if _value(text) is None else _value(f"[{text.strip('[]')}]")
    if not isinstance(layers, list):
        raise SettingsError(f"--hidden takes numbers between commas, such as 20,7, or none; not {text!r}.")
    return layers


def _value(text: str) -> Any:
    """Values are spelt as in a recipe file, but a word needs no quotes."""
    word = text.strip().lower()
    if word in ("none", "full"):
        return None
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {word}")["value"]
    with suppress(ValueError):
        return float(word)  # TOML has no .2
    return word
