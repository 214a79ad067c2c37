import multiprocessing
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from purrceptron.data import check_classes, check_skipped, decoding, load_dataset
from purrceptron.errors import DataError
from tests.data.files import encoded, grey, make_folder, make_zip, shades

PETS = ["train/cat/1.png", "train/dog/1.png"]
LAYOUTS = {
    "class folders": (["dog/1.png", "cat/1.png", "cat/2.png"], ["dog", "cat", "cat"]),
    "flat": (["cat.0.jpg", "dog.0.jpg", "dog.0 (1).jpg"], ["cat", "dog", "dog"]),
    "wrapped": (["a/b/cat/1.png", "a/b/dog/1.png"], ["cat", "dog"]),
    "wrapped flat": (["train/cat.0.jpg", "train/dog.0.jpg"], ["cat", "dog"]),
    "stray banner": (["pets/cat/1.png", "pets/dog/1.png", "banner.png"], ["cat", "dog"]),
    "subfolders": (["cat/old/1.png", "cat/new/1.png", "dog/1.png"], ["cat", "cat", "dog"]),
    "folders beat names": (["a/cat.0.jpg", "a/dog.0.jpg", "b/cat.1.jpg"], ["a", "a", "b"]),
    "one class": (["cat/IMG_1.jpg", "cat/DSC_1.jpg"], ["cat", "cat"]),
    "extensions": (["cat/1.JPEG", "cat/2", "dog/3.txt"], ["cat", "cat", "dog"]),
    "trains": (["train/IMG_1.png", "car/1.png", "bus/1.png"], ["train", "car", "bus"]),
    "train and car": (["train/1.png", "car/1.png"], ["train", "car"]),
    "kinds of train": (
        ["train/a/1.png", "train/b/1.png", "car/1.png", "bus/1.png"],
        ["train", "train", "car", "bus"],
    ),
    "valid as a class": (["valid/1.png", "forged/1.png", "void/1.png"], ["valid", "forged", "void"]),
    "test as a class": (["test/1.png", "control/1.png"], ["test", "control"]),
    "kaggle": (["train/cat.0.jpg", "train/dog.0.jpg", "test1/1.jpg"], ["cat", "dog"]),
    "kaggle, unpacked flat": (
        ["cat.0.jpg", "dog.0.jpg", "test1/1.jpg", "test1/2.jpg", "test1/3.jpg"],
        ["cat", "dog"],
    ),
    "kaggle, doubled": (
        ["train/train/cat.0.jpg", "train/train/dog.0.jpg", "test/test/1.jpg"],
        ["cat", "dog"],
    ),
    "test/unknown": ([*PETS, "test/unknown/1.png"], ["cat", "dog"]),
    "test beside classes": (["cat/1.png", "dog/1.png", "test/1.png"], ["cat", "dog"]),
    "test beside a wrapper": (["pets/cat/1.png", "pets/dog/1.png", "test/1.png"], ["cat", "dog"]),
    "test1 beside a wrapper": (["data/cat/1.png", "data/dog/1.png", "test1/test1/1.png"], ["cat", "dog"]),
    "split words in classes": (
        ["toy_train/a/1.png", "toy_train/b/1.png", "test_tube/1.png"],
        ["toy_train", "toy_train", "test_tube"],
    ),
    "gaps' names": (["nan/1.png", "NA/1.png"], ["nan", "NA"]),
    "accents": (["caf\xe9/1.png", "cafe\u0301/2.png", "tea/1.png"], ["caf\xe9", "caf\xe9", "tea"]),
    "spellings": (["cat.0.jpg", "cat.1.jpg", "Cat.2.jpg", "dog.0.jpg"], ["cat", "cat", "cat", "dog"]),
    "letters": (["A.0.jpg", "a.1.jpg"], ["A", "a"]),
    "markup": (["[red]/1.png", "=1+1/1.png"], ["[red]", "=1+1"]),
}


