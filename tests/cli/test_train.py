import signal
from pathlib import Path

import numpy as np
import pytest

import purrceptron as pc
from tests.cli.shades import QUICK, shades, write_shades


def test_json_describes_the_saved_model(run, photos):
    (photos / "dark/empty.jpg").touch()
    result = run("train", photos, *QUICK, "--test-fraction", 0.25, "--json")
    model = pc.load_model("model.h5")
    test = pc.split(pc.load_dataset(photos, size=8), 0.25, seed=1)[1]
    expected = {
        "backend": "numpy",
        "classes": ["dark", "light"],
        "samples": 30,
        "test_samples": 10,
        "skipped": 1,
        "loss": model.history.loss,
        "train_accuracy": 1,
        "test_accuracy": 1,
        "test_soft_accuracy": model.evaluate(test).soft_accuracy,
    }
    assert {name: result.json[name] for name in expected} == expected
    assert "dark/empty.jpg: the file is empty" in result.err
    assert "guessing" not in result.err
    assert set(Path().iterdir()) == {Path("model.h5"), photos}


def test_the_reference_recipe_gives_its_first_loss(run, real_data):
    data, test = (real_data / f"{part}_catvnoncat.h5" for part in ("train", "test"))
    result = run("train", data, "--test", test, "--recipe", "cat-vs-noncat", "--epochs", 2, "--json").json
    assert result["loss"][0] == pytest.approx(0.6931462055, abs=1e-10)
    assert (result["classes"], result["samples"], result["test_samples"]) == (["non-cat", "cat"], 209, 50)


def test_flags_override_a_recipe_file(run, photos):
    Path("mine.toml").write_text('hidden = [9]\nepochs = 2\nbatch_size = 4\noptimizer = "adam"\nshift = 1')
    flags = "--hidden 5,3 --batch-size full --precision float64 --seed 7 --size 8"
    assignments = "--set dropout=0.25 --set mirror=True --set init=lecun --set weight-decay=1e-3"
    assert run("train", photos, "--recipe", "mine.toml", *flags.split(), *assignments.split()).status == 0
    assert pc.load_model("model.h5").recipe == pc.Recipe(
        pc.Network((5, 3), init="lecun"),
        pc.Training(
            "adam", 0.01, 2, None, 7, "float64", weight_decay=1e-3, dropout=0.25, mirror=True, shift=1
        ),
    )


def test_hidden_none_is_logistic_regression(run, photos):
    assert run("train", photos, *QUICK, "--hidden", "none", "--json").json["settings"]["hidden"] == []


def test_only_out_replaces_a_model(run, photos, model):
    before = Path(model).read_bytes()
    assert run("train", photos, *QUICK, "--seed", 2).out.endswith("Saved model-2.h5\n")
    assert Path(model).read_bytes() == before
    run("train", photos, *QUICK, "--seed", 3, "--out", model)
    assert pc.load_model(model).recipe.training.seed == 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--backend abacus", "Unknown backend 'abacus'"),
        ("--recipe stew", "Unknown recipe 'stew'"),
        ("--epochs 0", "epochs cannot be 0"),
        ("--learning-rate nan", "learning_rate cannot be nan"),
        ("--hidden 20,x", "--hidden takes"),
        ("--batch-size some", "batch_size cannot be 'some'"),
        ("--optimizer newton", "Choose from adam, adamw, sgd"),
        ("--set colour=red", "'colour' is no setting"),
        ("--set dropout", "NAME=VALUE"),
        ("--test-fraction 1.5", "between 0 and 1"),
        ("--test-fraction 0.2 --test other", "not both"),
        ("--test other", "other does not exist"),
        ("--out nowhere/model.h5", "Cannot write nowhere/model.h5"),
        ("--out .", "is a folder"),
        ("", "missing does not exist"),
    ],
)
def test_mistakes_are_found_before_the_data_is_read(run, flags, words):
    assert run("train", "missing", *flags.split()).is_error(words)
    assert list(Path().iterdir()) == []


def test_out_spares_inputs_and_other_files(run, photos):
    run("prepare", photos, "data.h5")
    Path("thesis.txt").write_text("years of work")
    assert run("train", "data.h5", "--out", "data.h5").is_error("is an input")
    assert run("train", photos, "--out", "data.h5").is_error("is not a model file")
    assert run("train", photos, "--out", "thesis.txt").is_error("is not a model file")
    assert Path("thesis.txt").read_text() == "years of work"
    assert len(pc.load_dataset("data.h5")) == 40


