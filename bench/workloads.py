"""What is timed: five named workloads on Dogs vs. Cats, and shapes drawn at random."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from purrceptron.contract import Layout
from purrceptron.core.initialization import initial_values

DEEP = (32, 64, 128, 256, 512)


@dataclass(frozen=True)
class Workload:
    name: str
    hidden: tuple[int, ...]
    samples: int
    batch: int
    optimizer: str
    image: tuple[int, int, int] = (64, 64, 3)
    classes: int = 2
    pixels: bool = True  # if not, Purrceptron gets the same floats as the peers
    seed: int = 1  # of the initial weights
    source: str | None = None  # an .npz of real images

    @property
    def layout(self):
        return Layout((math.prod(self.image), *self.hidden, 1 if self.classes == 2 else self.classes), True)

    @property
    def learning_rate(self):
        return 1e-3 if self.optimizer == "sgd" else 1e-5  # low enough that no run dies while it is timed

    def initial_layers(self):
        """Each layer's weights, (outputs, inputs), and bias."""
        return self.layout.split(initial_values(self.layout, "lecun", self.seed))

    def data(self):
        """uint8 images and their labels, in a shuffled order."""
        if self.source:
            x, y = _stored(self.source)
            return x[: self.samples], y[: self.samples]
        random = np.random.default_rng(0)
        x = np.frombuffer(random.bytes(self.samples * math.prod(self.image)), np.uint8)
        return x.reshape(self.samples, *self.image), random.permutation(self.samples) % self.classes

    def floats(self, precision):
        """The data as the peers get it: converted beforehand."""
        x, y = self.data()
        return np.divide(x.reshape(len(x), -1), 255, dtype=dtype_of(precision)), y

    def batches(self, steps):
        """The rows of each step. Every run starts at the first batch, and skips a short last one."""
        starts = (step % (self.samples // self.batch) * self.batch for step in range(steps))
        return [slice(start, start + self.batch) for start in starts]

    def on(self, source, samples):
        """The same work on these images, of which there may be fewer."""
        samples = min(self.samples, samples)
        return replace(self, source=source, samples=samples, batch=min(self.batch, samples))


WORKLOADS = [
    Workload("small", (20, 7), 209, 209, "sgd"),
    Workload("narrow", (20, 7), 25_000, 25_000, "sgd"),
    Workload("deep", DEEP, 25_000, 25_000, "sgd"),
    Workload("mini", DEEP, 25_000, 128, "adam"),
    Workload("wide", (512, 256), 25_000, 256, "adam"),
]


def draw_workloads(count, seed):
    """Sizes are drawn evenly in their logarithm. One workload in five takes the full batch."""
    random = np.random.default_rng(seed)

    def size(low, high):
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    workloads = []
    for number in range(count):
        side, samples = size(28, 128), size(1_024, 4_096)
        image = (side, side, int(random.choice([1, 3])))
        hidden = tuple(size(5, 1_024) for _ in range(random.integers(1, 7)))
        batch = samples if random.random() < 0.2 else size(16, 1_024)
        optimizer, classes = str(random.choice(["sgd", "adam"])), size(2, 100)
        shape, layers = "x".join(map(str, image)), "-".join(map(str, hidden))
        name = f"{number:02}-{shape}-{layers}-c{classes}-b{batch}-{optimizer}"
        workloads.append(Workload(name, hidden, samples, batch, optimizer, image, classes))
    return workloads


def dtype_of(precision):
    return np.float64 if precision == "float64" else np.float32


@cache
def _stored(source):
    with np.load(source) as arrays:
        return arrays["x"], arrays["y"]
