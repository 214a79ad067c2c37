import json
import os
import re
import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

pytest.importorskip("optuna")

import purrceptron as pc
from purrceptron.errors import DivergenceError, FileError, SettingsError
from purrceptron.sweep import read_trials, run_sweep, search
from tests.cli.shades import shades

START = pc.load_recipe("dogs-vs-cats").changed(hidden=[8], epochs=4)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PURRCEPTRON_BACKEND", "numpy")
    with threadpool_limits(1):
        yield


def sweep(trials, data=None, recipe=START, fixed=("epochs", "hidden"), **options):
    return run_sweep(data or shades(), recipe, trials=trials, fixed=fixed, **options)


def test_it_searches_prunes_and_trains_the_best_on_everything():
    x = np.random.default_rng(0).normal(size=(300, 2))
    data = pc.Dataset(x, x[:, 0] * x[:, 1] > 0)
    result = sweep(12, data, fixed=["epochs"])
    assert read_trials() == result.trials
    assert {trial.outcome for trial in result.trials} == {"complete", "pruned"}
    for name in ("hidden", "learning_rate", "optimizer", "batch_size", "center"):
        assert len({str(trial.settings[name]) for trial in result.trials}) > 1
    assert {trial.settings["epochs"] for trial in result.trials} == {4}
    assert result.best.score == max(trial.score for trial in result.trials if trial.outcome == "complete")
    assert result.best.score > max(0.9, result.trials[0].score)
    recipe = START.changed(**result.best.settings)
    assert result.model.history.loss == pc.train(data, recipe.network, recipe.training).history.loss


def test_the_first_trial_is_the_recipe_even_outside_the_usual_ranges():
    recipe = START.changed(
        hidden=[600, 3, 3, 3, 3],
        optimizer="adam",
        learning_rate=0.01234,
        batch_size=7,
        weight_decay=0.07,
        epochs=2,
    )
    assert sweep(1, recipe=recipe, fixed=()).model.recipe == recipe


def test_a_full_batch_recipe_keeps_its_network_and_gets_mini_batches():
    first = sweep(1, recipe=START.changed(epochs=2_500), fixed=()).model.recipe
    assert (first.network.hidden, first.training.batch_size, first.training.epochs) == ((8,), 32, 50)


def test_the_default_recipe_takes_features_that_are_no_images():
    data = pc.Dataset(np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2)
    result = sweep(3, data, pc.load_recipe("default").changed(epochs=1, hidden=[4]))
    assert [trial.settings["mirror"] for trial in result.trials] == [False] * 3


def test_a_diverged_trial_is_survived():
    result = sweep(3, recipe=START.changed(learning_rate=1e30, batch_size=8))
    assert (result.trials[0].outcome, result.trials[0].score) == ("diverged", None)
    assert (len(result.trials), result.best.outcome) == (3, "complete")
    with pytest.raises(DivergenceError, match="Every trial"):
        sweep(1, recipe=START.changed(learning_rate=1e30, batch_size=8), study="hopeless")


def test_a_resumed_sweep_draws_what_an_unbroken_one_does():
    sweep(2)
    assert sweep(4).trials == sweep(4, storage="unbroken.db").trials


def test_a_trial_that_never_ended_does_not_count(monkeypatch):
    sweep(1)
    with monkeypatch.context() as patch:
        patch.setattr(search, "_try", lambda *_: sys.exit("killed"))
        with pytest.raises(SystemExit):
            sweep(3)
    assert [trial.number for trial in sweep(3).trials] == [0, 2, 3]


def test_another_sweeps_study_is_refused():
    sweep(1)
    with pytest.raises(SettingsError, match="the samples' checksum was"):
        sweep(2, shades(seed=1))
    with pytest.raises(SettingsError, match="The storage has purrceptron"):
        read_trials(study="other")
    assert len(sweep(2, shades(seed=1), study="other").trials) == 2


def test_other_files_are_left_alone():
    Path("notes.txt").write_text("years of work")
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("create table orders (item)")
    for name, words in {"notes.txt": "not a database", "shop.db": "another program's"}.items():
        before = Path(name).read_bytes()
        with pytest.raises(FileError, match=words):
            sweep(1, storage=name)
        assert Path(name).read_bytes() == before
    with pytest.raises(FileError, match="not the file of a sweep"):
        read_trials("missing.db")
    with pytest.raises(FileError, match="Cannot use"):
        sweep(1, storage="nonsense://")
    with pytest.raises(SettingsError, match="'colour' is no setting"):
        sweep(1, fixed=["colour"])
    assert sorted(map(str, Path().iterdir())) == ["notes.txt", "shop.db"]


@pytest.fixture
def empty_postgres():
    if not (url := os.environ.get("PURRCEPTRON_TEST_POSTGRES")):
        pytest.skip("PURRCEPTRON_TEST_POSTGRES does not name a server; .ci/postgres starts one")
    import sqlalchemy

    server = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    name = f"sweep_{secrets.token_hex(4)}"
    with server.connect() as connection:
        connection.exec_driver_sql(f"create database {name}")
        yield server.url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"drop database {name} with (force)")


def test_two_workers_share_a_study_in_postgres(empty_postgres):
    pc.save_prepared(shades(), "data.h5")
    command = [sys.executable, "-m", "purrceptron", "sweep", "data.h5", "--storage", empty_postgres, "--json"]
    command += ["--recipe", "dogs-vs-cats", "--epochs", "4", "--hidden", "8", "--trials", "24"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    workers = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment)
        for _ in range(2)
    ]
    outputs = [worker.communicate(timeout=120) for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs

    first, second = ([int(number) for number in re.findall(r"Trial (\d+):", err)] for _, err in outputs)
    trials = read_trials(empty_postgres)
    assert min(len(first), len(second)) > 0
    assert sorted(first + second) == [trial.number for trial in trials]
    assert len(trials) in (24, 25)
    assert sorted(json.loads(out)["model"] for out, _ in outputs) == ["model-2.h5", "model.h5"]
