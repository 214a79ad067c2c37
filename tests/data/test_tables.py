import pytest

from purrceptron.data import load_dataset
from purrceptron.errors import DataError
from tests.data.files import make_folder, make_zip, shades

IMAGES = {"images/001.jpg": 1, "images/002.jpg": 2, "images/003.png": 3}
TABLES = {
    "plain": "file,label\n001.jpg,cat\n002.jpg,dog\n003.png,cat\n",
    "no extensions": "id,breed\n001,cat\n002,dog\n003,cat\n",
    "zeros lost": "id,label\n1,cat\n2,dog\n3,cat\n",
    "decimals": "id,label\n1.0,cat\n2.0,dog\n3.0,cat\n",
    "no heading": "001.jpg,cat\n002.jpg,dog\n003.png,cat",
    "own headings": "Bild,Tier\n001.jpg,cat\n002.jpg,dog\n003.png,cat",
    "paths": "path,label\nimages/001.jpg,cat\n./images/002.JPG,dog\nC:\\me\\images\\003.png,cat\n",
    "label first": "label\tfile\ncat\t001.jpg\ndog\t002.jpg\ncat\t003.png\n",
    "spreadsheet": 'Pets;;\r\nFile;Label;\r\n"001.jpg"; cat ;\r\n;;\r\n002.jpg;dog;\r\n003.png;cat;\r\n',
    "more columns": ",id,age,Class\n1,3,7,cat\n2,1,4,cat\n3,2,4,dog\n",
    "pandas' index": ",image,diagnosis\n0,001.jpg,cat\n1,002.jpg,dog\n2,003.png,cat\n",
    "one-hot": "image_id,cat,dog\n001,1,0\n002,0,1\n003,1,0\n",
    "repeated row": "id,label\n1,cat\n2,dog\n3,cat\n1,cat\n",
}


def load(root, table, name="table.csv"):
    return load_dataset(make_folder(root, {**IMAGES, name: table.encode()}))


@pytest.mark.parametrize("name", TABLES)
def test_forms(name, tmp_path):
    data = load(tmp_path, TABLES[name])
    assert (shades(data), data.skipped) == ({1: "cat", 2: "dog", 3: "cat"}, ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, tmp_path):
    table = "file,label\nKätzchen.jpg,Kätzchen\nMöwe.jpg,Möwe\n".encode(encoding)
    source = make_zip(tmp_path, {"Ka\u0308tzchen.jpg": 1, "Möwe.jpg": 2, "labels.csv": table})
    assert shades(load_dataset(source)) == {1: "Kätzchen", 2: "Möwe"}


def test_kaggle(tmp_path):
    tables = {
        "trainLabels.csv": b"id,label\n1,0\n2,1.0\n",
        "test.csv": b"id\n1\n2\n",
        "sample_submission.csv": b"id,label\n1,0\n2,0\n",
    }
    make_folder(tmp_path, {"train/1.png": 1, "train/2.png": 2, "test/1.png": 3, "test/2.png": 4, **tables})
    data = load_dataset(tmp_path)
    assert (shades(data), data.skipped, data.splits) == ({1: "0", 2: "1"}, (), ())


def test_a_table_for_each_split(tmp_path):
    make_folder(tmp_path, {"test.csv": b"id,label\n3,dog\n"})
    train = load(tmp_path, "id,label\n1,cat\n2,dog\n", "train.csv")
    assert (shades(train), train.splits, train.skipped) == ({1: "cat", 2: "dog"}, ("train", "test"), ())
    assert shades(load_dataset(tmp_path, split="test")) == {3: "dog"}


def test_gaps_on_either_side_are_reported(tmp_path):
    data = load(tmp_path, "file,label\n000.jpg,dog\n001.jpg,cat\n002.jpg,\n")
    assert shades(data) == {1: "cat"}
    assert {(file.path, file.reason, file.label) for file in data.skipped} == {
        (str(tmp_path / "000.jpg"), "there is no such image", "dog"),
        (str(tmp_path / "images/002.jpg"), "it has no label", None),
        (str(tmp_path / "images/003.png"), "it has no label", None),
    }


@pytest.mark.parametrize("gap", ["NA", "#N/A", "nan"])
def test_a_missing_label_is_no_class(gap, tmp_path):
    data = load(tmp_path, f"id,label\n1,cat\n2,dog\n3,{gap}\n")
    assert (shades(data), [file.reason for file in data.skipped]) == (
        {1: "cat", 2: "dog"},
        ["it has no label"],
    )


@pytest.mark.parametrize(
    ("heading", "labels"), [("label", {1: "640", 2: "641"}), ("width", {1: "a", 2: "b"})]
)
@pytest.mark.parametrize("name", ["data.csv", "train.csv"])
def test_only_a_labels_heading_overrules_folders(heading, labels, name, tmp_path):
    table = f"file,{heading}\n1.png,640\n2.png,641\n".encode()
    data = load_dataset(make_folder(tmp_path, {"a/1.png": 1, "b/2.png": 2, name: table}))
    assert shades(data) == labels
    assert repr(name) in data.notes[0]


