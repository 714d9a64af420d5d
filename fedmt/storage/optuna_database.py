"""The aggregation weights that Optuna evaluated, as a SQLite database for Optuna's tools."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedmt.core.filesystem import write_atomically


def write_studies(
    studies: Mapping[str, Sequence[Mapping[str, Any]]], value_range: tuple[float, float], file: Path
) -> None:
    """Rebuild `file` from the training state, so that a resumed run has no trials past its checkpoint."""
    import optuna

    database = sqlite3.connect(":memory:")
    with _open_storage(database) as storage:
        distribution = optuna.distributions.FloatDistribution(*value_range)
        for name, trials in studies.items():
            optuna.create_study(storage=storage, study_name=name).add_trials(
                optuna.trial.create_trial(
                    params=trial["parameters"],
                    distributions=dict.fromkeys(trial["parameters"], distribution),
                    value=trial["loss"],
                    user_attrs={"weights": trial["weights"]},
                )
                for trial in trials
            )
        write_atomically(file, database.serialize())


def read_studies(file: Path) -> dict[int, list[tuple[float, dict[str, float]]]]:
    """By round, each trial's loss and aggregation weights."""
    import optuna

    database = sqlite3.connect(":memory:")
    database.deserialize(file.read_bytes())
    with _open_storage(database) as storage:
        studies = {
            int(name.removeprefix("round-")): optuna.load_study(study_name=name, storage=storage).trials
            for name in optuna.get_all_study_names(storage)
        }
    return {
        round_number: [(trial.values[0], trial.user_attrs["weights"]) for trial in trials]
        for round_number, trials in sorted(studies.items())
    }


@contextmanager
def _open_storage(database: sqlite3.Connection) -> Iterator[Any]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": lambda: database})
    try:
        yield storage
    finally:
        storage.remove_session()
        storage.engine.dispose()
