"""Finding and opening the MLflow store."""

from __future__ import annotations

import gc
import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock

from directives.registry import quieten, registry_uri, sqlite_file, tracking_uri
from optimize.views.mlflow.saved_views import VIEW_TAGS

if TYPE_CHECKING:
    from mlflow import MlflowClient


def open_client() -> MlflowClient:
    quieten()
    with uncollected():
        from mlflow import MlflowClient  # late, because the import takes seconds

        # It logs a traceback for each error that it also raises.
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)
        with _locked():
            if (database := sqlite_file(tracking_uri())) and not database.exists():
                _create(database)
            return MlflowClient(tracking_uri(), registry_uri())


def open_experiment(name: str) -> tuple[MlflowClient, str]:
    """The client, and the id of the experiment called `name`, which is created or restored if need be."""
    client, database = open_client(), sqlite_file(tracking_uri())
    from mlflow.exceptions import MlflowException

    with _locked():
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            try:
                artifacts = (database.parent / "artifacts" / name).as_uri() if database else None
                return client, client.create_experiment(name, artifacts, VIEW_TAGS)
            except MlflowException:
                if (experiment := client.get_experiment_by_name(name)) is None:  # unless another machine just made it
                    raise
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        for key in VIEW_TAGS.keys() - experiment.tags.keys():
            client.set_experiment_tag(experiment.experiment_id, key, VIEW_TAGS[key])
        return client, experiment.experiment_id


def runs_link(server: str, experiment_id: str, view: str = "") -> str:
    """The UI's own landing page has no table of runs. `view` names a saved view."""
    link = f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{link}&viewStateShareKey={view}" if view else link


@contextmanager
def uncollected() -> Iterator[None]:
    """MLflow's imports make so many lasting objects that the collector would walk them over and over."""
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


def _locked() -> AbstractContextManager[object]:
    """Processes that create one store at the same time crash in its migrations."""
    database = sqlite_file(tracking_uri())
    if database is None:
        return nullcontext()
    database.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(database.with_suffix(".lock"))
