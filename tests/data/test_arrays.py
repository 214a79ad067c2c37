import subprocess
import sys

import numpy as np
import pytest

from purrceptron.data import Dataset, ImageSettings, match_samples
from purrceptron.data.samples import as_samples
from purrceptron.errors import DataError

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 6, 3), np.uint8)
SHAPE = PIXELS.shape[1:]
Y = np.array([1, 0, 0, 1])


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (Y.tolist(), ("0", "1")),
        (Y[:, None], ("0", "1")),
        (Y[None], ("0", "1")),
        (Y.astype(np.float16), ("0", "1")),
        (Y.astype(object), ("0", "1")),
        (np.eye(2)[Y], ("0", "1")),
        (np.eye(2)[Y].T, ("0", "1")),
        (Y == 1, ("False", "True")),
        (2 * Y - 1, ("-1", "1")),
        (8 * Y + 2, ("2", "10")),
        (["dog", "cat", "cat", "dog"], ("cat", "dog")),
        (np.array([b"dog", b"cat", b"cat", b"dog"], object), ("cat", "dog")),
        (["th\xe9", "tea", "tea", "the\u0301"], ("tea", "th\xe9")),
    ],
)
def test_label_forms(y, classes):
    data = Dataset(PIXELS, y)
    assert (data.y.tolist(), data.y.dtype, data.classes) == (Y.tolist(), np.int64, classes)


@pytest.mark.parametrize("y", [Y, Y == 1, 2 * Y - 1, np.eye(2)[Y], ["a", "z", "z", "a"]])
def test_given_classes_keep_their_order(y):
    data = Dataset(PIXELS, y, ["z", "a"])
    assert (data.y.tolist(), data.classes) == (Y.tolist(), ("z", "a"))


@pytest.mark.parametrize(
    ("y", "classes", "names"),
    [
        (Y + 1, [1, 2, 3], ["2", "1"]),
        (Y + 1, np.array([3, 2, 1]), ["2", "1"]),
        (2 * Y - 1, [1, -1], ["1", "-1"]),
        (2 * Y - 1, ["1", "-1"], ["1", "-1"]),
        (Y == 1, [True, False], ["True", "False"]),
        (Y, [3, 7], ["7", "3"]),
        (np.eye(2)[Y], [1, 0], ["0", "1"]),
    ],
)
def test_numbers_that_are_among_the_classes_stand_for_themselves(y, classes, names):
    data = Dataset(PIXELS, y, classes).take(np.arange(2))
    assert [data.classes[index] for index in data.y] == names


@pytest.mark.parametrize(
    ("x", "y", "classes", "message"),
    [
        (PIXELS, Y[:3], None, "4 samples and y has 3 labels"),
        (PIXELS.reshape(4, -1).T, Y[None], None, r"\(pixels, samples\) layout"),
        (PIXELS, [0, 1, 0.5, 1], None, r"y\[2\] is 0.5"),
        (PIXELS, [0, np.nan, 0, 1], None, r"y\[1\] is nan"),
        (PIXELS, [0, None, 0, 1], None, "missing labels"),
        (PIXELS, np.array(["a", np.nan, "b", "a"], object), None, "missing labels"),
        (PIXELS, ["a", np.nan, "b", "a"], None, "missing labels, written 'nan'"),
        (PIXELS, ["a", "", "b", "a"], None, "missing labels, written ''"),
        (PIXELS, Y, {"dog": 1, "cat": 0}, "Pass a list"),
        (PIXELS.astype(np.uint16), Y, None, "become black"),
        (PIXELS, np.ones((4, 2)), None, "not one-hot"),
        (PIXELS, np.ones((4, 2, 2)), None, r"\(4, 2, 2\)"),
        (PIXELS, Y + 1, "ab", "y holds 2"),
        (PIXELS, Y, "aa", "a name of its own"),
        (PIXELS, list("abca"), "ab", "Unknown class 'c'"),
        ([[0.0], [np.nan]], [0, 1], None, "NaN, first in sample 1"),
        ([[-np.inf], [0]], [0, 1], None, "infinity, first in sample 0"),
        ([[1, 2], [3]], [0, 1], None, "same shape"),
        ([["a"], ["b"]], [0, 1], None, "real numbers"),
        ([1.0, 2.0], [0, 1], None, r"not \(2,\)"),
        (np.zeros((0, 3)), [], None, "at least one sample"),
    ],
)
def test_bad_arrays_name_the_cause(x, y, classes, message):
    with pytest.raises(DataError, match=message):
        Dataset(x, y, classes)


@pytest.mark.parametrize(
    "x",
    [
        PIXELS.tolist(),
        PIXELS.astype(np.int16),
        PIXELS.astype(">u4"),
        PIXELS.astype(np.uint16) * 257,
        np.asfortranarray(PIXELS),
        PIXELS.repeat(2, axis=0)[::2],
        PIXELS.transpose(0, 3, 1, 2),
    ],
)
def test_images_in_any_integer_form_become_pixels(x):
    samples = as_samples(x)
    np.testing.assert_array_equal(samples, PIXELS, strict=True)
    assert samples.flags.c_contiguous


