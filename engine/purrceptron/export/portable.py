"""A model in its plainest terms, which both formats store."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from purrceptron.contract import Activation, HostArray
from purrceptron.errors import PurrceptronError
from purrceptron.intake import as_images
from purrceptron.model import Model

PRODUCER = "purrceptron"


class ExportError(PurrceptronError, ValueError):
    """The format is unknown, or cannot represent the model."""


@dataclass(frozen=True, eq=False)
class Portable:
    """Samples → reduction → windows → (x − offset)·scale → projection → layers → mean → softmax."""

    classes: tuple[str, ...]
    shape: tuple[int, ...]  # of a sample
    pixels: bool
    reduction: int
    windows: HostArray  # (views, features): where each feature stands in the flattened, reduced sample
    offset: HostArray  # (features,)
    scale: HostArray  # (features,)
    projection: tuple[HostArray, HostArray] | None  # weights and bias, with no activation after them
    layers: list[tuple[HostArray, HostArray]]  # with ReLU between them, and an output for each class

    @classmethod
    @np.errstate(all="ignore")  # an overflow is refused at the end
    def of(cls, model: Model) -> Self:
        intake, stack, dtype = model.intake, model.stack, model.stack.values.dtype
        if stack.activation != Activation.RELU:
            raise ExportError(f"Only ReLU layers can be exported, not {stack.activation.name.lower()} ones.")
        windows = _windows(model)
        offset, scale = _standardising(model, windows.shape[1])

        pairs = [*([] if stack.projection is None else [(stack.projection, None)]), *model.get_weights()]
        layers = [(weights, np.zeros(len(weights)) if bias is None else bias) for weights, bias in pairs]
        if len(model.classes) == 2:  # the sigmoid of z is the softmax of (0, z)
            weights, bias = layers[-1]
            layers[-1] = np.vstack([0 * weights, weights]), np.append(0, bias)

        layers = [(_stored(weights, dtype), _stored(bias, dtype)) for weights, bias in layers]
        projection = None if stack.projection is None else layers.pop(0)
        # A table is standardised in float64, since a feature far from zero has few digits left in float32.
        wide = dtype if intake.mean is None else np.dtype(np.float64)
        inputs = windows, _stored(offset, wide), _stored(scale, wide)
        pixels = stack.encoding.pixels
        return cls(model.classes, intake.shape, pixels, intake.reduction, *inputs, projection, layers)

    def tensors(self) -> dict[str, HostArray]:
        """Named as PyTorch names a module's parameters."""
        tensors = {"windows": self.windows, "offset": self.offset, "scale": self.scale}
        linear = {f"layers.{number}": layer for number, layer in enumerate(self.layers)}
        for name, (weights, bias) in (
            ({"projection": self.projection} if self.projection else {}) | linear
        ).items():
            tensors |= {f"{name}.weight": weights, f"{name}.bias": bias}
        return tensors

    def metadata(self) -> dict[str, str]:
        facts = {"classes": self.classes, "shape": self.shape, "reduction": self.reduction}
        return {name: json.dumps(value) for name, value in facts.items()} | {"producer": PRODUCER}


def _windows(model: Model) -> HostArray:
    """Cut and mirror an image of indices as `Backend.gather` does the samples."""
    intake, (rows, columns, channels) = model.intake, model.stack.window
    height, width, _ = as_images(intake.shape) or (1, 1, channels)
    height, width = height // intake.reduction, width // intake.reduction
    places = np.arange(height * width * channels, dtype=np.int32).reshape(height, width, channels)
    windows = []
    for top, left, mirrored in [(0, 0, 0)] if intake.views is None else intake.views:
        window = places.take(top + np.arange(rows), 0, mode="clip").take(
            left + np.arange(columns), 1, mode="clip"
        )
        windows.append((window[:, ::-1] if mirrored else window).ravel())
    return np.array(windows)


def _standardising(model: Model, features: int) -> tuple[HostArray, HostArray]:
    """The intake's (x − mean) / spread and then the encoding's (x − offset)·scale, as one of the latter."""
    intake, encoding = model.intake, model.stack.encoding
    offset = np.zeros(features) if encoding.offset is None else encoding.offset.astype(np.float64)
    if intake.mean is None or intake.spread is None:
        return offset, np.full(features, encoding.scale)
    return intake.mean + offset * intake.spread, encoding.scale / intake.spread


def _stored(values: HostArray, dtype: np.dtype[np.floating]) -> HostArray:
    stored = np.ascontiguousarray(values, dtype)
    if not np.isfinite(stored).all():
        raise ExportError(f"The model's input transforms overflow {dtype}. Rescale its features.")
    return stored
