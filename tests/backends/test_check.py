"""The conformance check finds planted faults. Otherwise its passing would mean nothing."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from purrceptron.conformance import TOLERANCE, Forward, MismatchError, check
from purrceptron_numpy import NumpyBackend

CASE = Forward(2_000, 8, 8)


def spoilt(spoil):
    class Spoilt(NumpyBackend):
        def layer_forward(self, layer, inputs, activation, out):
            super().layer_forward(layer, inputs, activation, out)
            spoil(inputs, out)

    return Spoilt()


def with_next_cell(buffer):
    return as_strided(buffer, (buffer.size + 1,), (buffer.itemsize,))


def one_row_slightly_wrong(inputs, out):
    out[1_234] *= 1 + 10 * TOLERANCE["float32"]  # too little for the norm to show


def all_slightly_wrong(inputs, out):
    out *= 1 + 2 * TOLERANCE["float32"]


def last_cell_unwritten(inputs, out):
    out[-1, -1] = np.nan


def writes_past_the_end(inputs, out):
    with_next_cell(out)[-1] = 0


def reads_past_the_end(inputs, out):
    out[-1] += 0 * with_next_cell(inputs)[-1]


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (one_row_slightly_wrong, "of 16000 elements out of bounds"),
        (all_slightly_wrong, "errs by 2.0e-05"),
        (last_cell_unwritten, "not finite in the same places"),
        (writes_past_the_end, "wrote outside a buffer"),
        (reads_past_the_end, "not finite in the same places"),
    ],
)
def test_a_fault_is_found(fault, complaint, replayed):
    with pytest.raises(MismatchError, match=complaint):
        check(CASE, spoilt(fault), replayed=replayed)


def test_a_replay_that_does_nothing_is_found():
    class Forgetful(NumpyBackend):
        def capture(self, calls):
            return lambda times: None

    check(CASE, Forgetful())
    with pytest.raises(MismatchError):
        check(CASE, Forgetful(), replayed=True)
