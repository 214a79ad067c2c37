import multiprocessing
import random
import signal
import time
from pathlib import Path

import pytest

import purrceptron as pc
from purrceptron.cli import main
from purrceptron.storage import read_file
from purrceptron.training import session
from tests.cli.shades import QUICK

NOISY = [*QUICK, "--optimizer", "adam", "--batch-size", "8", "--set", "dropout=0.2", "--set", "shift=1"]


def checkpoints():
    return sorted(Path().glob("*.checkpoint-*.h5"))


@pytest.fixture
def interrupt(run, photos):
    """Run train, and press Ctrl-C in its third epoch."""
    train = pc.train

    def press(now):
        if now.epoch > 2:
            signal.raise_signal(signal.SIGINT)

    def interrupt(*flags):
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pc, "train", lambda *given, **named: train(*given, **named, callback=press))
            result = run("train", photos, *NOISY, *flags)
        signal.signal(signal.SIGINT, usual)
        return result

    return interrupt


def test_ctrl_c_leaves_a_model_and_a_checkpoint_that_ends_with_the_same_bits(run, photos, interrupt):
    run("train", photos, *NOISY, "--out", "pets.h5")
    unbroken = Path("pets.h5").read_bytes()

    result = interrupt("--out", "pets.h5")
    assert (result.status, result.out) == (130, "")
    assert "pets.interrupted.h5" in result.err
    assert Path("pets.h5").read_bytes() == unbroken
    assert run("evaluate", "pets.interrupted.h5", photos, "--json").json["samples"] == 40
    assert len(pc.load_model("pets.interrupted.h5").history.loss) in (2, 3)

    Path("pets.h5").unlink()
    assert (
        run("train", photos, *NOISY, "--out", "pets.h5", "--resume").err
        == "Classes: dark (20), light (20).\n"
    )
    assert Path("pets.h5").read_bytes() == unbroken
    assert checkpoints() == []


def test_each_run_keeps_and_finds_its_own_checkpoint(run, photos, interrupt):
    interrupt("--seed", 1)
    (first,) = checkpoints()
    content = first.read_bytes()
    interrupt("--seed", 2)
    assert "is kept" in run("train", photos, *NOISY, "--seed", 1).err
    assert (first.read_bytes(), len(checkpoints())) == (content, 2)
    assert Path("model.interrupted-2.h5").exists()

    assert run("train", photos, *NOISY, "--seed", 1, "--resume").status == 0
    assert len(checkpoints()) == 1
    assert not first.exists()


def test_another_runs_checkpoint_is_refused(run, photos, interrupt):
    interrupt()
    assert run("train", photos, *NOISY, "--epochs", 31, "--resume").is_error("epochs was 30 and is now 31")
    (photos / "dark/00.png").unlink()
    assert run("train", photos, *NOISY, "--resume").is_error("the samples' shape was")
    assert len(checkpoints()) == 1


def test_the_checkpoint_outlasts_a_failure_to_save_the_model(run, photos, interrupt, monkeypatch):
    interrupt()
    monkeypatch.setattr(pc.Model, "save", lambda *_, **__: Path("nowhere/model.h5").touch())
    assert run("train", photos, *NOISY, "--resume").is_error("nowhere/model.h5")
    assert len(checkpoints()) == 1


def test_with_no_checkpoint_resume_says_so_and_starts(run, photos):
    result = run("train", photos, *NOISY, "--resume", "--json")
    assert len(result.json["loss"]) == 30
    assert "no checkpoint" in result.err


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_200_kills_lose_nothing(run, photos, monkeypatch):
    # Saving after every span puts many of the kills inside a write.
    monkeypatch.setattr(session, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(session, "CHECKPOINT_SHARE", 1)
    run("prepare", photos, "data.h5", "--size", 8)
    command, out = (
        ["train", "data.h5", *NOISY, "--epochs", "12", "--out", "pets.h5", "--resume"],
        Path("pets.h5"),
    )
    run(*command, "--seed", 2)
    old = out.read_bytes()

    def run_for(seconds):
        process = multiprocessing.get_context("fork").Process(target=main, args=(command,))
        process.start()
        process.join(seconds)
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode == 0

    started = time.monotonic()
    assert run_for(None)
    duration, unbroken = time.monotonic() - started, out.read_bytes()
    moments, kills, resumed = random.Random(0), 0, 0
    while kills < 200:
        out.write_bytes(old)
        had_checkpoint = False
        while not run_for(moments.uniform(0, duration)):
            kills += 1
            assert out.read_bytes() in (old, unbroken)
            for path in checkpoints():
                read_file(path, "checkpoint", 1)  # raises unless it is whole
            if had_checkpoint and not checkpoints():
                assert out.read_bytes() == unbroken, "the checkpoint went before the model was saved"
            had_checkpoint = bool(checkpoints())
        assert (out.read_bytes(), checkpoints()) == (unbroken, [])
        resumed += had_checkpoint
    assert resumed > 10