def test_other_numbers_keep_their_values():
    for x in ([[3, 200]], [[True, False]], np.float16([[0.5]]), np.array([[0.1]], ">f8"), [[[-5, 900]]]):
        samples = as_samples(x)
        assert samples.dtype in (np.float32, np.float64)
        np.testing.assert_array_equal(samples, x)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_the_callers_arrays_are_shared_and_never_changed(dtype):
    x, y = PIXELS.astype(dtype), Y.copy()
    data = Dataset(x, y)
    assert np.shares_memory(data.x, x)
    assert not np.shares_memory(data.y, y)
    assert (x.flags.writeable, data.x.flags.writeable) == (True, False)


def test_image_settings_follow_from_the_shape():
    assert Dataset(PIXELS, Y).image_settings == ImageSettings(5, 6, 3)
    assert Dataset(PIXELS[..., 0], Y).image_settings == ImageSettings(5, 6, 1)
    assert Dataset(PIXELS[..., :1], Y).image_settings == ImageSettings(5, 6, 1)
    assert Dataset(PIXELS.reshape(4, -1), Y).image_settings is None
    assert Dataset(PIXELS / 255, Y).image_settings is None


def test_classes_are_matched_by_name():
    data = Dataset(PIXELS, Y, ["Dog", "cafe\u0301", "unused"])
    assert data.with_classes(["caf\xe9", "bird", "dog"]).y.tolist() == [0, 2, 2, 0]
    assert data.y.tolist() == Y.tolist()
    assert Dataset(PIXELS, Y, "Aa").with_classes("aA").y.tolist() == [0, 1, 1, 0]
    with pytest.raises(DataError, match="Unknown class 'Dog'"):
        data.with_classes(["caf\xe9", "bird"])


@pytest.mark.parametrize(
    "x",
    [
        PIXELS,
        PIXELS / np.float32(255),
        PIXELS.astype(float),
        PIXELS.reshape(4, -1).tolist(),
        PIXELS.transpose(0, 3, 1, 2) / 255,
    ],
)
def test_a_pixel_model_gets_the_same_pixels_from_each_form(x):
    np.testing.assert_array_equal(match_samples(x, SHAPE, pixels=True), PIXELS, strict=True)


def test_integers_mean_the_same_in_any_batch(caplog):
    deep, mask = np.uint16([[[4000, 300]], [[200, 3]]]), [[[0, 1]]]
    assert match_samples(deep, (1, 2), True).tolist() == [[[15, 1]], [[0, 0]]]
    assert match_samples(deep[1:], (1, 2), True).tolist() == [[[0, 0]]]
    assert "become black" in caplog.text
    assert match_samples(mask, (1, 2), True).tolist() == mask
    assert match_samples(Dataset(mask, [0]).x, (1, 2), True).tolist() == mask
    for rows in ([[[90, 2]]], Dataset([[[90, 2]]], [0]).x):
        assert match_samples(rows, (1, 2), False, (90, 400)).tolist() == [[[90, 2]]]


def test_single_flat_and_grey_samples_are_reshaped():
    assert match_samples(PIXELS[0], SHAPE, True).tolist() == PIXELS[:1].tolist()
    assert match_samples(PIXELS, (90,), True).tolist() == PIXELS.reshape(4, 90).tolist()
    assert match_samples(PIXELS[..., :1], (5, 6), True).tolist() == PIXELS[..., 0].tolist()
    assert match_samples([1, 2], (2,), False).tolist() == [[1, 2]]
    assert match_samples(PIXELS[:0], SHAPE, True).shape == (0, *SHAPE)


@pytest.mark.parametrize(
    ("x", "pixels", "message"),
    [
        (PIXELS / 127.5 - 1, True, "ranges from -1"),
        (PIXELS / 200, True, "ranges from 0 to 1.2"),
        (PIXELS * 2.0, True, "to 510"),
        (PIXELS, False, "trained on floats"),
        (PIXELS > 9, True, "boolean"),
        (PIXELS.reshape(4, -1).T, True, r"\(pixels, samples\) layout"),
        (PIXELS[0].transpose(2, 0, 1), True, "channels come first"),
        (PIXELS.swapaxes(1, 2), True, r"shape \(5, 6, 3\).*\(4, 6, 5, 3\)"),
    ],
)
def test_what_cannot_be_matched_is_refused(x, pixels, message):
    with pytest.raises(DataError, match=message):
        match_samples(x, SHAPE, pixels)


def test_arrays_alone_import_no_heavy_library():
    script = "import sys, purrceptron.storage; from purrceptron.data import Dataset; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"PIL", "h5py", "joblib", "psutil"} & set(modules)
