"""A trained network, with all that it needs to classify new samples."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from purrceptron import data as datasets
from purrceptron.contract import Affine, Backend, HostArray
from purrceptron.core.predictor import Predictor
from purrceptron.core.stack import Stack
from purrceptron.data import Dataset, ImageSettings, label_values, match_samples
from purrceptron.errors import DataError, SettingsError
from purrceptron.evaluation import Evaluation, probabilities_of
from purrceptron.history import History
from purrceptron.intake import Intake
from purrceptron.recipes import Recipe
from purrceptron.registry import open_backend, requested_backend
from purrceptron.storage.atomic import StrPath

BackendChoice = str | Backend | None


@dataclass(eq=False, repr=False)
class Model:
    """What `train` and `load_model` return.

    Methods that take `x` take an array of samples, or images: a path, a Pillow image or a list of those.
    They run on `backend` if given, else on the one that the model was trained or loaded with.
    """

    classes: tuple[str, ...]
    recipe: Recipe  # as it was followed, after `adapt`
    intake: Intake
    stack: Stack
    history: History
    backend: BackendChoice = None
    _predictors: dict[Any, Predictor] = field(default_factory=dict, init=False)

    @property
    def image_settings(self) -> ImageSettings | None:
        """How photos become this model's samples; None unless it was trained on uint8 images."""
        return ImageSettings.from_shape(self.intake.shape) if self.stack.encoding.pixels else None

    def predict_proba(self, x: Any, *, backend: BackendChoice = None) -> HostArray:
        """Return a row for each sample, and a column for each of `classes`."""
        samples, predictor = self._samples_of(x), self._predictor(backend or self.backend)
        logits = predictor.logits(self.intake.prepare(samples), self.intake.views)
        if np.count_nonzero(np.isfinite(logits)) < logits.size:
            raise DataError(
                "The network's sums overflow on these samples. Is their scale that of its training data?"
            )
        return probabilities_of(logits)

    def predict(self, x: Any, *, backend: BackendChoice = None) -> HostArray:
        """Return each sample's likeliest class: an integer or a boolean if all are such, else its name."""
        return np.asarray(label_values(self.classes)[self.predict_proba(x, backend=backend).argmax(axis=1)])

    def evaluate(self, data: Dataset | StrPath, *, backend: BackendChoice = None) -> Evaluation:
        """Score the model on labelled samples, or on a source's test split. Classes are matched by name."""
        if isinstance(data, str | os.PathLike):
            data = datasets.load_dataset(
                data, settings=self.image_settings, classes=self.classes, split="test"
            )
        if not isinstance(data, Dataset):
            raise DataError(f"evaluate takes a path or a Dataset(x, y), not a {type(data).__name__}.")
        y = data.with_classes(self.classes).y
        return Evaluation.of(self.predict_proba(data.x, backend=backend), y, self.classes)

    def get_weights(self) -> list[Affine]:
        """Return a copy of each dense layer's (weights, bias). Weights are (outputs, inputs)."""
        return self.stack.layout.split(self.stack.values.copy())

    def set_weights(self, layers: Sequence[tuple[HostArray, HostArray | None]]) -> None:
        """Replace the dense layers with arrays like those of `get_weights`."""
        values = np.empty_like(self.stack.values)
        places = [part for layer in self.stack.layout.split(values) for part in layer]
        parts = [part for layer in layers for part in layer]
        if (given := list(map(_shape, parts))) != (wanted := list(map(_shape, places))):
            raise SettingsError(f"The weights and biases must have the shapes {wanted}, not {given}.")
        for place, part in zip(places, parts, strict=True):
            if place is not None:
                with np.errstate(over="ignore"):
                    place[...] = part
        if not np.isfinite(values).all():
            raise SettingsError("The weights and biases must be finite.")
        self.stack, self._predictors = replace(self.stack, values=values), {}

    def save(self, path: StrPath, *, replace: bool = True) -> Path:
        """Write the model, whole or not at all. With `replace=False`, take the first free name."""
        from purrceptron.model_file import save_model

        return save_model(self, path, replace)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "backend": None, "_predictors": {}}  # a copy may open on another machine

    def __repr__(self) -> str:
        layout, kind = self.stack.layout, "pixels" if self.stack.encoding.pixels else "floats"
        lines = [f"Model of {len(self.classes)} classes, with {layout.size:,} parameters"]
        lines.append(f"  input    {'×'.join(map(str, self.intake.shape))} {kind}")
        if self.intake.reduction > 1:
            lines.append(f"  reduce   by {self.intake.reduction}")
        if self.intake.views is not None:
            lines.append(f"  views    {len(self.intake.views)} of {'×'.join(map(str, self.stack.window))}")
        if self.stack.projection is not None:
            lines.append(f"  whiten   {self.stack.projection.shape[1]} → {len(self.stack.projection)}")
        links = [self.stack.activation] * (len(layout.widths) - 2) + [self.stack.loss]
        for (inputs, outputs), link in zip(pairwise(layout.widths), links, strict=True):
            lines.append(f"  dense    {inputs} → {outputs}, {link.name.lower()}")
        return "\n".join(lines)

    def _samples_of(self, x: Any) -> HostArray:
        if not isinstance(x, np.ndarray):
            items = x if isinstance(x, list | tuple) else [x]
            if any(map(_is_image, items)):
                x = datasets.read_images(items, self.photo_settings())
        return match_samples(x, self.intake.shape, self.stack.encoding.pixels, self.intake.peaks)

    def photo_settings(self) -> ImageSettings:
        """`image_settings`, or an error that says why there are none."""
        if self.image_settings is None:
            raise DataError("This model was not trained on uint8 images, so it takes arrays and not photos.")
        return self.image_settings

    def _predictor(self, choice: BackendChoice) -> Predictor:
        key = type(choice) if isinstance(choice, Backend) else requested_backend(choice)
        if key not in self._predictors:
            backend = open_backend(choice, "float64" if self.stack.values.dtype == np.float64 else "float32")
            self._predictors[key] = Predictor(backend, self.stack)
        return self._predictors[key]


def _is_image(x: object) -> bool:
    pillow = sys.modules.get("PIL.Image")  # whoever has one of its images has imported it
    return isinstance(x, str | os.PathLike) or (pillow is not None and isinstance(x, pillow.Image))


def _shape(array: HostArray | None) -> tuple[int, ...] | None:
    return None if array is None else np.shape(array)
