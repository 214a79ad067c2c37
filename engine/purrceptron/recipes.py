"""Named settings, and files of them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from purrceptron.errors import SettingsError
from purrceptron.settings import Network, Training
from purrceptron.storage.atomic import StrPath


@dataclass(frozen=True)
class Recipe:
    network: Network
    training: Training

    def __post_init__(self) -> None:
        for name, kind in (("network", Network), ("training", Training)):
            if not isinstance(given := getattr(self, name), kind):
                raise SettingsError(f"{name} must be a {kind.__name__}, not a {type(given).__name__}.")

    def changed(self, /, **settings: Any) -> Self:
        """Return a copy with these fields of the network and of the training replaced."""
        if unknown := [name for name in settings if name not in self.settings()]:
            raise SettingsError(f"{unknown[0]!r} is no setting. They are {', '.join(self.settings())}.")
        network = {name: settings.pop(name) for name in vars(self.network) if name in settings}
        return type(self)(replace(self.network, **network), replace(self.training, **settings))

    def without(self, *names: str) -> Self:
        """Return a copy in which these settings add nothing."""
        return self.changed(**{name: BLANK.settings()[name] for name in names})

    def settings(self) -> dict[str, Any]:
        """Every field by name, as `changed` takes them."""
        return {**vars(self.network), **vars(self.training)}


BLANK = Recipe(Network(), Training())

DEFAULT = Recipe(
    Network(hidden=(512, 256, 256), init="local", resolution=32, crop=0.8125, center=True, whiten=300),
    Training(
        "adamw",
        0.002,
        epochs=100,
        batch_size=128,
        schedule="one-cycle",
        weight_decay=0.1,
        balance_classes=True,
        mirror=True,
        shift=1,
        adapt=True,
    ),
)

RECIPES = {
    "default": DEFAULT,
    "thorough": DEFAULT.changed(
        hidden=(2_048, 384, 256),
        crop=0.75,
        whiten=450,
        epochs=350,
        batch_size=256,
        weight_decay=0.08,
        precision="mixed",
    ),
    "cat-vs-noncat": Recipe(
        Network(hidden=(20, 7), bias=False, init="small"),
        Training("sgd", 0.01, epochs=8_000, seed=1, precision="float64"),
    ),
    "dogs-vs-cats": Recipe(
        Network(hidden=(32, 64, 128, 256, 512), init="lecun"),
        Training("sgd", 0.001, epochs=2_500, seed=1),
    ),
}


def load_recipe(source: StrPath) -> Recipe:
    """Return the recipe of this name, or read one from a TOML file of settings."""
    if source in RECIPES:
        return RECIPES[str(source)]
    if not Path(source).is_file():
        raise SettingsError(f"Unknown recipe {str(source)!r}. Name a file, or one of {', '.join(RECIPES)}.")
    try:
        settings = msgspec.toml.decode(Path(source).read_text("utf-8-sig"), type=dict[str, Any])
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise SettingsError(f"Cannot read the recipe {source}, which should be TOML: {error}") from None
    return BLANK.changed(**settings)


def recipe_text(recipe: Recipe) -> bytes:
    """Return what `load_recipe` reads: the settings that add something."""
    blank = BLANK.settings()
    return msgspec.toml.encode(
        {name: value for name, value in recipe.settings().items() if value != blank[name]}
    )