@pytest.fixture(params=[make_folder, make_zip])
def make(request, tmp_path):
    return lambda files: request.param(tmp_path, files)


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name, make):
    files, labels = LAYOUTS[name]
    data = load_dataset(make(files), size=4)
    assert shades(data) == dict(enumerate(labels))
    assert (data.classes, data.splits) == (tuple(sorted(set(labels))), ())


def test_clutter_is_neither_sample_nor_class(make):
    clutter = ["cat/._1.png", "__MACOSX/cat/1.png", ".ipynb_checkpoints/1.png", "cat/Thumbs.db", ".DS_Store"]
    documents = dict.fromkeys(["docs/licence.pdf", "cat/notes.txt", "readme", "labels.csv"], b"P1 is text")
    data = load_dataset(make({"cat/1.png": 1, "dog/1.png": 2, **dict.fromkeys(clutter, 9), **documents}))
    assert (shades(data), data.x.shape, data.skipped) == ({1: "cat", 2: "dog"}, (2, 64, 64, 3), ())


def test_splits(make):
    source = make([*PETS, "valid/cat/1.png", "valid/dog/1.png", "Test_set/Dog/1.png", "examples/1.png"])
    train = load_dataset(source)
    assert (shades(train), train.splits) == ({0: "cat", 1: "dog"}, ("train", "val", "test"))
    assert shades(load_dataset(source, split="val")) == {2: "cat", 3: "dog"}
    test = load_dataset(source, split="test").with_classes(train.classes)
    assert (shades(test), test.y.tolist()) == ({4: "dog"}, [1])


@pytest.mark.parametrize("form", ["{}_dir", "{}_imgs", "cats_dogs_{}", "seg_{0}/seg_{0}"])
def test_splits_with_longer_names(form, make):
    source = make(
        [f"{form.format(split)}/{pet}/1.png" for split in ("train", "test") for pet in ("cat", "dog")]
    )
    assert shades(load_dataset(source)) == {0: "cat", 1: "dog"}
    assert shades(load_dataset(source, split="test")) == {2: "cat", 3: "dog"}


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        (["test/cats/1.png"], {2: "cats"}),
        (["test/fox.0.jpg"], {2: "fox"}),
        (["test/cat/1.png", "test/2.png", "test/3.png"], {2: "cat"}),
        (["test/cat/1.png", "test/cat/2.png", "test/3.png"], {2: "cat", 3: "cat"}),
        (["test/cat/a/1.png", "test/cat/b/1.png"], {2: "cat", 3: "cat"}),
    ],
)
def test_a_test_folder_of_one_class_is_kept(files, labels, make):
    assert shades(load_dataset(make([*PETS, *files]), split="test")) == labels


@pytest.mark.parametrize("files", [["1.png", "2.png"], ["a/1.png", "b/1.png"]])
@pytest.mark.parametrize("source", ["", "Cat"])
def test_known_classes_tell_a_class_from_a_wrapper(files, source, tmp_path):
    make_folder(tmp_path / "Cat", files)
    assert shades(load_dataset(tmp_path / source, classes=["cat", "dog"])) == {0: "Cat", 1: "Cat"}


@pytest.mark.parametrize(
    ("file", "labels", "split"),
    [("val/dog/1.png", {2: "dog"}, "val"), ("test/1.png", {0: "cat", 1: "dog"}, "train")],
)
def test_the_nearest_split_stands_in_and_says_so(file, labels, split, make, caplog):
    assert shades(load_dataset(make([*PETS, file]), split="test")) == labels
    assert f"no labelled test split, so the {split} split stands in" in caplog.text


def test_a_folder_that_is_left_out_is_named_on_every_run(make, caplog):
    source = make(["control/1.png", "placebo/1.png", "test/1.png"])
    for runs in (1, 2):
        assert load_dataset(source).classes == ("control", "placebo")
        assert caplog.text.count("Left out 'test'") == runs


