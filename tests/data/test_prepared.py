import os
import pickle

import numpy as np
import pytest

from purrceptron.data import Dataset, Skipped, image_sets, load_dataset, save_prepared
from purrceptron.errors import DataError, FileError
from purrceptron.storage import write_file
from tests.data.files import grey, make_folder, make_zip, shades

PETS = {"cat/1.png": 1, "dog/2.png": 2, "dog/3.png": b""}


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_round_trip(dtype, tmp_path):
    skipped = [Skipped("bad\n\udcff.jpg", "not an image", "z")]
    data = Dataset(np.arange(24, dtype=dtype).reshape(2, 2, 2, 3), [1, 1], ["z", "é"], skipped=skipped)
    save_prepared(data, tmp_path / "data.h5")
    opened = load_dataset(tmp_path / "data.h5")
    for loaded in (opened, pickle.loads(pickle.dumps(opened))):
        np.testing.assert_array_equal(loaded.x, data.x, strict=True)
        assert (loaded.y.tolist(), loaded.classes, loaded.skipped) == ([1, 1], ("z", "é"), tuple(skipped))
        assert loaded.image_settings == data.image_settings


def test_pixels_are_verified_as_they_are_read(tmp_path):
    path = tmp_path / "data.h5"
    save_prepared(Dataset(np.full((5, 1024, 1024), 7, np.uint8), [0, 1, 0, 1, 0]), path)
    with path.open("r+b") as file:
        file.seek(3_500_000)
        file.write(b"\x08")
    data = load_dataset(path).with_classes(["1", "0"])
    assert (data.take(np.array([1, 0])).x == 7).all()
    with pytest.raises(FileError, match="checksum"):
        data.take(np.array([3]))
    with pytest.raises(FileError, match="checksum"):
        data.x.sum()


def test_other_containers_are_refused(tmp_path):
    with pytest.raises(FileError, match="is a model file"):
        load_dataset(write_file(tmp_path / "model.h5", "model", 1, {}, {}))
    with pytest.raises(FileError, match="does not hold a data set"):
        load_dataset(write_file(tmp_path / "data.h5", "dataset", 1, {}, {}))


@pytest.mark.parametrize("make", [make_folder, make_zip])
def test_a_second_run_decodes_nothing(make, tmp_path, monkeypatch):
    source = make(tmp_path, {f"{split}/{name}": PETS[name] for name in PETS for split in ("train", "test")})
    first = load_dataset(source)
    assert load_dataset(source, size=8).x.shape == (2, 8, 8, 3)
    monkeypatch.delattr(image_sets, "decode")
    second = load_dataset(source)
    np.testing.assert_array_equal(second.x, first.x)
    assert (shades(second), second.skipped, second.splits) == (shades(first), first.skipped, first.splits)


def test_the_cache_notices_every_change(tmp_path, cache):
    load_dataset(make_folder(tmp_path, PETS))
    cat = tmp_path / "cat/1.png"
    before = cat.stat()
    cat.write_bytes(grey(9).ljust(before.st_size))
    os.utime(cat, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shades(load_dataset(tmp_path)) == {9: "cat", 2: "dog"}
    assert shades(load_dataset(make_folder(tmp_path, {"cat/4.png": 4}))) == {9: "cat", 4: "cat", 2: "dog"}
    cat.rename(tmp_path / "dog/1.png")
    assert shades(load_dataset(tmp_path)) == {9: "dog", 4: "cat", 2: "dog"}
    (tmp_path / "dog/1.png").unlink()
    assert shades(load_dataset(tmp_path)) == {4: "cat", 2: "dog"}
    assert len(list(cache.iterdir())) == 1


def test_a_damaged_entry_is_made_again(tmp_path, cache):
    load_dataset(make_folder(tmp_path, PETS))
    [entry] = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:9000] + b"?" + whole[9001:])
    assert shades(load_dataset(tmp_path)) == {1: "cat", 2: "dog"}
    assert entry.read_bytes() == whole


def test_the_least_recently_used_entry_goes_first(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("PURRCEPTRON_CACHE_GB", "0.0007")  # room for two
    sources = [make_folder(tmp_path / name, [f"{name}/1.png"]) for name in "abc"]
    for index in (0, 1, 0, 2):
        load_dataset(sources[index], size=300)
    load_dataset(sources[1], size=600)  # larger than the whole cache
    assert sorted(load_dataset(entry).classes for entry in cache.iterdir()) == [("a",), ("c",)]


def test_loading_works_without_a_writable_cache(tmp_path, monkeypatch):
    make_folder(tmp_path, PETS)
    monkeypatch.setenv("PURRCEPTRON_CACHE_DIR", str(tmp_path / "cat/1.png"))
    assert shades(load_dataset(tmp_path)) == {1: "cat", 2: "dog"}


def test_a_damaged_beginning_does_not_make_it_another_programs_file(tmp_path):
    save_prepared(Dataset([[0.5], [1.5]], ["a", "b"]), path := tmp_path / "data.h5")
    path.write_bytes(b"?" + path.read_bytes()[1:])
    with pytest.raises(DataError, match="damaged"):
        load_dataset(path)
