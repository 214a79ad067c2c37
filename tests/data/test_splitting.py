import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from purrceptron.data import Dataset, count_shared, draw_pets, split, split_rows
from purrceptron.errors import DataError, SettingsError

DATA = Dataset(np.arange(100.0)[:, None], [0] * 79 + [1] * 20 + [2], ["c", "b", "a"])


def test_splits_are_stratified_and_keep_lone_samples_for_training():
    train, test = split(DATA, 0.2, seed=1)
    assert (np.bincount(train.y).tolist(), np.bincount(test.y).tolist()) == ([63, 16, 1], [16, 4])
    assert train.classes == test.classes == DATA.classes
    assert test.y.tolist() == DATA.y[test.x[:, 0].astype(int)].tolist()


def test_the_seed_decides():
    first, again, other = (split_rows(DATA, 0.2, seed)[1].tolist() for seed in (1, 1, 2))
    assert first == again != other


@given(st.lists(st.tuples(st.integers(2, 12), st.integers(0, 2))), st.floats(0.01, 0.99), st.integers(0, 99))
def test_identical_samples_stay_on_one_side_whatever_their_labels(samples, fraction, seed):
    values, labels = np.array([(0, 0), (1, 0), *samples]).T
    train, test = split_rows(Dataset(values[:, None], labels), fraction, seed)
    assert sorted([*train, *test]) == list(range(len(values)))
    assert min(len(train), len(test)) > 0
    assert not set(values[train]) & set(values[test])


def test_a_class_too_small_to_split_is_named(caplog):
    train, test = split(Dataset([[1], [2], [3]], ["a", "a", "rare"]), 0.5, 1)
    assert (train.y.tolist(), test.y.tolist()) == ([0, 1], [0])
    assert "'rare': all stay in training" in caplog.text


def test_impossible_splits():
    with pytest.raises(SettingsError, match="not 20"):
        split(DATA, 20, 1)
    with pytest.raises(DataError, match="too few distinct"):
        split(Dataset([[1], [1], [2]], [0, 0, 1]), 0.5, 1)


def test_shared_samples_are_counted():
    assert count_shared(DATA, Dataset([[5.0], [5.0], [7.0], [0.5]], [0, 1, 0, 0])) == 3


def test_drawn_pets_are_seeded_and_varied():
    pets = draw_pets(200, seed=1, size=32)
    assert (pets.x.shape, pets.classes, pets.y.sum()) == ((200, 32, 32, 3), ("cat", "dog"), 100)
    assert count_shared(pets, draw_pets(200, seed=1, size=32)) == 200
    assert count_shared(pets, draw_pets(200, seed=2, size=32)) == 0


def test_colour_does_not_tell_the_drawn_pets_apart():
    pets = draw_pets(1000, seed=1, size=32)
    colours = np.c_[pets.x.mean(axis=(1, 2)), np.ones(1000)]
    guesses = colours @ np.linalg.lstsq(colours, pets.y)[0] > 0.5
    assert (guesses == pets.y).mean() < 0.6