@pytest.mark.parametrize(("foxes", "known"), [(5, ()), (1, ("dog", "fox"))])
def test_a_rare_class_may_lie_beside_one_with_subfolders(make, foxes, known):
    dogs = [f"dog/{breed}/{n}.png" for breed in ("pug", "husky") for n in range(30)]
    source = make([*dogs, *(f"fox/{n}.png" for n in range(foxes))])
    assert load_dataset(source, classes=known).classes == ("dog", "fox")


def test_many_rare_classes_are_no_strays(make):
    source = make(
        [*(f"me/{year}/{n}.png" for year in "ab" for n in range(30)), "x/1.png", "y/1.png", "z/1.png"]
    )
    assert load_dataset(source).classes == ("me", "x", "y", "z")


def test_mostly_unlabelled_files_stop_training(make):
    with pytest.raises(DataError, match=r"3 files have no label.*cat\.0\.jpg"):
        check_skipped(load_dataset(make(["cat.0.jpg", "cat.1.jpg", "dog.0.jpg", "misc/1.png", "old/1.png"])))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["1.png", "2.png"], "no labels"),
        (["IMG_1.png", "DSC_1.png"], "no labels"),
        (["train/1.png", "test/1.png"], "no labels"),
        ([*PETS, "other/1.png"], "Cannot tell whether 'train'"),
        (
            [f"{top}/{name}/1.png" for top in ("valid", "invalid") for name in "ab"],
            "Cannot tell whether 'valid'",
        ),
        ([*(f"set/{file}" for file in PETS), "set/test/cat/1.png", "figures/1.png"], "'set' holds splits"),
        (
            [*(f"set/{pet}/{n}.png" for pet in ("cat", "dog") for n in range(6)), "docs/1.png"],
            "'set' holds classes",
        ),
        (
            [*(f"set/{pet}.{n}.png" for pet in ("cat", "dog") for n in range(6)), "docs/1.png"],
            "'set' holds classes",
        ),
        (
            [
                *(f"train/set/{pet}/{n}.png" for pet in "ab" for n in range(6)),
                "train/docs/1.png",
                "test/a/1.png",
            ],
            "'train/set' holds classes",
        ),
        ({"train.zip": b"PK"}, "holds zip files"),
        ({"cat/1.jpg": b"", "dog/1.jpg": b""}, "is readable.*empty"),
    ],
)
def test_unusable_layouts_name_the_cause(files, message, make):
    with pytest.raises(DataError, match=message):
        load_dataset(make(files))


def test_one_class_cannot_be_trained_on(make):
    with pytest.raises(DataError, match="only one class, 'cat'"):
        check_classes(load_dataset(make(["cat/1.png"])))


def test_bad_files_are_named_and_the_rest_keep_their_labels(make):
    cut = encoded(Image.effect_noise((99, 99), 50), "JPEG")[:1500]
    files = {"cat/0.jpg": b"", "cat/1.jpg": 1, "dog/0.jpg": cut, "dog/1.jpg": 2, "dog/2.jpg": 2, "x.png": 3}
    source, calls = make(files), []
    data = load_dataset(source, progress=lambda *call: calls.append(call))
    assert (shades(data), len(data), calls[-1]) == ({1: "cat", 2: "dog"}, 3, (5, 5))
    reasons = {file.path: file.reason for file in data.skipped}
    assert "truncated" in reasons.pop(str(source / "dog/0.jpg"))
    assert reasons == {
        str(source / "cat/0.jpg"): "the file is empty",
        str(source / "x.png"): "it has no label",
    }
    check_skipped(data)


@pytest.mark.parametrize(("good", "bad"), [(3, 2), (0, 1)])
def test_losing_much_of_a_class_stops_training(good, bad, make):
    files = {f"dog/{number}.jpg": 1 if number < good else b"?" for number in range(good + bad)}
    with pytest.raises(DataError, match=f"{bad} of the {good + bad} files of class 'dog'.*not an image"):
        check_skipped(load_dataset(make({"cat/1.png": 0, **files})))


