"""Where a sweep's trials are kept: a local SQLite file, or a database that several workers share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import optuna
import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from purrceptron.errors import FileError, SettingsError
from purrceptron.storage.atomic import StrPath
from purrceptron.training.checkpoint import differences

DEFAULT_STORAGE, DEFAULT_STUDY = "sweep.db", "purrceptron"
PAUSES = (0.1, 0.3, 0.6)  # seconds

Outcome = Literal["complete", "pruned", "diverged"]


@dataclass(frozen=True)
class Trial:
    number: int
    outcome: Outcome
    settings: dict[str, Any]  # as `Recipe.changed` takes them
    score: float | None  # on the validation part, when the trial ended; None if it diverged


def read_trials(storage: StrPath = DEFAULT_STORAGE, study: str = DEFAULT_STUDY) -> list[Trial]:
    """Return the trials that have ended."""
    if not _is_url(storage) and not Path(storage).is_file():
        raise FileError(f"{storage} is not the file of a sweep.")
    with open_storage(storage) as database:
        if study not in (names := optuna.get_all_study_names(database)):
            raise SettingsError(f"There is no study {study!r}. The storage has {', '.join(names) or 'none'}.")
        return ended_trials(optuna.load_study(study_name=study, storage=database))


def ended_trials(study: optuna.Study) -> list[Trial]:
    """A trial whose process was killed never ends, and so counts for nothing."""
    ended = (trial for trial in study.get_trials(deepcopy=False) if "result" in trial.user_attrs)
    return [Trial(trial.number, **trial.user_attrs["result"]) for trial in ended if trial.state.is_finished()]


def join_study(database: RDBStorage, name: str, origin: dict[str, Any]) -> optuna.Study:
    """Create the study, or join it if it has the same data and starting point."""
    study = optuna.create_study(storage=database, study_name=name, direction="maximize", load_if_exists=True)
    if "origin" not in study.user_attrs:
        study.set_user_attr("origin", origin)
    if listed := differences(study.user_attrs["origin"], origin):
        raise SettingsError(
            f"The study {name!r} is another sweep's: {listed}. Name another study or storage."
        )
    return study


@contextmanager
def open_storage(storage: StrPath) -> Iterator[RDBStorage]:
    """Within the block, the database's failures are errors for the user, and Optuna logs only warnings."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        database = _connect(str(storage) if _is_url(storage) else _local_url(Path(storage)))
        try:
            yield database
        finally:
            database.engine.dispose()
    except (SQLAlchemyError, StorageInternalError) as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())  # the URL may hold a password
        raise FileError(f"Cannot use the sweep's storage: {reason}") from error
    finally:
        optuna.logging.set_verbosity(verbosity)


def _is_url(storage: StrPath) -> bool:
    return "://" in str(storage)


def _local_url(path: Path) -> str:
    url = sqlalchemy.URL.create("sqlite", database=str(path))
    if path.exists():
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        if (tables := sqlalchemy.inspect(engine).get_table_names()) and "studies" not in tables:
            raise FileError(f"{path} is another program's database. Choose another name for the study.")
    return url.render_as_string()


def _connect(url: str) -> RDBStorage:
    """Workers that start together race to create the tables, and the losers must try again."""
    try:
        for pause in PAUSES:
            with suppress(DBAPIError, AssertionError):  # Optuna asserts that the tables have their version
                return RDBStorage(url)
            time.sleep(pause)
        return RDBStorage(url)
    except ImportError as error:
        raise SettingsError(f"The database's driver is not installed: {error.__cause__ or error}.") from error
