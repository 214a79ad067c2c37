"""The settings that a sweep tries."""

from collections.abc import Collection
from typing import Any

from optuna import Trial

from purrceptron.intake import as_images
from purrceptron.recipes import BLANK, Recipe
from purrceptron.training.preparation import IMAGE_SETTINGS

MOST_LAYERS, UNITS = 4, (16, 512)
TRIAL_SAMPLES = 800_000  # about the most that a trial sees, over all its epochs
EPOCHS = (8, 200)  # bounds on the longest trial, whatever the size of the data
SMALL_DATA = 2_000

# The optimisers' scales lie far apart, so each has its own.
LEARNING_RATES = {"sgd": (3e-3, 0.2), "adam": (2e-4, 1e-2), "adamw": (2e-4, 1e-2)}
WEIGHT_DECAYS = {"sgd": (0.0, 1e-4, 1e-3), "adam": (0.0, 1e-4, 1e-3), "adamw": (0.0, 0.03, 0.1, 0.3)}
MOMENTUM = 0.9


class Space:
    """Ranges around a recipe, stretched so that they hold it. The settings named in `fixed` never vary."""

    def __init__(self, recipe: Recipe, shape: tuple[int, ...], fixed: Collection[str]) -> None:
        """`shape` is that of the training samples."""
        self._fixed, self._image = fixed, as_images(shape[1:])
        self._epochs = min(max(TRIAL_SAMPLES // shape[0], EPOCHS[0]), EPOCHS[1])
        self._batch_sizes = (16, 32, 64) if shape[0] < SMALL_DATA else (64, 128, 256)

        # The sweep itself judges what suits the data, on a validation part of its own.
        changes: dict[str, Any] = {"adapt": False, "validation_fraction": 0.0, "patience": None}
        if not self._image:
            changes |= {name: BLANK.settings()[name] for name in IMAGE_SETTINGS}
        if recipe.training.batch_size is None and "batch_size" not in fixed:
            # Thousands of full-batch epochs are too dear to repeat, and mini-batches get further in ten.
            changes |= {"batch_size": self._batch_sizes[1], "epochs": self._epochs // 4, "center": True}
            changes |= {"schedule": "one-cycle", "form": "auto"}
            if "optimizer" not in fixed and "momentum" not in fixed:
                changes |= {"optimizer": "adamw", "learning_rate": 1e-3, "momentum": 0.0}
        self.start = recipe.changed(**self._free(changes))

    def first_parameters(self) -> dict[str, Any]:
        """Return Optuna's parameters for which `draw` gives `start`."""
        settings, hidden = self.start.settings(), self.start.network.hidden
        own = {
            _key(name, settings["optimizer"]): settings[name] for name in ("learning_rate", "weight_decay")
        }
        return (
            settings | own | {"layers": len(hidden)} | {f"units_{n}": units for n, units in enumerate(hidden)}
        )

    def draw(self, trial: Trial) -> Recipe:
        draw, start = _Draw(trial, self.start.settings(), self._fixed), self.start.training
        others = () if "momentum" in self._fixed else ("adamw", "sgd")
        optimizer = draw.among("optimizer", others)
        drawn = {
            "optimizer": optimizer,
            "hidden": draw.layers(),
            "learning_rate": draw.between("learning_rate", *LEARNING_RATES[optimizer], of=optimizer),
            "weight_decay": draw.among("weight_decay", WEIGHT_DECAYS[optimizer], of=optimizer),
            "epochs": round(draw.between("epochs", max(1, self._epochs // 6), self._epochs)),
            "batch_size": draw.among("batch_size", self._batch_sizes),
            "schedule": draw.among("schedule", ("one-cycle", "constant")),
            "dropout": draw.among("dropout", (0.0, 0.1, 0.25)),
            "center": draw.among("center", (True, False)),
            "whiten": draw.among("whiten", (None, 100, 300)),
        }
        if optimizer != start.optimizer:
            drawn["momentum"] = MOMENTUM if optimizer == "sgd" else 0.0
        if self._image:
            sides = [side for side in (16, 32) if 2 * side <= min(self._image[:2])]
            drawn["resolution"] = draw.among("resolution", sides)
            drawn["mirror"] = draw.among("mirror", (True, False))
            drawn["shift"] = draw.among("shift", (0, 1, 2))
        return self.start.changed(**self._free(drawn))

    def _free(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in self._fixed}


class _Draw:
    """Asks Optuna for one trial's values. `of` names the optimiser that a range belongs to."""

    def __init__(self, trial: Trial, start: dict[str, Any], fixed: Collection[str]) -> None:
        self._trial, self._start, self._fixed = trial, start, fixed

    def among(self, name: str, choices: Collection[Any], of: str = "") -> Any:
        if name in self._fixed:
            return self._start[name]
        start = self._starting(name, of)
        return self._trial.suggest_categorical(_key(name, of), list(dict.fromkeys([*start, *choices])))

    def between(self, name: str, low: float, high: float, of: str = "") -> Any:
        if name in self._fixed:
            return self._start[name]
        ends = [*self._starting(name, of), low, high]
        value = self._trial.suggest_float(_key(name, of), min(ends), max(ends), log=True)
        return value if value in ends else float(f"{value:.2g}")  # people read the recipe

    def layers(self) -> Any:
        hidden = self._start["hidden"]
        if "hidden" in self._fixed:
            return hidden
        count = self._trial.suggest_int("layers", min(1, len(hidden)), max(MOST_LAYERS, len(hidden)))
        ends = [*hidden, *UNITS]
        return [self._trial.suggest_int(f"units_{n}", min(ends), max(ends), log=True) for n in range(count)]

    def _starting(self, name: str, of: str) -> list[Any]:
        return [self._start[name]] if of in ("", self._start["optimizer"]) else []


def _key(name: str, optimizer: str) -> str:
    return f"{optimizer}_{name}" if optimizer else name