def test_a_table_that_contradicts_the_folders(tmp_path):
    make_folder(tmp_path, {"a/1.png": 1, "b/2.png": 2, "guesses.csv": b"path,label\n1.png,b\n2.png,b\n"})
    with pytest.raises(DataError, match=r"disagree on the class of 'a/1\.png'"):
        load_dataset(tmp_path)
    assert shades(load_dataset(tmp_path / "guesses.csv")) == {1: "b", 2: "b"}


@pytest.mark.parametrize(
    ("files", "table"),
    [
        (["train/cat/1.png", "train/dog/2.png", "test/dog/3.png"], "id,label\n1,cat\n2,dog\n3,dog"),
        (["train/1.png", "train/2.png", "test/1.png"], "path,label\ntrain/1,cat\ntrain/2,dog\ntest/1,dog"),
        (["1.png", "2.png", "3.png"], "id,pet,split\n1,cat,train\n2,dog,train\n3,dog,test"),
        (["train/cat/1.png", "train/dog/2.png", "test/dog/3.png"], "id,label\n1,cat\n2,dog"),
    ],
)
def test_one_table_keeps_the_splits_apart(files, table, tmp_path):
    make_folder(make_folder(tmp_path, files), {"labels.csv": table.encode()})
    assert shades(load_dataset(tmp_path)) == {0: "cat", 1: "dog"}
    assert shades(load_dataset(tmp_path, split="test")) == {2: "dog"}


@pytest.mark.parametrize("name", ["trainLabels.csv", "labels.csv"])
def test_a_missing_image_is_not_taken_from_another_split(name, tmp_path):
    make_folder(tmp_path, ["train/1.png", "train/2.png", "test/1.png", "test/3.png"])
    data = load_dataset(make_folder(tmp_path, {name: b"id,label\n1,cat\n2,dog\n3,dog\n"}))
    assert (shades(data), data.splits) == ({0: "cat", 1: "dog"}, ())
    assert [file.reason for file in data.skipped] == ["there is no such image"]


def test_a_folder_that_a_table_labels_is_not_said_to_be_left_out(tmp_path):
    make_folder(tmp_path, ["Train/0/a.png", "Train/1/b.png", "Test/c.png"])
    test = load_dataset(
        make_folder(tmp_path, {"Test.csv": b"Width,ClassId,Path\n30,1,Test/c.png"}), split="test"
    )
    assert (shades(test), test.splits, test.notes) == ({2: "1"}, ("train", "test"), ())


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("test.csv", "id,age\n3,40\n"),
        ("test.csv", "id,age,sex\n3,40,f\n"),
        ("out.csv", "path,label,p(cat),p(dog)\nimages/001.jpg,dog,0.4,0.6\n"),
        ("classes.csv", "id,name\n1,tabby\n2,poodle\n"),
        ("classes.csv", "id,class\n1,tabby\n2,poodle\n"),
    ],
)
def test_other_tables_beside_the_labels(name, table, tmp_path):
    data = load(
        make_folder(tmp_path, {name: table.encode()}), "id,age,target\n1,9,cat\n2,8,dog\n", "labels.csv"
    )
    assert (shades(data), data.splits) == ({1: "cat", 2: "dog"}, ())
    assert len(data.skipped) == (name != "test.csv")


@pytest.mark.parametrize(
    ("table", "more", "message"),
    [
        ("id,age,colour\n1,old,red\n2,young,red\n", {}, "'age', 'colour'.*heading 'label'"),
        ("id,label\n1,0.1\n2,0.47\n", {}, "whole numbers or names, and one is 0.1"),
        ("id,label,split\n1,cat,train\n2,dog,later\n", {}, "'split' has 'later'"),
        ("id,label\nx,cat\ny,dog\n", {}, "'table.csv' needs a column that names images"),
        ("id,label\n1,cat\n1,dog\n", {}, "both 'cat' and 'dog'"),
        ("id,label\n1,cat\n2,dog\n", {"images/1.gif": 9}, "'1' could be any of"),
        (TABLES["plain"], {"other.csv": TABLES["plain"].encode()}, "Both 'other.csv' and 'table.csv'"),
    ],
)
def test_ambiguous_tables_name_the_cause(table, more, message, tmp_path):
    with pytest.raises(DataError, match=message):
        load(make_folder(tmp_path, more), table)


def test_logs_and_lists_of_classes_do_not_overrule_folders(tmp_path):
    tables = {"labels.csv": b"0,cat\n1,dog\n", "training_log.csv": b"0,0.7\n1,0.6\n2,0.5\n3,0.4\n"}
    make_folder(tmp_path, {"cat/0.png": 0, "cat/1.png": 1, "dog/2.png": 2, "dog/3.png": 3, **tables})
    assert shades(load_dataset(tmp_path)) == {0: "cat", 1: "cat", 2: "dog", 3: "dog"}


def test_a_table_of_other_files(tmp_path):
    make_folder(tmp_path, {**IMAGES, "table.csv": b"id,label\nx,cat\ny,dog\n"})
    with pytest.raises(DataError, match="needs a column that names images"):
        load_dataset(tmp_path / "table.csv")
