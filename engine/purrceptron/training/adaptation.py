"""Leaves out the parts of a recipe that do not suit the data, judged by short trials on the training part."""

from dataclasses import dataclass

import numpy as np

from purrceptron.contract import Backend, HostArray
from purrceptron.data import Dataset
from purrceptron.evaluation import Evaluation, probabilities_of
from purrceptron.intake import as_images
from purrceptron.recipes import Recipe
from purrceptron.settings import Training
from purrceptron.training.preparation import IMAGE_SETTINGS, fit_intake, initial_stack
from purrceptron.training.run import Run

TRIAL_SAMPLES, FOLDS, ENOUGH_JUDGED = 4_000, 4, 400
TRIAL_STEPS, TRIAL_EPOCHS, TRIAL_BATCH, TRIAL_COMPONENTS = 600, 60, 64, 100
TRIAL_TRAINING = Training("adamw", 0.003, batch_size=TRIAL_BATCH, schedule="one-cycle", balance_classes=True)
MORE_MISTAKES = 1.15  # a short trial understates what augmentation gains, so it may lose by a little
CLEARLY, CLEARLY_IN_A_CLASS = 2.5, 3.2  # standard errors


def adapt(data: Dataset, recipe: Recipe, backend: Backend) -> tuple[Recipe, list[str]]:
    """Return the recipe to follow, and what was decided, in words."""
    if not as_images(data.x.shape[1:]):
        decision = "The samples are no images, so they are neither augmented nor whitened."
        return recipe.without(*IMAGE_SETTINGS, "whiten"), [decision]
    options = {"Whitening": ("whiten",), "Cropping and shifting": ("crop", "shift")}
    options = {title: names for title, names in options.items() if recipe.without(*names) != recipe}
    if not (options or recipe.training.mirror):
        return recipe, []

    trials, decisions = Trials(data, recipe, backend), []
    untried = [name for names in options.values() for name in names]
    best = trials.judge(recipe.without(*untried))
    for title, names in options.items():
        untried = untried[len(names) :]
        trial = trials.judge(recipe.without(*untried))
        helps = trial.mistakes <= MORE_MISTAKES * best.mistakes + 1
        scores = f"{trial.accuracy:.1%} with it and {best.accuracy:.1%} without"
        decisions.append(f"{title} is {'on' if helps else 'off'}: a short trial scored {scores}.")
        recipe, best = (recipe, trial) if helps else (recipe.without(*names), best)

    if recipe.training.mirror:
        objection = _objection_to_mirroring(best, data.classes)
        scores = f"{best.mirrored_accuracy:.1%} on mirror images and {best.accuracy:.1%} on the originals"
        decisions.append(f"Mirroring is {objection or 'on'}: a short trial scored {scores}.")
        recipe = recipe.without("mirror") if objection else recipe
    return recipe, decisions


@dataclass(frozen=True)
class Verdicts:
    """What networks that never saw a mirror image made of samples that they were not trained on."""

    y: HostArray
    probabilities: HostArray
    mirrored_probabilities: HostArray

    @property
    def right(self) -> HostArray:
        return np.asarray(self.probabilities.argmax(axis=1) == self.y)

    @property
    def mirrored_right(self) -> HostArray:
        return np.asarray(self.mirrored_probabilities.argmax(axis=1) == self.y)

    @property
    def mistakes(self) -> int:
        return int(np.count_nonzero(~self.right))

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def mirrored_accuracy(self) -> float:
        return float(self.mirrored_right.mean())


class Trials:
    def __init__(self, data: Dataset, recipe: Recipe, backend: Backend) -> None:
        shuffled = np.random.default_rng(recipe.training.seed).permutation(len(data))
        by_class = shuffled[np.argsort(data.y[shuffled], kind="stable")]
        # The classes take turns, so that rare ones are not left out of a large set's trial.
        turn = np.arange(len(data)) - np.searchsorted(data.y[by_class], data.y[by_class])
        rows = by_class[np.sort(np.argsort(turn, kind="stable")[:TRIAL_SAMPLES])]
        self._samples, self._y = fit_intake(data, recipe).prepare(data.x[rows]), data.y[rows]
        self._backend, self._classes = backend, len(data.classes)

    def judge(self, recipe: Recipe) -> Verdicts:
        """Cross-validate a small network with this recipe's transforms, until enough samples are judged."""
        folds = np.arange(len(self._y)) % FOLDS
        needed = min(-(-ENOUGH_JUDGED * FOLDS // len(folds)), FOLDS, len(folds))
        parts = [self._fold(recipe, folds == fold) for fold in range(needed)]
        return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def _fold(self, recipe: Recipe, held_out: HostArray) -> tuple[HostArray, HostArray, HostArray]:
        samples, y = self._samples[~held_out], self._y[~held_out]
        small = Recipe(recipe.network, TRIAL_TRAINING).changed(
            hidden=(128,),
            center=True,
            whiten=recipe.network.whiten and min(recipe.network.whiten, TRIAL_COMPONENTS),
            epochs=min(TRIAL_EPOCHS, -(-TRIAL_STEPS * TRIAL_BATCH // len(y))),
            shift=recipe.training.shift,
            seed=recipe.training.seed,
        )
        stack = initial_stack(samples, self._classes, small)
        run = Run(self._backend, stack, samples, y, self._classes, small.training)
        for losses in run.trainer.run(run, small.training.epochs):
            run.check_finite(losses)
        unseen = self._samples[held_out]
        plain, mirrored = (run.predictor.logits(each, run.views) for each in (unseen, unseen[:, :, ::-1]))
        return self._y[held_out], probabilities_of(plain), probabilities_of(mirrored)


def _objection_to_mirroring(trial: Verdicts, classes: tuple[str, ...]) -> str | None:
    """If mirroring keeps the class, it mends as many answers as it spoils (McNemar's test)."""
    lost, gained = (
        np.bincount(trial.y[changed], minlength=len(classes))
        for changed in (trial.right & ~trial.mirrored_right, ~trial.right & trial.mirrored_right)
    )
    overall = lost.sum() - gained.sum() > CLEARLY * np.sqrt(lost.sum() + gained.sum())
    if overall or (lost - gained > CLEARLY_IN_A_CLASS * np.sqrt(lost + gained)).any():
        return "off, as it changes the class"
    if not Evaluation.of(trial.probabilities, trial.y, classes).beats_guessing:
        return "off, as nothing shows that it keeps the class"
    return None
