"""Gradients and updates against finite differences, PyTorch, and the other backend."""

import numpy as np
import pytest

from purrceptron.conformance import relative_error
from tests.engine import by_hand
from tests.engine.samples import finish, first_stack, noise, start_run
from tests.engine.tolerances import CHANGE, FINITE_DIFFERENCE, GRADIENT, ROUNDING

SHAPES = {
    "ordinary": ({"count": 150, "shape": (16, 16, 3)}, (32, 20, 7)),
    "floats": ({"count": 150, "shape": (37,), "pixels": False, "classes": 5}, (70, 3)),
    "one sample": ({"count": 1}, (9, 4)),
    "one unit": ({"shape": (1,), "pixels": False}, (1,)),
    "no hidden layer": ({"classes": 3}, ()),
    "211×211": ({"count": 6, "shape": (211, 211, 3)}, (5,)),
    "70,000 samples": ({"count": 70_000, "shape": (2, 2, 3), "classes": 3}, (6,)),
}
OPTIONS = [{}, {"label_smoothing": 0.2}, {"balance_classes": True}]


def some_weights(data, **settings):
    """Return a layout and values for it that float32 holds, with biases that are not zero."""
    stack = first_stack(data, **settings)
    values = np.where(stack.values == 0, np.linspace(0.05, 0.2, len(stack.values)), stack.values)
    return stack.layout, values.astype(np.float32).astype(np.float64)


def first_step(data, backend, values, **settings):
    """Return its loss and its gradient."""
    run = start_run(data, backend, values, epochs=1, form="direct", **settings)
    step = run.trainer.step
    for start in range(0, len(data.y), step.chunk_rows):  # a whole step would not store its gradient
        step.add_gradient(start, len(data.y))
    return step.backend.read(step.losses)[0], step.backend.read(step.passes.gradient)


def worst_layer(layout, result, expected):
    pairs = zip(*(sum(layout.split(each), ()) for each in (result, expected)), strict=True)
    return max(relative_error(ours, theirs) for ours, theirs in pairs if ours is not None)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("classes", "bias", "pixels"), [(2, True, True), (4, False, True), (3, True, False)])
def test_finite_differences(cpu, classes, bias, pixels, options):
    data = noise(13, (2, 2, 3), classes, pixels)
    layout, values = some_weights(data, bias=bias)

    def loss(values):
        return by_hand.loss(layout.split(values), by_hand.floats(data.x), data.y, **options)

    first_loss, gradient = first_step(data, cpu, values, bias=bias, **options)
    assert first_loss == pytest.approx(loss(values), rel=ROUNDING)
    assert worst_layer(layout, gradient, by_hand.slopes(loss, values)) < FINITE_DIFFERENCE


def test_the_backward_pass_drops_what_the_forward_pass_dropped(cpu):
    data, settings = noise(13, (3,), pixels=False), {"hidden": (6, 5), "dropout": 0.3}
    layout, values = some_weights(data, **settings)
    loss, gradient = first_step(data, cpu, values, **settings)
    slopes = by_hand.slopes(lambda values: first_step(data, "numpy", values, **settings)[0], values)
    assert loss != pytest.approx(by_hand.loss(layout.split(values), data.x, data.y), rel=1e-3)
    assert worst_layer(layout, gradient, slopes) < FINITE_DIFFERENCE


def away_from_kinks(data, layers):
    """Leave out samples with a ReLU's input so near zero that rounding decides its slope."""
    clear = np.ones(len(data), bool)
    for sums in by_hand.sums(layers, by_hand.floats(data.x))[:-1]:
        clear &= (np.abs(sums) > 1e-4).all(axis=1)
    return data.take(np.flatnonzero(clear))


