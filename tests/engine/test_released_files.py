"""Files of format version 1 must open for ever. Never make these again: a new version gets a new folder.

`expected.npz` holds the samples, and the probabilities that the model and the finished run gave at the time.
"""

import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import purrceptron as pc
from tests.engine.samples import train
from tests.engine.tolerances import PROBABILITY, ROUNDING

FOLDER = Path(__file__).with_name("version_1")
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
DATA = pc.Dataset(EXPECTED["x"], EXPECTED["y"], ["dog", "cat", "émeu"])
RUN = {"optimizer": "adamw", "weight_decay": 0.1, "schedule": "one-cycle", "dropout": 0.1, "whiten": 5}


def test_the_model_predicts_as_it_did(cpu):
    """It reduces, crops, mirrors and whitens, and has a validation score for each epoch."""
    model = pc.load_model(FOLDER / "model.h5", backend=cpu)
    assert (model.classes, model.recipe.network.hidden, len(model.history.scores)) == (
        DATA.classes,
        (9, 4),
        10,
    )
    assert_allclose(model.predict_proba(DATA.x), EXPECTED["model"], atol=PROBABILITY)


def test_the_checkpoint_ends_as_it_did(cpu, tmp_path):
    seen, checkpoint = [], shutil.copy(FOLDER / "checkpoint.h5", tmp_path)
    model = train(DATA, cpu, {"checkpoint": checkpoint, "resume": True, "callback": seen.append}, **RUN)
    assert [now.epoch for now in seen] == list(range(5, 11))
    assert_allclose(model.predict_proba(DATA.x), EXPECTED["finished"], rtol=ROUNDING)
