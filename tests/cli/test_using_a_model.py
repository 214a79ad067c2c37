import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import purrceptron as pc
from purrceptron.cli.system import backend_for
from purrceptron.data import unlabelled
from tests.cli.shades import QUICK, write_shades


def test_evaluate_gives_the_interval_and_the_largest_class(run, photos, model):
    for path in sorted(photos.glob("light/*"))[:10]:
        path.rename(photos / "dark" / path.name)
    scores = run("evaluate", model, photos, "--json").json
    assert (scores["samples"], scores["accuracy"], scores["confusion"]) == (40, 0.75, [[20, 10], [0, 10]])
    assert scores["soft_accuracy"] == pytest.approx(0.75, abs=0.02)
    lines = run("evaluate", model, photos).out.splitlines()
    assert "75.0% of 40 samples (95% interval 59.8% to 85.8%; the largest class is 75.0%)" in lines[0]
    assert lines[-2].split() == ["dark", "30", "66.7%", "20", "10"]


def test_the_three_forms_agree_with_the_python_api(run, photos, model):
    paths = [photos / "light/20.png", photos / "dark"]
    files = [str(path) for path in [paths[0], *sorted(paths[1].iterdir())]]
    expected, labels = pc.load_model(model).predict_proba(files), ["light"] + ["dark"] * 20

    assert run("predict", model, *paths, "--json").json == [
        {"path": file, "label": label, "probabilities": {"dark": row[0], "light": row[1]}}
        for file, label, row in zip(files, labels, expected.tolist(), strict=True)
    ]
    heading, *rows = csv.reader(io.StringIO(run("predict", model, *paths, "--csv").out))
    assert heading == ["path", "label", "p(dark)", "p(light)"]
    assert [tuple(row[:2]) for row in rows] == list(zip(files, labels, strict=True))
    np.testing.assert_allclose(np.array([row[2:] for row in rows], float), expected, rtol=1e-5)
    assert run("predict", model, paths[0]).out == f"{files[0]}: light ({expected[0, 1]:.1%})\n"


def test_a_folder_goes_through_in_batches(run, photos, model, monkeypatch):
    for number in range(12):
        (photos / f"broken-{number}.png").touch()  # a whole batch of them
    monkeypatch.setattr(unlabelled, "BATCH_BYTES", 8 * 8 * 8 * 3)
    sizes, predict = [], pc.Model.predict_proba
    monkeypatch.setattr(
        pc.Model, "predict_proba", lambda self, x, **how: sizes.append(len(x)) or predict(self, x, **how)
    )
    result = run("predict", model, photos, "--json")
    assert [row["label"] for row in result.json] == ["dark"] * 20 + ["light"] * 20
    assert max(sizes) == 8
    assert "Skipped 12 files" in result.err
    assert "and 2 more" in result.err


def test_only_a_small_job_on_auto_goes_to_numpy(model, monkeypatch):
    monkeypatch.delenv("PURRCEPTRON_BACKEND")
    loaded = pc.load_model(model)
    assert backend_for(loaded, 1, None) == "numpy"
    assert backend_for(loaded, 10**9, None) == "auto"
    assert backend_for(loaded, 1, "numba") == "numba"


def test_mistakes(run, photos, model):
    Path("notes.txt").write_text("no image, and no model either, however long")
    assert run("predict", model, "missing.jpg").is_error("missing.jpg does not exist")
    assert run("predict", model, "notes.txt").is_error("no readable image")
    assert run("predict", model, photos, "--json", "--csv").is_error("not both")
    assert run("predict", model, photos, "--backend", "abacus").is_error("Unknown backend")
    assert run("evaluate", model, "missing", "--backend", "abacus").is_error("Unknown backend")
    assert run("predict", "notes.txt", photos).is_error("not a Purrceptron file")
    assert run("evaluate", model, write_shades(Path("other"), ["dark", "mauve"])).is_error("'mauve'")


def test_names_stay_text(run):
    classes, file = ["=1+1", "[red]\x1b[2J\nb"], "@\x1b]0;title\x07\n.png"
    folder = write_shades(Path("odd"), classes)
    shutil.copy(folder / classes[0] / "00.png", file)
    (folder / classes[1] / file).touch()
    results = [
        run("train", folder, *QUICK),
        table := run("evaluate", "model.h5", folder),
        run("predict", "model.h5", file, folder),
        run("predict", "model.h5", f"missing{file}"),
        as_csv := run("predict", "model.h5", file, "--csv"),
        as_json := run("predict", "model.h5", file, "--json"),
    ]
    assert all((result.out + result.err).replace("\n", "").isprintable() for result in results)
    assert table.out.splitlines()[-1].startswith(r"[red]\x1b[2J\nb ")
    assert as_csv.out.splitlines()[1].startswith(r"'@\x1b]0;title\x07\n.png,'=1+1,")
    assert [(row["path"], list(row["probabilities"])) for row in as_json.json] == [(file, classes)]


def test_one_class_folder_is_scored(run, photos, model):
    assert run("evaluate", model, photos / "light", "--json").json["confusion"] == [[0, 0], [0, 20]]


def test_csv_with_no_standard_output(run, photos, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", None)
        assert run("predict", model, photos, "--csv") == (0, "", "")
