"""`init="local"`."""

import numpy as np
import pytest

import purrceptron as pc
from purrceptron.training.preparation import initial_stack

IMAGES = np.random.default_rng(0).integers(0, 256, (1_100, 16, 16, 1), np.uint8)


def first_layers(samples, **settings):
    recipe = pc.Recipe(pc.Network([50, 4], **settings), pc.Training())
    stack = initial_stack(samples, 2, recipe)
    return stack, [layer.weights for layer in stack.layout.split(stack.values)]


@pytest.mark.parametrize("whiten", [None, 256])
def test_each_unit_starts_on_one_patch(whiten):
    stack, (first, *_) = first_layers(IMAGES, init="local", whiten=whiten)
    energy = np.square(first if whiten is None else first @ stack.projection).reshape(50, 16, 16)
    peaks = [np.unravel_index(unit.argmax(), unit.shape) for unit in energy]
    for unit, (y, x) in zip(energy, peaks, strict=True):
        assert unit[max(y - 4, 0) : y + 5, max(x - 4, 0) : x + 5].sum() > 0.8 * unit.sum()
    assert len(set(peaks)) > 35


def test_later_layers_and_tables_start_as_with_he():
    (_, local), (_, he) = (first_layers(IMAGES, init=init) for init in ("local", "he"))
    np.testing.assert_array_equal(local[1], he[1])
    (_, local), (_, he) = (first_layers(IMAGES.reshape(-1, 1, 1, 256), init=init) for init in ("local", "he"))
    np.testing.assert_array_equal(local[0], he[0])
