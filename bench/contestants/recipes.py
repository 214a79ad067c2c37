"""A whole recipe, from pixels in memory to a trained network: ours, and the same in PyTorch."""

from dataclasses import replace

import numpy as np

import purrceptron as pc
from purrceptron.history import History
from purrceptron.training.preparation import draw_views, fit_intake, initial_stack, prediction_views, slack_of
from purrceptron.training.run import one_cycle


class Recipe:
    def __init__(self, workload, precision, backend=None):
        self.data, self.test = pc.split(pc.Dataset(*workload.data()), 0.2, seed=0)
        self.recipe, self.backend = pc.load_recipe("default").changed(precision=precision), backend

    def fit(self, epochs=None):
        recipe = self.recipe.changed(epochs=epochs or self.recipe.training.epochs)
        self.model = pc.train(
            self.data, recipe.network, recipe.training, backend=self.backend, progress=False
        )

    def accuracy(self):
        return self.model.evaluate(self.test).accuracy


class PyTorchRecipe(Recipe):
    """It borrows our reduction and whitening, skips the trials that decide on them, and keeps no scores."""

    def fit(self, epochs=None):
        import torch

        training, intake = self.recipe.training, fit_intake(self.data, self.recipe)
        samples, epochs = intake.prepare(self.data.x), epochs or training.epochs
        stack = initial_stack(samples, 2, self.recipe)
        layers = [
            [torch.tensor(part, dtype=torch.float32) for part in each]
            for each in stack.layout.split(stack.values)
        ]
        weights, biases = ([part.requires_grad_() for part in parts] for parts in zip(*layers, strict=True))
        groups = [{"params": weights}, {"params": biases, "weight_decay": 0}]
        optimizer = torch.optim.AdamW(groups, weight_decay=training.weight_decay, fused=True)
        projection = torch.tensor(stack.projection * stack.encoding.scale, dtype=torch.float32)
        centring = -projection @ torch.tensor(stack.encoding.offset)

        # Every window is a view of the padded images or of their mirror images, so a batch is one gather.
        shift, slack, (height, width, _) = training.shift, slack_of(samples, stack.window), stack.window
        padded = torch.tensor(np.pad(samples, [(0, 0), (shift, shift), (shift, shift), (0, 0)], mode="edge"))
        windows = (
            torch.stack([padded, padded.flip(2)])
            .unfold(2, height, 1)
            .unfold(3, width, 1)
            .permute(0, 1, 2, 3, 5, 6, 4)
        )
        y, random = torch.tensor(self.data.y, dtype=torch.float32), np.random.default_rng(training.seed)
        batches = -(-len(y) // training.batch_size)

        for epoch in range(epochs):
            views = torch.tensor(
                draw_views(random, len(y), slack, shift, training.mirror) + np.array([shift, shift, 0])
            )
            for number, rows in enumerate(torch.randperm(len(y)).split(training.batch_size)):
                top, left, mirrored = views[rows].T
                with torch.autocast("cpu", torch.bfloat16, training.precision == "mixed"):
                    a = torch.nn.functional.linear(
                        windows[mirrored, rows, top, left].flatten(1).float(), projection, centring
                    )
                    for layer in layers:
                        z = torch.nn.functional.linear(a, *layer)
                        a = z.relu()
                    loss = torch.nn.functional.binary_cross_entropy_with_logits(z[:, 0], y[rows])
                for group in optimizer.param_groups:
                    group["lr"] = training.learning_rate * float(
                        one_cycle(epoch * batches + number, epochs * batches)
                    )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

        values = torch.cat([part.detach().flatten() for part in (*weights, *biases)]).numpy()
        intake = replace(intake, views=prediction_views(slack, training.mirror))
        self.model = pc.Model(
            self.data.classes, self.recipe, intake, replace(stack, values=values), History(), "numpy"
        )