@pytest.mark.parametrize(
    ("backend", "precision"), [("numpy", "float32"), ("numba", "float32"), ("numba", "float64")]
)
@pytest.mark.parametrize("shape", SHAPES)
class TestAgainstTheReferenceInFloat64:
    def test_each_layers_gradient(self, backend, precision, shape):
        data, hidden = noise(**SHAPES[shape][0]), SHAPES[shape][1]
        layout, values = some_weights(data, hidden=hidden)
        data = away_from_kinks(data, layout.split(values))
        _, gradient = first_step(data, backend, values, hidden=hidden, precision=precision)
        _, expected = first_step(data, "numpy", values, hidden=hidden)
        assert all(layer.weights.any() for layer in layout.split(expected))
        assert worst_layer(layout, gradient, expected) < GRADIENT[precision]

    def test_each_layers_change_over_ten_steps(self, backend, precision, shape):
        data, hidden = noise(**SHAPES[shape][0]), SHAPES[shape][1]
        layout, values = some_weights(data, hidden=hidden)

        def change(backend, precision):
            rate = min(0.01, 1 / data.x[0].size)
            run = start_run(
                data, backend, values, hidden=hidden, precision=precision, learning_rate=rate, form="direct"
            )
            finish(run)
            return run.trainer.values() - values

        assert worst_layer(layout, change(backend, precision), change("numpy", "float64")) < CHANGE[precision]


class Peer:
    """The same network in PyTorch."""

    def __init__(self, data, layout, values):
        self.torch = torch = pytest.importorskip("torch")
        self.x, self.y = torch.tensor(by_hand.floats(data.x)), torch.tensor(data.y).long()
        self.weights, self.biases = (
            [torch.tensor(part, requires_grad=True) for part in parts]
            for parts in zip(*layout.split(values), strict=True)
        )

    def loss(self, rows=slice(None), **options):
        functional, a = self.torch.nn.functional, self.x[rows]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            z = functional.linear(a, weights, bias)
            a = z.relu()
        return functional.cross_entropy(functional.pad(z, (int(z.shape[1] == 1), 0)), self.y[rows], **options)

    def flat(self, pick):
        return np.concatenate([pick(part).numpy().ravel() for part in self.weights + self.biases])


@pytest.mark.parametrize("shape", ["ordinary", "floats", "no hidden layer"])
def test_autograd(cpu, shape):
    data, hidden = noise(**SHAPES[shape][0]), SHAPES[shape][1]
    layout, values = some_weights(data, hidden=hidden)
    peer = Peer(data, layout, values)
    peer.loss(label_smoothing=0.1).backward()
    _, gradient = first_step(data, cpu, values, hidden=hidden, label_smoothing=0.1)
    assert worst_layer(layout, gradient, peer.flat(lambda part: part.grad)) < GRADIENT["float64"]


@pytest.mark.parametrize(("batch_size", "schedule"), [(None, "constant"), (8, "one-cycle")])
@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adam", {}), ("AdamW", {})]
)
def test_torch_optim(cpu, name, options, batch_size, schedule):
    data = noise(classes=3)
    layout, values = some_weights(data)
    peer = Peer(data, layout, values)
    settings = {"optimizer": name.lower(), "batch_size": batch_size, "weight_decay": 0.1, **options}
    # PyTorch's momentum sums gradients and ours sums steps, which is the same only at a constant rate.
    run = start_run(
        data, cpu, values, schedule="constant" if options else schedule, form="direct", **settings
    )
    finish(run)

    groups = [{"params": peer.weights, "weight_decay": 0.1}, {"params": peer.biases, "weight_decay": 0.0}]
    optimizer, size = getattr(peer.torch.optim, name)(groups, lr=0.01, **options), batch_size or len(data)
    rates = iter(rates_of(run.training, steps=10 * len(range(0, len(data), size))))
    losses = np.zeros(10)
    for epoch in range(10):
        for rows in np.split(run.picks(epoch)[:, 0], range(size, len(data), size)):
            groups[0]["lr"] = groups[1]["lr"] = next(rates)
            optimizer.zero_grad()
            (loss := peer.loss(rows.tolist())).backward()
            optimizer.step()
            losses[epoch] += loss.item() * len(rows) / len(data)

    theirs = peer.flat(lambda part: part.detach())
    assert run.trainer.epoch_losses == pytest.approx(losses, rel=ROUNDING)
    assert worst_layer(layout, run.trainer.values() - values, theirs - values) < CHANGE["float64"]


def rates_of(training, steps):
    """One cycle rises from nothing for a quarter of the run, and falls back to nothing."""
    shares = [0, 1, 0] if training.schedule == "one-cycle" else [1, 1, 1]
    return training.learning_rate * np.interp(np.arange(steps) + 0.5, [0, steps / 4, steps], shares)
