"""Named settings."""

from dataclasses import dataclass

from purrceptron.errors import SettingsError
from purrceptron.settings import Network, Training


@dataclass(frozen=True)
class Recipe:
    network: Network
    training: Training


RECIPES = {
    "default": Recipe(
        Network(hidden=(128, 64), center=True),
        Training("adamw", 0.001, epochs=15, batch_size=128, weight_decay=0.05, schedule="one-cycle"),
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


def load_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise SettingsError(f"Unknown recipe {name!r}. Choose from {', '.join(RECIPES)}.")
    return RECIPES[name]
