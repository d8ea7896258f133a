"""Finding and opening the MLflow store."""

from __future__ import annotations

import gc
import logging
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock

from directives.errors import InputError
from directives.names import is_name, to_name
from directives.registry import experiment_name, quieten, registry_uri, sqlite_file, tracking_uri
from optimize.views.mlflow.saved_views import VIEW_TAGS

if TYPE_CHECKING:
    from mlflow import MlflowClient

ARTIFACTS = "artifacts"
# Where a store keeps the address of an artifact folder.
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("trace_tags", "value"),
)


def open_client() -> MlflowClient:
    quieten()
    with uncollected():
        from mlflow import MlflowClient  # late, because the import takes seconds

        # It logs a traceback for each error that it also raises.
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)
        with _locked():
            if (database := sqlite_file(tracking_uri())) and not database.exists():
                _create(database)
            client = MlflowClient(tracking_uri(), registry_uri())
            if database:
                _follow_move(database)
            return client


def open_experiment(name: str) -> tuple[MlflowClient, str]:
    """The client, and the id of the directive's experiment, created or restored if need be."""
    name = experiment_name(name)
    if tracking_uri().startswith("databricks") and not name.startswith("/"):
        raise InputError(
            "On Databricks an experiment is a path. "
            f"Set MLFLOW_EXPERIMENT_NAME, as in /Shared/{name}."
        )
    client = open_client()
    database = sqlite_file(tracking_uri())
    from mlflow.exceptions import MlflowException

    with _locked():
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            try:
                folder = name if is_name(name) else to_name(name)
                artifacts = (database.parent / ARTIFACTS / folder).as_uri() if database else None
                return client, client.create_experiment(name, artifacts, VIEW_TAGS)
            except MlflowException:
                if (
                    experiment := client.get_experiment_by_name(name)
                ) is None:  # unless another machine just made it
                    raise
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        for key, view in VIEW_TAGS.items() - experiment.tags.items():
            client.set_experiment_tag(experiment.experiment_id, key, view)
        return client, experiment.experiment_id


def runs_link(server: str, experiment_id: str, view: str = "") -> str:
    """The UI's own landing page has no table of runs. `view` names a saved view."""
    link = f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{link}&viewStateShareKey={view}" if view else link


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the collector, which would walk all that MLflow imports over and over."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _create(database: Path) -> None:
    """Aside and then moved, because a store killed during its migrations can never be opened."""
    from mlflow import MlflowClient

    draft = database.with_suffix(".draft")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        made = Path(folder, database.name)
        MlflowClient(f"sqlite:///{made.as_posix()}").search_experiments()
        shutil.copyfile(made, draft)
    draft.replace(database)


def _follow_move(database: Path) -> None:
    """Point a moved store at its artifacts. Their paths are absolute, and no call changes them."""
    here = database.parent / ARTIFACTS
    ours = (
        "select artifact_location from experiments join experiment_tags using (experiment_id) "
        "where key like ?"
    )
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        for (location,) in set(connection.execute(ours, ["mlflow.sharedViewState.%"])):
            old = Path(url2pathname(urlsplit(location).path))
            if (
                not location.startswith("file:")
                or old.parent.name != ARTIFACTS
                or old.parent == here
            ):
                continue
            if old.exists() and not (here / old.name).exists():  # only the database was moved
                continue
            for table, column in _LOCATIONS:
                connection.execute(
                    f"update {table} set {column} = :new || substr({column}, length(:old) + 1) "
                    f"where substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": location, "new": (here / old.name).as_uri()},
                )


def _locked() -> AbstractContextManager[object]:
    """Processes that create one store at the same time crash in its migrations."""
    database = sqlite_file(tracking_uri())
    if database is None:
        return nullcontext()
    database.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(database.with_suffix(".lock"))
