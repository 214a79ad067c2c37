"""Models in files. docs/formats.md describes the format."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from purrceptron.contract import Encoding, HostArray, Layout, Loss
from purrceptron.core.stack import Stack
from purrceptron.errors import FileError
from purrceptron.history import History
from purrceptron.intake import Intake, as_images
from purrceptron.model import BackendChoice, Model
from purrceptron.recipes import BLANK
from purrceptron.settings import Count
from purrceptron.storage import read_file, write_file
from purrceptron.storage.atomic import StrPath

MODEL_KIND, VERSION = "model", 1
MOST_VIEWS = 1_000
INTEGERS, FLOATS = ("int32", "int64"), ("float32", "float64")


class Metadata(msgspec.Struct):
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    shape: tuple[Count, ...]
    pixels: bool
    reduction: Count
    window: tuple[Count, Count, Count]
    scale: Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
    widths: Annotated[tuple[Count, ...], msgspec.Meta(min_length=2)]
    bias: bool
    settings: dict[str, Any]
    history: History
    image_settings: Any = None  # for other readers; it follows from `shape` and `pixels`
    peaks: tuple[float, float] | None = None


def save_model(model: Model, path: StrPath, replace: bool) -> Path:
    return write_file(path, MODEL_KIND, VERSION, *encode_model(model), replace=replace)


def load_model(path: StrPath, *, backend: BackendChoice = None) -> Model:
    """Read a model that was trained on any backend."""
    metadata, arrays = read_file(path, MODEL_KIND, VERSION)
    with malformed(path):
        model = decode_model(metadata, arrays)
    model.backend = backend
    return model


def encode_model(model: Model) -> tuple[dict[str, Any], dict[str, HostArray]]:
    intake, stack = model.intake, model.stack
    metadata = Metadata(
        model.classes,
        intake.shape,
        bool(stack.encoding.pixels),
        intake.reduction,
        stack.window,
        stack.encoding.scale,
        stack.layout.widths,
        stack.layout.bias,
        model.recipe.settings(),
        model.history,
        model.image_settings,
        intake.peaks,
    )
    arrays = {
        "mean": intake.mean,
        "spread": intake.spread,
        "views": intake.views,
        "offset": stack.encoding.offset,
        "projection": stack.projection,
    }
    for number, layer in enumerate(stack.layout.split(stack.values)):
        arrays |= {f"weights_{number}": layer.weights, f"bias_{number}": layer.bias}
    return msgspec.to_builtins(metadata), {name: array for name, array in arrays.items() if array is not None}


def decode_model(fields: dict[str, Any], arrays: dict[str, HostArray]) -> Model:
    metadata = msgspec.convert(fields, Metadata)
    _check_shapes(metadata, arrays)
    numbers = range(len(metadata.widths) - 1)
    parts = ["weights", "bias"] if metadata.bias else ["weights"]
    values = np.concatenate([arrays[f"{part}_{number}"].ravel() for part in parts for number in numbers])
    stack = Stack(
        Layout(metadata.widths, metadata.bias),
        values,
        metadata.window,
        Encoding(metadata.pixels, metadata.scale, arrays.get("offset")),
        Loss.SIGMOID if len(metadata.classes) == 2 else Loss.SOFTMAX,
        projection=arrays.get("projection"),
    )
    mean, spread, views = map(arrays.get, ("mean", "spread", "views"))
    intake = Intake(metadata.shape, metadata.reduction, mean, spread, views, metadata.peaks)
    return Model(metadata.classes, BLANK.changed(**metadata.settings), intake, stack, metadata.history)


@contextmanager
def malformed(path: StrPath) -> Iterator[None]:
    """For a file whose checksum holds, but which Purrceptron cannot have written."""
    try:
        yield
    except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise FileError(f"{path} is malformed: {error}") from error


def _check_shapes(metadata: Metadata, arrays: dict[str, HostArray]) -> None:
    """Kernels trust their shapes, so a stranger's file must be shown to be consistent."""
    widths, features, seen = metadata.widths, math.prod(metadata.shape), math.prod(metadata.window)
    height, width, channels = as_images(metadata.shape) or (1, 1, features)
    image = (height // metadata.reduction, width // metadata.reduction, channels)
    shapes = {"mean": (features,), "spread": (features,), "offset": (seen,), "projection": (widths[0], seen)}
    shapes["views"] = (min(len(arrays.get("views", ())), MOST_VIEWS) or 1, 3)
    for number, outputs in enumerate(widths[1:]):
        shapes |= {f"weights_{number}": (outputs, widths[number]), f"bias_{number}": (outputs,)}
    for name in shapes.keys() & arrays.keys():
        array = arrays[name]
        if array.shape != shapes[name] or array.dtype.name not in (INTEGERS if name == "views" else FLOATS):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, where {shapes[name]} belongs.")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite.")
    if "views" in arrays:
        last_view = (image[0] - metadata.window[0], image[1] - metadata.window[1], 1)
        within = (arrays["views"] >= 0) & (arrays["views"] <= last_view)
        window_fits = metadata.window[2] == channels and bool(within.all())
    else:
        window_fits = metadata.window == image
    if "mean" in arrays or "spread" in arrays:
        is_table = not (metadata.pixels or as_images(metadata.shape))
        if not (is_table and "mean" in arrays and (arrays["spread"] > 0).all()):
            raise ValueError("its mean and spread do not fit its samples.")
    consistent = (
        window_fits
        and len(set(metadata.classes)) == len(metadata.classes)
        and ("projection" in arrays or widths[0] == seen)
        and widths[-1] == (1 if len(metadata.classes) == 2 else len(metadata.classes))
    )
    if not consistent:
        raise ValueError("its input, layers and classes do not fit together.")
