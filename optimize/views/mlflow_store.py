"""Finding and opening the MLflow store."""

from __future__ import annotations

import logging
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock

from optimize.jobs.lab import HOME

if TYPE_CHECKING:
    from mlflow import MlflowClient

# No telemetry, no fetching of price lists, and no minutes of retries against a server that is down.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(HOME / 'mlflow.db').absolute().as_posix()}"


def without_credentials(uri: str) -> str:
    netloc = urlsplit(uri).netloc
    return uri.replace(netloc, netloc.rpartition("@")[2], 1).partition("?")[0]


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix("sqlite:///")).absolute() if uri.startswith("sqlite:///") else None


def open_client() -> MlflowClient:
    for variable, value in QUIET.items():
        os.environ.setdefault(variable, value)
    from mlflow import MlflowClient  # late, because the import takes seconds

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    with _locked():
        return MlflowClient(tracking_uri(), tracking_uri())


def open_experiment(name: str) -> tuple[MlflowClient, str]:
    """The client, and the id of the experiment called `name`, which is created or restored if need be."""
    client, database = open_client(), sqlite_file(tracking_uri())
    from mlflow.exceptions import MlflowException

    with _locked():
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            try:
                artifacts = (database.parent / "artifacts" / name).as_uri() if database else None
                return client, client.create_experiment(name, artifacts)
            except MlflowException:
                if (experiment := client.get_experiment_by_name(name)) is None:  # unless another machine just made it
                    raise
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return client, experiment.experiment_id


def runs_link(server: str, experiment_id: str) -> str:
    """The UI's own landing page has no table of runs."""
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def _locked() -> AbstractContextManager[object]:
    """Processes that create one store at the same time crash in its migrations."""
    database = sqlite_file(tracking_uri())
    if database is None:
        return nullcontext()
    database.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(database.with_suffix(".lock"))
