"""Known runs on the cat-vs-noncat files."""

from functools import cache

import pytest

import purrceptron as pc
from tests.engine.tolerances import CHAOTIC_ACCURACY, CHAOTIC_LOSS

CAT_VS_NONCAT = pc.load_recipe("cat-vs-noncat")
NOTEBOOK = CAT_VS_NONCAT.changed(bias=True, learning_rate=0.0075, epochs=2_500)
# Each has its recipe, its losses by epoch, and the number of their decimals.
RUNS = {
    "cat-vs-noncat": (CAT_VS_NONCAT, {0: 0.6931462055, 2000: 0.2747543911}, 10),
    "two layers": (
        NOTEBOOK.changed(hidden=[7]),
        {0: 0.6930497357, 100: 0.6464320953, 2400: 0.0485547856},
        10,
    ),
    "four layers": (
        NOTEBOOK.changed(hidden=[20, 7, 5], init="lecun"),
        {0: 0.771749, 100: 0.672053, 2400: 0.092878},
        6,
    ),
}


@pytest.fixture(params=["numpy", "numba", pytest.param("cupy", marks=pytest.mark.gpu)])
def backend(request):
    """These runs are too long for the simulated card."""
    if request.param == "cupy":
        request.getfixturevalue("real_card")
    return request.param


@pytest.fixture(scope="module")
def files(real_data):
    return [pc.load_dataset(real_data / f"{split}_catvnoncat.h5") for split in ("train", "test")]


@pytest.fixture(scope="module")
def trained(files):
    @cache
    def model(run, backend, **changes):
        recipe = RUNS[run][0].changed(**changes)
        return pc.train(files[0], recipe.network, recipe.training, backend=backend)

    return model


@pytest.mark.parametrize(
    ("form", "changes"), [("gram", {}), ("direct", {"form": "direct", "epochs": 101})], ids=["auto", "direct"]
)
@pytest.mark.parametrize("run", RUNS)
def test_the_losses_match_in_every_digit(trained, backend, run, form, changes):
    history, (_, losses, decimals) = trained(run, backend, **changes).history, RUNS[run]
    reached = {epoch: loss for epoch, loss in losses.items() if epoch < changes.get("epochs", 2_500)}
    assert (history.backend, history.form) == (backend, form)
    assert {epoch: round(history.loss[epoch], decimals) for epoch in reached} == reached


@pytest.mark.parametrize(
    ("run", "accuracies"), [("two layers", [1.0, 0.72]), ("four layers", [0.985646, 0.8])]
)
def test_the_notebooks_accuracies(trained, files, backend, run, accuracies):
    assert [round(trained(run, backend).evaluate(data).accuracy, 6) for data in files] == accuracies


def test_the_end_of_cat_vs_noncat(trained, files, backend):
    model = trained("cat-vs-noncat", backend)
    assert model.history.loss[6000] == pytest.approx(0.00168, rel=CHAOTIC_LOSS)
    soft_accuracies = [model.evaluate(data).soft_accuracy for data in files]
    assert soft_accuracies == pytest.approx([0.9991, 0.7127], abs=CHAOTIC_ACCURACY)


@pytest.mark.xfail(
    strict=False,
    raises=AssertionError,
    reason="rounding alone moves it: of 200 plain NumPy runs from weights 2e-16 apart, 3 were over 5% off",
)
def test_the_middle_of_cat_vs_noncat(trained, backend):
    assert trained("cat-vs-noncat", backend).history.loss[4000] == pytest.approx(0.00534, rel=CHAOTIC_LOSS)
