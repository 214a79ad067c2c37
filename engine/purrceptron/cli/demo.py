"""`purrceptron demo`."""

import time

import purrceptron as pc
from purrceptron import data as datasets
from purrceptron.cli import options
from purrceptron.cli.output import say

FACES, SIZE, TEST_FRACTION = 3_000, 32, 0.2


def demo(backend: options.Backend = None) -> None:
    """Train and score on drawn cats and dogs. Needs no download."""
    from purrceptron.cli.summary import accuracy_words, training_line
    from purrceptron.registry import open_backend

    engine = open_backend(backend)
    say(f"Drawing {FACES:,} cat and dog faces. They are drawn, not photos, and far easier to tell apart.")
    seen, unseen = pc.split(datasets.draw_pets(FACES, seed=0, size=SIZE), TEST_FRACTION, seed=0)
    network = pc.Network(hidden=(128, 64), center=True)
    training = pc.Training("adamw", 0.002, 8, batch_size=64, schedule="one-cycle", mirror=True, shift=1)
    started = time.perf_counter()
    model = pc.train(seen, network, training, backend=engine)
    say(training_line(model, len(seen), time.perf_counter() - started))
    say(f"Accuracy on unseen faces: {accuracy_words(model.evaluate(unseen))}")
    say()
    say("For real photos, fetch Microsoft's 25,000 (825 MB), or name a folder with a folder for each class:")
    say("  purrceptron download")
    say("  purrceptron train dogs-vs-cats.zip --test-fraction 0.2")
