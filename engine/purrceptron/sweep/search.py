"""`run_sweep`: trials on a validation part, and then the best one again on all of the data."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

import optuna
from optuna.pruners import MedianPruner
from optuna.samplers import TPESampler
from optuna.trial import TrialState

from purrceptron.data import Dataset, check_classes, check_skipped, split
from purrceptron.errors import DivergenceError, SettingsError
from purrceptron.model import BackendChoice, Model
from purrceptron.recipes import BLANK, RECIPES, Recipe
from purrceptron.storage.atomic import StrPath
from purrceptron.sweep.space import Space
from purrceptron.sweep.study import (
    DEFAULT_STORAGE,
    DEFAULT_STUDY,
    Outcome,
    Trial,
    ended_trials,
    join_study,
    open_storage,
)
from purrceptron.terminal import progress_bar
from purrceptron.training.checkpoint import origin_of
from purrceptron.training.session import Session, train

STAGES = 4  # a trial is compared with the others after each such part of its epochs
UNPRUNED_TRIALS, RANDOM_TRIALS = 3, 6

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    model: Model  # the best trial's recipe, trained on all of the data
    best: Trial
    trials: list[Trial]


def run_sweep(
    data: Dataset,
    recipe: Recipe | None = None,
    *,
    trials: int = 20,
    fixed: Collection[str] = (),
    validation_fraction: float = 0.2,
    storage: StrPath = DEFAULT_STORAGE,
    study: str = DEFAULT_STUDY,
    backend: BackendChoice = None,
) -> SweepResult:
    """Search from `recipe` until the study has this many trials. Settings named in `fixed` keep its values.

    `storage` is a file or a database URL. Trials that it already holds count, whichever process ran them.
    """
    recipe = recipe or RECIPES["default"]
    recipe.changed(**{name: recipe.settings().get(name) for name in fixed})  # names an unknown one
    if trials < 1:
        raise SettingsError(f"A sweep needs at least one trial, not {trials}.")
    check_classes(data)
    check_skipped(data)
    origin = origin_of(data, recipe) | {"fixed": sorted(fixed), "the validation part": validation_fraction}
    with open_storage(storage) as database:
        shared = join_study(database, study, origin)
        parts = split(data, validation_fraction, recipe.training.seed)
        ended = _search(shared, Space(recipe, parts[0].x.shape, fixed), *parts, trials, backend)
        del parts  # they are copies

    if not (complete := [trial for trial in ended if trial.outcome == "complete"]):
        raise DivergenceError(
            "Every trial diverged. Try a lower learning rate, or inputs of a smaller scale."
        )
    best = max(complete, key=lambda trial: trial.score or 0)
    log.info("Training the settings of trial %d on the validation part too.", best.number)
    chosen = BLANK.changed(**best.settings)
    return SweepResult(train(data, chosen.network, chosen.training, backend=backend), best, ended)


def _search(
    study: optuna.Study, space: Space, data: Dataset, validation: Dataset, trials: int, backend: BackendChoice
) -> list[Trial]:
    study.pruner = MedianPruner(UNPRUNED_TRIALS)
    if not ended_trials(study):
        study.enqueue_trial(space.first_parameters())
    while len(ended := ended_trials(study)) < trials:
        trial = study.ask()
        # With one seed, a resumed sweep and every other worker would draw the same settings again.
        seed = (space.start.training.seed + trial.number) % 2**32
        study.sampler = TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        recipe = space.draw(trial)
        try:
            outcome, score = _try(trial, Session(data, recipe, backend, None, False), validation)
        except DivergenceError:
            outcome, score = "diverged", None
        trial.set_user_attr("result", {"outcome": outcome, "settings": recipe.settings(), "score": score})
        if outcome == "complete":
            study.tell(trial, score)
        else:  # unlike a failed trial, a pruned one teaches the sampler what to avoid
            study.tell(trial, state=TrialState.PRUNED)
        result = outcome if score is None else f"{outcome} at {score:.1%}"
        log.info("Trial %d: %s. %s", trial.number, result, _changes(space.start, recipe))
    return ended


def _try(trial: optuna.Trial, session: Session, validation: Dataset) -> tuple[Outcome, float]:
    stage = 1
    with progress_bar(f"Trial {trial.number}") as show:
        for now in session.advance():
            show(now.epoch, now.epochs, f"loss {now.loss:.4f}")
            # Stages end with the run's own scores, which unlike `now.epoch` do not depend on the clock.
            reached = STAGES * now.score.epoch // now.epochs if now.score else 0
            if stage <= reached < STAGES:
                trial.report(score := _score(session.model(), validation), reached)
                if trial.should_prune():
                    return "pruned", score
                stage = reached + 1
    return "complete", _score(session.model(), validation)


def _score(model: Model, validation: Dataset) -> float:
    """The accuracy, in which classes count as they do in the training."""
    scores = model.evaluate(validation)
    return fmean(scores.recalls.values()) if model.recipe.training.balance_classes else scores.accuracy


def _changes(start: Recipe, recipe: Recipe) -> str:
    before = start.settings()
    changed = [f"{name}={value}" for name, value in recipe.settings().items() if value != before[name]]
    return " ".join(changed) or "The starting point."
