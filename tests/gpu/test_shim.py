"""The shim must catch what a card would get wrong. Each test plants one fault."""

import numpy as np
import pytest

from purrceptron.conformance import Forward, Gradient, MismatchError, check
from purrceptron.conformance.elementwise import Dropout
from purrceptron_cupy.card import find_card
from purrceptron_cupy.kernel import Matrix, Table
from purrceptron_cupy.queue import Queue
from tests.gpu.shim import ShimError
from tests.gpu.ways import open_way

FLOATS, PIXELS = Forward(70, 75, 40), Gradient(200, 48, 5, "pixels")


@pytest.mark.parametrize(
    ("case", "right", "wrong", "complaint"),
    [
        (FLOATS, "member() + i % 2", "member() + 1 - i % 2", "errs by"),
        (FLOATS, "{%8, %9}", "{%9, %8}", "errs by"),
        (Dropout(3, 5, 0.5), "index < (count)", "index <= (count)", "out of bounds"),
        (FLOATS, " && matrix.rows_aligned_to(alignof(Quad<Stored>))", "", "misaligned"),
        (
            FLOATS,
            "right.width);\n    __syncthreads();",
            "right.width);",
            "barrier is missing|nothing has written",
        ),
        (
            FLOATS,
            "    __syncthreads();\n  }\n\n  if (sums_a_row)",
            "  }\n\n  if (sums_a_row)",
            "barrier is missing",
        ),
        (
            FLOATS,
            "    __syncthreads();\n  }\n\n",
            "    if (threadIdx.x) __syncthreads();\n  }\n\n",
            "barrier",
        ),
        (
            PIXELS,
            "await_copy_groups<STAGES - 2>",
            "await_copy_groups<STAGES - 1>",
            "before its copy has arrived",
        ),
    ],
    ids=["index", "operands", "overrun", "alignment", "barrier-in", "barrier-out", "divergence", "copy"],
)
def test_a_fault_in_a_kernel(new_shim, case, right, wrong, complaint):
    new_shim(edit=lambda source: source.replace(right, wrong))
    with pytest.raises((ShimError, MismatchError), match=complaint):
        check(case, open_way("float32-tensor"))


def test_an_instruction_that_the_card_lacks(new_shim, monkeypatch):
    new_shim(capability=(7, 5))
    monkeypatch.setattr("purrceptron_cupy.card.Card.has_tensor_cores", True)
    with pytest.raises(ShimError, match="this card lacks"):
        check(FLOATS, open_way("float32-tensor"))


@pytest.fixture
def queue(shim):
    return Queue(find_card(), np.dtype(np.float32))


def test_wrong_arguments(queue):
    floats, doubles = queue.zeros((2, 2), np.float32), queue.zeros((2, 2), np.float64)
    matrix = Matrix(floats, 2, 2)
    queue.launch_over(4, "batch.cu", "transpose", matrix, floats, 2)
    for arguments in [
        (matrix, floats),
        (matrix, doubles, 2),
        (matrix, floats, 2.0),
        (Table(*matrix, None), floats, 2),
    ]:
        with pytest.raises(ShimError, match="argument"):
            queue.launch_over(4, "batch.cu", "transpose", *arguments)


@pytest.mark.parametrize(("grid", "threads"), [((0,), 1), ((1, 65_536), 1), ((1,), 1_025)])
def test_a_launch_beyond_the_limits(queue, grid, threads):
    with pytest.raises(ShimError, match="limits"):
        queue.launch("training.cu", "advance", grid, threads, queue.zeros((1,), np.int64))


def test_the_rules_of_capture(queue):
    step = queue.zeros((1,), np.int64)
    for forbidden in (
        lambda: queue.zeros((1,), np.uint8),
        lambda: queue.read(step),
        lambda: queue.write(step, 1),
    ):
        with pytest.raises(ShimError, match="during a capture"):
            queue.capture(lambda forbidden=forbidden: queue.submit(forbidden))


def test_a_graph_that_outlives_its_buffers(queue):
    buffers = [queue.zeros((1,), np.int64)]
    queue.read(buffers[0])
    queue.prepare("training.cu", "advance", (1,), 1)  # compiles it
    replay = queue.capture(
        lambda: queue.submit(lambda: queue.prepare("training.cu", "advance", (1,), 1, buffers.pop())())
    )
    with pytest.raises(ShimError, match="freed"):
        replay(1)
