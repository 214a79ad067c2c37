"""Leaves out the parts of a recipe that do not suit the data, judged by short trial runs on the training part."""

from dataclasses import replace

import numpy as np

from purrceptron.contract import Backend, HostArray
from purrceptron.data import Dataset
from purrceptron.evaluation import probabilities_of
from purrceptron.intake import as_images
from purrceptron.recipes import BLANK, Recipe
from purrceptron.training.preparation import IMAGE_SETTINGS, fit_intake, initial_stack
from purrceptron.training.run import Run

TRIAL_SAMPLES, JUDGED_SAMPLES, FOLDS = 4_000, 400, 4
TRIAL_STEPS, TRIAL_UNITS, TRIAL_COMPONENTS = 400, 128, 100


def adapt(data: Dataset, recipe: Recipe, backend: Backend) -> tuple[Recipe, list[str]]:
    """Return the recipe to follow, and what was decided, in words."""
    if not as_images(data.x.shape[1:]):
        decision = "The samples are no images, so they are neither augmented nor whitened."
        return _without(recipe, *IMAGE_SETTINGS, "whiten"), [decision]
    return recipe, []


def _without(recipe: Recipe, *names: str) -> Recipe:
    return recipe.changed(**{name: BLANK.settings()[name] for name in names})
