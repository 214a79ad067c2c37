"""What a model takes, and what it gives back."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import purrceptron as pc
from purrceptron.errors import DataError
from tests.data.files import make_folder

Y = np.arange(20) % 2
X = (np.random.default_rng(0).integers(0, 100, (20, 8, 8, 3)) + 150 * Y.reshape(-1, 1, 1, 1)).astype(np.uint8)


def trained(x=X, y=Y):
    return pc.train(pc.Dataset(x, y), pc.Network(center=True), pc.Training(epochs=20), backend="numpy")


@pytest.mark.parametrize("y", [Y, 2 * Y - 1, Y == 1, np.array(["007", "8"])[Y]])
def test_predictions_are_of_the_labels_kind(y):
    assert_array_equal(trained(y=y).predict(X), y, strict=True)


@pytest.mark.parametrize("shape", [X.shape, (20, -1)])
@pytest.mark.parametrize(("white", "other"), [(1, 255), (255, 1)])
def test_floats_on_another_scale_are_refused(shape, white, other, tmp_path):
    x = X.reshape(shape) / 255
    model = pc.load_model(trained(x * white).save(tmp_path / "model.h5"), backend="numpy")
    with pytest.raises(DataError, match="Scale it as the training samples"):
        model.predict(x * other)
    for dark in (0 * x[:1], (x[:1] > 0.2) * white / 255, x[:1] * white / 20):
        assert model.predict(dark).tolist() == [0]
    assert model.predict(3 * white * x[1:2]).tolist() == [1]


def test_a_model_of_large_integers_takes_each_of_its_rows():
    x = 2 * X.astype(np.int64)
    model = trained(x)
    assert [model.predict(row).item() for row in x] == Y.tolist()


def test_paths_are_scored_and_other_things_refused(tmp_path):
    model = trained(y=np.array(["dark", "light"])[Y])
    make_folder(tmp_path, {"dark/1.png": 9, "light/a/1.png": 240, "light/b/1.png": 9})
    assert model.evaluate(tmp_path).confusion == [[1, 0], [1, 1]]
    assert model.evaluate(str(tmp_path / "light")).confusion == [[0, 0], [1, 1]]
    with pytest.raises(DataError, match="not a ndarray"):
        model.evaluate(X)
    for mixed in ([tmp_path, X[0]], [X[0], tmp_path]):
        with pytest.raises(DataError, match="Pass arrays apart"):
            model.predict(mixed)


def test_the_default_network_takes_a_table():
    data = pc.Dataset(X[:, 0, 0] / 7, Y)
    assert pc.train(data, training=pc.Training(epochs=9), backend="numpy").evaluate(data).accuracy == 1


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert trained().save("~/m.h5") == tmp_path / "m.h5"
    assert trained().save("~/m.h5", replace=False) == tmp_path / "m-2.h5"
    assert pc.load_model("~/m.h5").classes == ("0", "1")
