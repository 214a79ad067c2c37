"""Known runs on the cat-vs-noncat files. They are too long for the shim."""

import pytest

import purrceptron as pc

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("real_card")]


@pytest.fixture
def files(real_data):
    return [pc.load_dataset(real_data / f"{split}_catvnoncat.h5") for split in ("train", "test")]


def test_the_cat_vs_noncat_recipe(files):
    recipe = pc.load_recipe("cat-vs-noncat")
    model = pc.train(files[0], recipe.network, recipe.training, backend="cupy")
    assert model.history.loss[:2001:2000] == pytest.approx([0.6931462055, 0.2747543911], abs=1e-9)
    # From here on the run amplifies rounding.
    assert model.history.loss[4000::2000] == pytest.approx([0.00534, 0.00168], rel=0.05)
    assert [model.evaluate(data).soft_accuracy for data in files] == pytest.approx([0.9991, 0.7127], abs=0.01)


@pytest.mark.parametrize("form", ["direct", "gram"])
@pytest.mark.parametrize(
    ("hidden", "init", "losses", "digits", "accuracies"),
    [
        ([7], "small", [0.6930497357, 0.6464320953, 0.0485547856], 10, [1.0, 0.72]),
        ([20, 7, 5], "lecun", [0.771749, 0.672053, 0.092878], 6, [0.985646, 0.80]),
    ],
)
def test_the_course_notebook(files, form, hidden, init, losses, digits, accuracies):
    training = pc.Training(learning_rate=0.0075, epochs=2_500, seed=1, precision="float64", form=form)
    model = pc.train(files[0], pc.Network(hidden=hidden, init=init), training, backend="cupy")
    assert [model.history.loss[epoch] for epoch in (0, 100, 2400)] == pytest.approx(losses, abs=10.0**-digits)
    assert [model.evaluate(data).accuracy for data in files] == pytest.approx(accuracies, abs=1e-6)
