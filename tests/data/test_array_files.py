import h5py
import numpy as np
import pytest

from purrceptron.data import ImageSettings, load_dataset
from purrceptron.errors import DataError
from tests.data.files import shades

X = np.arange(3, dtype=np.uint8).repeat(48).reshape(3, 4, 4, 3)
Y = np.array([1, 0, 1])


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.fixture(params=[(".h5", save_hdf5), (".npz", np.savez), (".npz", np.savez_compressed)])
def make(request, tmp_path):
    suffix, save = request.param

    def make(**arrays):
        save(tmp_path / f"data{suffix}", **arrays)
        return tmp_path / f"data{suffix}"

    return make


@pytest.mark.parametrize(
    ("x", "y"), [("x", "y"), ("X", "Y"), ("images", "labels"), ("test_set_x", "test_set_y")]
)
def test_listed_classes_keep_their_order(x, y, make):
    data = load_dataset(make(**{x: X, y: Y}, list_classes=np.array([b"non-cat", b"cat"])))
    np.testing.assert_array_equal(data.x, X, strict=True)
    assert (data.classes, data.y.tolist()) == (("non-cat", "cat"), [1, 0, 1])


def test_splits(make):
    path = make(x_train=X[:2], y_train=Y[:2], x_test=X[2:], y_test=Y[2:])
    train = load_dataset(path)
    assert (shades(train), train.splits) == ({0: "1", 1: "0"}, ("train", "test"))
    assert shades(load_dataset(path, split="test")) == {2: "1"}


def test_images_are_resized_on_request(make):
    path = make(x=X[..., 0], y=Y)
    assert load_dataset(path, size=8).x.shape == (3, 8, 8, 1)
    data = load_dataset(path, settings=ImageSettings(2, 3, 3))
    assert (data.x.shape, shades(data)) == ((3, 2, 3, 3), {0: "1", 1: "0", 2: "1"})
    with pytest.raises(DataError, match="Only uint8 images"):
        load_dataset(make(x=X / 255, y=Y), size=8)


def test_other_names_and_cut_files(make):
    with pytest.raises(DataError, match="x and y, and holds 'a', 'b'"):
        load_dataset(path := make(a=X, b=Y))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(DataError, match="Cannot read"):
        load_dataset(path)


def test_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "data.npz", x=X, y=Y.astype(object))
    with pytest.raises(DataError, match="pickled"):
        load_dataset(tmp_path / "data.npz")


@pytest.mark.parametrize("way", ["link", "soft link", "storage", "virtual"])
def test_no_other_file_is_read(way, tmp_path):
    other = str(tmp_path / "other.h5")
    save_hdf5(other, x=X)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["y"], file["outside"] = Y, h5py.ExternalLink(other, "/")
        if way == "storage":
            file.create_dataset("x", X.shape, X.dtype, external=[(other, 0, X.nbytes)])
        elif way == "virtual":
            layout = h5py.VirtualLayout(X.shape, X.dtype)
            layout[:] = h5py.VirtualSource(other, "x", X.shape)
            file.create_virtual_dataset("x", layout)
        else:
            file["x"] = h5py.ExternalLink(other, "x") if way == "link" else h5py.SoftLink("/outside/x")
    with pytest.raises(DataError, match="not followed"):
        load_dataset(tmp_path / "data.h5")


def test_catvnoncat(real_data):
    data = load_dataset(real_data / "train_catvnoncat.h5")
    assert (data.x.shape, data.classes, data.y.sum()) == ((209, 64, 64, 3), ("non-cat", "cat"), 72)


def test_an_hdf5_file_with_a_user_block(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w", userblock_size=512) as file:
        file["x"], file["y"] = [[0.5], [1.5]], [1, 0]
    assert load_dataset(tmp_path / "data.h5").x.tolist() == [[0.5], [1.5]]


def test_training_arrays_that_stand_in_for_a_test_say_so(tmp_path, caplog):
    np.savez(tmp_path / "data.npz", train_set_x=[[0.5], [1.5]], train_set_y=[1, 0])
    assert len(load_dataset(tmp_path / "data.npz", split="test")) == 2
    assert "the train split stands in" in caplog.text
