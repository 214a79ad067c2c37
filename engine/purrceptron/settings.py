"""What to train, and how. A field that is left out adds nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from purrceptron.contract import Precision
from purrceptron.core.stack import Init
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
    """Dense ReLU layers, then one sigmoid output for two classes or a softmax for more."""

    hidden: Sequence[Count] = ()
    bias: bool = True
    init: Init = "he"
    center: bool = False  # subtract the training samples' mean


@dataclass(frozen=True)
class Training(Checked):
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    learning_rate: Annotated[float, Meta(gt=0, le=1e30)] = 0.01
    epochs: Count = 100
    batch_size: Count | None = None  # None: all samples at once
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    precision: Precision = "float32"
    momentum: Share = 0.0  # of sgd
    weight_decay: Amount = 0.0
    schedule: Literal["constant", "one-cycle"] = "constant"
    form: Literal["auto", "direct", "gram"] = "auto"