def test_unusable_data_is_refused_before_training(run, photos, monkeypatch):
    monkeypatch.setattr(pc, "train", None)
    np.savez("nan.npz", x=[[0.0], [np.nan]], y=[0, 1])
    np.savez("narrow.npz", x=np.eye(2), y=[0, 1])
    np.savez("wide.npz", x=np.eye(4, 3), y=[0, 1, 0, 1])
    assert run("train", "nan.npz").is_error("NaN")
    assert run("train", "narrow.npz", "--test", "wide.npz").is_error("shape")
    assert run("train", photos, "--test", write_shades(Path("other"), ["dark", "mauve"])).is_error("'mauve'")
    assert run("train", write_shades(Path("one/inner"), ["dark"]).parent).is_error("one class")
    for path in sorted(photos.glob("dark/*"))[:6]:
        path.write_bytes(b"")
    assert run("train", photos, "--test-fraction", 0.5).is_error("6 of the 20 files")


def test_divergence_leaves_the_old_model(run, photos, model):
    before = Path(model).read_bytes()
    assert run("train", photos, *QUICK, "--learning-rate", 1e30, "--out", model).is_error("diverged")
    assert Path(model).read_bytes() == before


def test_running_out_of_memory_is_one_line(run, photos, monkeypatch):
    monkeypatch.setattr(pc, "train", lambda *_, **__: bytearray(2**62))
    assert run("train", photos, *QUICK).is_error("Out of memory")


@pytest.mark.parametrize("name", ["test", "val"])
def test_a_split_of_the_source_is_the_test_part(run, name):
    write_shades(Path("set/train"))
    write_shades(Path("set", name), ["Dark"], each=3, seed=1)
    result = run("train", "set", *QUICK, "--json")
    assert (result.json["samples"], result.json["test_confusion"]) == (40, [[3, 0], [0, 0]])
    assert f"the {name} split" in result.err
    assert run("evaluate", "model.h5", "set", "--json").json["samples"] == 3


def test_samples_on_both_sides_are_counted(run, photos):
    test = write_shades(Path("test"), seed=1)
    (test / "dark/copy.png").write_bytes((photos / "dark/00.png").read_bytes())
    assert "1 of the 41 test samples" in run("train", photos, *QUICK, "--test", test).err


def test_a_run_that_learns_nothing_names_the_cause(run):
    x = shades(["dark"], each=200).x
    np.savez("noise.npz", x=x, y=np.arange(200) % 2)

    def warning(*flags):
        result = run("train", "noise.npz", *QUICK, "--test-fraction", 0.5, *flags)
        assert result.status == 0
        return result.err.partition("not clearly better than guessing")[2]

    assert "hardly moved" in warning("--learning-rate", 1e-9)
    assert "does not carry over" in warning("--optimizer", "adam", "--learning-rate", 0.01, "--epochs", 100)
    assert "well below 5" in warning("--optimizer", "adam", "--learning-rate", 5, "--set", "center=false")


def test_the_classes_are_shown_and_a_number_may_start_with_its_point(run, photos):
    result = run("train", photos, *QUICK, "--set", "dropout=.2", "--json")
    assert result.json["settings"]["dropout"] == 0.2
    assert "Classes: dark (20), light (20)." in result.err


def test_an_unknown_class_in_the_test_split_is_named(run, model):
    write_shades(Path("set/train"))
    write_shades(Path("set/test"), ["darks"], each=2)
    assert run("train", "set", *QUICK).is_error("Unknown class 'darks'")
    assert run("evaluate", model, "set").is_error("Unknown class 'darks'")


@pytest.mark.parametrize("stage", ["cli.loading.load_parts", "training.session.Session"])
def test_an_early_interrupt_says_that_nothing_was_saved(run, photos, stage, monkeypatch):
    monkeypatch.setattr(
        f"purrceptron.{stage}", lambda *_, **__: signal.default_int_handler(signal.SIGINT, None)
    )
    result = run("train", photos, *QUICK)
    assert (result.status, list(Path().iterdir())) == (130, [photos])
    assert "Nothing was saved" in result.err


def test_divergence_gives_advice_and_no_warning_from_numpy(run):
    x = np.random.default_rng(0).integers(0, 255, (20, 8, 8, 3), np.uint8)
    np.savez("noise.npz", x=x, y=np.arange(20) % 2)
    flags = ["--hidden", 8, "--epochs", 4, "--set", "adapt=false", "--optimizer", "sgd"]
    assert run("train", "noise.npz", *flags, "--learning-rate", 1e12).is_error("diverged")
