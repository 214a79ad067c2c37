import json
import math

import h5py
import numpy as np
import pytest

from purrceptron.data import Dataset, load_dataset, save_prepared
from purrceptron.errors import FileError, PurrceptronError
from purrceptron.storage import read_file, write_file
from purrceptron.storage.container import HEADER, MAGIC, checksum

METADATA = {"classes": ["é", "a\nb", "\udcff"], "loss": [0.1] * 50_000, "best": math.inf, "none": None}
ARRAYS = {
    "layers/0/weights": np.arange(12.0).reshape(3, 4).T,
    "step": np.array(7),
    "empty": np.zeros((0, 3), np.float32),
    "mask": np.array([True, False]),
    "large": np.arange(700_000, dtype=">i4"),
}


@pytest.fixture
def path(tmp_path):
    return write_file(tmp_path / "model.h5", "model", 2, METADATA, ARRAYS)


def test_round_trip(path):
    metadata, arrays = read_file(path, "model", 2)
    assert (metadata, list(arrays)) == (METADATA, list(ARRAYS))
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert array.flags.writeable


def test_many_arrays_fit_the_index(tmp_path):
    arrays = {f"layers/{layer}/weights": np.full((1, 1), layer) for layer in range(500)}
    assert read_file(write_file(tmp_path / "deep.h5", "model", 1, {}, arrays), "model", 1) == ({}, arrays)


def test_any_hdf5_reader_opens_it(path):
    with h5py.File(path) as file:
        assert json.loads(file["metadata"][0]) == METADATA
        for name, array in ARRAYS.items():
            np.testing.assert_array_equal(file[name], array)


def test_kind_and_version(path):
    assert read_file(path, "model", 3)[0] == METADATA
    with pytest.raises(FileError, match=r"version 2.*Upgrade"):
        read_file(path, "model", 1)
    with pytest.raises(FileError, match="a model file, not a checkpoint file"):
        read_file(path, "checkpoint", 2)


def test_missing_foreign_and_cut_files(path):
    whole = path.read_bytes()
    for content, message in [(b"", "empty"), (b"text", "not a Purrceptron file"), (whole[:-1], "damaged")]:
        path.write_bytes(content)
        with pytest.raises(FileError, match=message):
            read_file(path, "model", 2)
    with pytest.raises(FileError, match="does not exist"):
        read_file(path.with_name("missing.h5"), "model", 2)


@pytest.mark.parametrize("claim", [{"shape": [10**12]}, {"shape": [10**30]}, {"dtype": "|O8"}, {"offset": 0}])
def test_a_false_index_with_a_true_checksum_is_refused(claim, path):
    content = path.read_bytes()
    size = HEADER.unpack_from(content)[1]
    index = json.loads(content[HEADER.size : size])
    index["arrays"]["step"] |= claim
    text = json.dumps(index).encode().ljust(size - HEADER.size)
    path.write_bytes(HEADER.pack(MAGIC, size, checksum(text)) + text + content[size:])
    with pytest.raises(FileError, match="makes no sense"):
        read_file(path, "model", 2)


def mutated(content, random):
    start = random.integers(64 if random.random() < 0.2 else len(content))
    length = random.integers(1, 40)
    middle, resume = [
        (bytes([content[start] ^ 1 << random.integers(8)]), start + 1),
        (random.bytes(length), start + length),
        (bytes(length), start + length),
        (random.bytes(length), start),
        (b"", start + length),
        (b"", len(content)),
    ][random.integers(6)]
    return content[:start] + middle + content[resume:]


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["model", "dataset"])
def test_every_mutation_is_detected(kind, count, tmp_path):
    random, path = np.random.default_rng(6), tmp_path / "file.h5"
    pixels = random.integers(0, 256, (4, 16, 16, 3), np.uint8)
    if kind == "model":
        write_file(path, kind, 1, {"classes": ["a", "b"]}, {"weights": pixels / 255})
    else:
        save_prepared(Dataset(pixels, [0, 1, 0, 1]), path)
    whole = path.read_bytes()
    for _ in range(count):
        if (content := mutated(whole, random)) != whole:
            path.unlink()
            path.write_bytes(content)
            with pytest.raises(PurrceptronError):
                read_file(path, kind, 1) if kind == "model" else load_dataset(path).x.sum()