def test_links_are_followed_but_not_in_circles(tmp_path):
    make_folder(tmp_path, ["pets/cat/1.png", "elsewhere/1.png", "2.png"])
    pets = tmp_path / "pets"
    links = {
        "dog": "../elsewhere",
        "cat/2.png": "../../2.png",
        "cat/up": "..",
        "cat/far up": "../..",
        "all": ".",
    }
    for link, target in (links | {"cat/gone.png": "nowhere", "cat/self.png": "self.png"}).items():
        (pets / link).symlink_to(target)
    data = load_dataset(pets)
    assert (shades(data), len(data)) == ({0: "cat", 1: "dog", 2: "cat"}, 3)
    assert [file.path for file in data.skipped] == [str(pets / "cat/gone.png"), str(pets / "cat/self.png")]


@pytest.mark.parametrize("encoding", ["cp850", "utf-8"])
def test_zips_from_windows_and_macos(encoding, tmp_path):
    name = "Möwe".encode(encoding)
    path = make_zip(tmp_path, {"pets\\": b"", f"pets\\{'#' * len(name)}\\1.png": 0, "./pets/dog/1.png": 1})
    path.write_bytes(path.read_bytes().replace(b"#" * len(name), name))
    assert shades(load_dataset(path)) == {0: "Möwe", 1: "dog"}


def test_zip_paths_lead_nowhere(tmp_path):
    make_folder(tmp_path, {"cat/1.png": 9})
    path = make_zip(tmp_path, ["/cat/1.png", "dog/1.png", "../escaped/1.png"])
    assert shades(load_dataset(path)) == {0: "cat", 1: "dog"}


def test_unusable_sources(tmp_path):
    with pytest.raises(DataError, match="missing does not exist"):
        load_dataset(tmp_path / "missing")
    with pytest.raises(DataError, match="not a folder of images"):
        load_dataset(make_folder(tmp_path, ["1.png"]) / "1.png")
    with pytest.raises(DataError, match="Unpack it"):
        load_dataset(path := make_zip(tmp_path, PETS, zipfile.ZIP_BZIP2))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DataError, match="incomplete zip"):
        load_dataset(path)


def many_files(root):
    return make_zip(
        root, {f"{number % 3}/{number:03}.png": grey(number) * (number != 50) for number in range(99)}
    )


def test_processes_decode_what_threads_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PURRCEPTRON_CACHE_GB", "0")
    expected = load_dataset(source := many_files(tmp_path))
    monkeypatch.setattr(decoding, "MANY_FILES", 50)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    data = load_dataset(source)
    np.testing.assert_array_equal(data.x, expected.x)
    assert (shades(data), data.skipped) == (shades(expected), expected.skipped)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_loading_in_a_pool_of_workers(method, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, sys\n"
        "from purrceptron.data import decoding, load_dataset\n"
        "decoding.MANY_FILES = 50\n"
        "if __name__ == '__main__':\n"
        f"    with multiprocessing.get_context({method!r}).Pool(1) as pool:\n"
        "        print([len(data) for data in pool.map(load_dataset, sys.argv[1:] * 2)])\n"
    )
    command = [sys.executable, tmp_path / "script.py", many_files(tmp_path)]
    assert subprocess.check_output(command, text=True, timeout=60).strip() == "[98, 98]"


def test_workers_end_with_a_killed_run(tmp_path):
    script = (
        "import os, sys, joblib\n"
        "from purrceptron.data import decoding, load_dataset\n"
        "decoding.MANY_FILES, joblib.cpu_count = 50, lambda: 2\n"
        "load_dataset(sys.argv[1], progress=lambda done, total: done == total and os._exit(9))\n"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, many_files(tmp_path)], stderr=subprocess.PIPE
    ) as run:
        assert run.wait(60) == 9
        run.communicate(timeout=10)  # the pipe stays open while any worker lives


def test_pet_images(real_data):
    data = load_dataset(real_data / "PetImages")
    assert (data.x.shape, data.classes) == ((104, 64, 64, 3), ("Cat", "Dog"))
    assert [file.path for file in data.skipped] == [str(real_data / "PetImages/Cat/666.jpg")]
