"""What to train, and how. A field that is left out adds nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from purrceptron.contract import Precision
from purrceptron.core.initialization import Init
from purrceptron.errors import SettingsError

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]


@dataclass(frozen=True)
class Checked:
    """Checks each field against its annotation, and brings it to that type."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            try:
                checked = msgspec.convert(msgspec.to_builtins(value, enc_hook=_plain), field.type)
            except (msgspec.ValidationError, TypeError) as error:
                choices = ", ".join(map(str, _choices(field.type)))
                advice = f"Choose from {choices}." if choices else f"{error}."
                raise SettingsError(f"{field.name} cannot be {value!r}. {advice}") from None
            object.__setattr__(self, field.name, tuple(checked) if isinstance(checked, list) else checked)


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray | range):
        return np.asarray(value).tolist()
    raise TypeError(f"A {type(value).__name__} is no setting")


def _choices(annotation: Any) -> tuple[Any, ...]:
    described = msgspec.inspect.type_info(annotation)
    return described.values if isinstance(described, msgspec.inspect.LiteralType) else ()


@dataclass(frozen=True)
class Network(Checked):
    """Dense ReLU layers, then one sigmoid output for two classes or a softmax for more.

    The later fields transform the input. They are fitted to the training samples and stored in the model.
    """

    hidden: Sequence[Count] = ()
    bias: bool = True
    init: Init = "he"
    resolution: Count | None = (
        None  # shrink images by a whole factor, to no less than this many pixels a side
    )
    crop: Annotated[float, Meta(gt=0, le=1)] = 1.0  # the share of each side that the network sees at a time
    center: bool = False  # subtract the mean; features that are no images are also scaled to one spread
    whiten: Count | None = None  # keep this many principal components, and even out their spreads


@dataclass(frozen=True)
class Training(Checked):
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    learning_rate: Annotated[float, Meta(gt=0, le=1e30)] = 0.01
    epochs: Count = 100
    batch_size: Count | None = None  # None: all samples at once
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    precision: Precision = "float32"
    form: Literal["auto", "direct", "gram"] = "auto"
    momentum: Share = 0.0  # of sgd
    schedule: Literal["constant", "one-cycle"] = "constant"
    weight_decay: Amount = 0.0
    dropout: Share = 0.0
    label_smoothing: Share = 0.0
    balance_classes: bool = False
    mirror: bool = False
    shift: Annotated[int, Meta(ge=0, le=10_000)] = 0  # in the pixels that the network sees
    adapt: bool = False  # leave out any of mirror, shift, crop and whiten that does not suit the data
    validation_fraction: Share = 0.0  # hold this share out, and keep the weights that do best on it
    patience: Count | None = None  # stop after this many epochs without doing better on it

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patience and not self.validation_fraction:
            raise SettingsError("patience needs a validation_fraction to judge progress by.")
        if self.momentum and self.optimizer != "sgd":
            raise SettingsError(f"momentum belongs to sgd; {self.optimizer} keeps its own.")
