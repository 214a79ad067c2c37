"""Purrceptron, through the loop that `train` runs and through `Model.predict_proba`."""

import os
from functools import cached_property

import numpy as np

import purrceptron as pc
from purrceptron.core.feed import make_picks
from purrceptron.history import History
from purrceptron.intake import Intake
from purrceptron.registry import open_backend
from purrceptron.training.preparation import initial_stack
from purrceptron.training.run import Run

EPOCHS = 8_000  # what `form="auto"` is told of the run's length
THREADS = os.environ.get("PURRCEPTRON_THREADS", "")


class InOrder(Run):
    """Gathers each batch as ever, but takes the rows that the peers take."""

    def picks(self, epoch):
        return make_picks(np.arange(len(self.problem.labels)))


class Purrceptron:
    def __init__(self, workload, precision, backend, form="direct", threads=""):
        os.environ["PURRCEPTRON_THREADS"] = str(threads) or THREADS
        self.workload, self.backend = workload, backend
        x, self.y = workload.data() if workload.pixels else workload.floats(precision)
        self.x = x.reshape(len(x), *workload.image)
        training = pc.Training(
            workload.optimizer, workload.learning_rate, EPOCHS, workload.batch, workload.seed, precision, form
        )
        self.recipe = pc.Recipe(pc.Network(workload.hidden, init="lecun"), training)
        self.stack = initial_stack(self.x, workload.classes, self.recipe)

    @cached_property
    def run(self):
        whole = len(self.x) - len(self.x) % self.workload.batch
        backend = open_backend(self.backend, self.recipe.training.precision)
        return InOrder(
            backend, self.stack, self.x[:whole], self.y[:whole], self.workload.classes, self.recipe.training
        )

    @cached_property
    def model(self):
        classes = tuple(map(str, range(self.workload.classes)))
        stack = self.run.trained_stack(self.stack.values)
        return pc.Model(classes, self.recipe, Intake(self.workload.image), stack, History(), self.backend)

    def train(self, steps):
        trainer = self.run.trainer
        for _ in trainer.run(self.run, (trainer.steps_done + steps) / trainer.step.batches):
            pass

    def layers(self):
        return self.stack.layout.split(self.run.trained_stack(self.run.trainer.values()).values)

    def predict(self, rows):
        return self.model.predict_proba(self.x[:rows])[:, -self.stack.layout.widths[-1] :]
