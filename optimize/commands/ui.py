"""`beatblind ui`: MLflow's UI on the right store, with a link straight to the table of runs."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import httpx

from directives.errors import BeatblindError, InputError
from directives.registry import QUIET, answering, sqlite_file, tracking_uri, without_credentials
from optimize.views.mlflow.saved_views import EVERYTHING, JOBS, KIND, ORDER, VIEW_TAGS
from optimize.views.mlflow.store import open_client, runs_link
from optimize.views.text import printable

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

FIRST_VIEW = "candidates"  # in stored format 1, it may be an experiment's only view
DEFAULT_PORT = 5000
START_SECONDS = 180


def ui(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "beatblind ui", description="Open the MLflow UI on this folder's runs."
    )
    parser.add_argument(
        "--port", type=int, help=f"default: {DEFAULT_PORT}, or any free port if that is taken"
    )
    wanted = parser.parse_args(arguments).port
    uri = tracking_uri()
    if (database := sqlite_file(uri)) and not database.exists():
        raise InputError(
            f"{database} does not exist yet. "
            "Run beatblind optimize here first, or go to where you ran it."
        )
    if uri.startswith("http"):
        _print_links(without_credentials(uri))
        return 0
    port = _free_port(wanted)
    server = f"http://127.0.0.1:{port}"
    command = ["server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # Without its job runner the server starts in a third of the time and a sixth of the memory.
    variables = {**QUIET, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    variables["MLFLOW_BACKEND_STORE_URI"] = (
        uri  # not an argument, where any user could read a password in it
    )
    print(f"Starting the MLflow UI on {without_credentials(uri)}", flush=True)
    with TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *command],
            env=variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            if _comes_up(process, server):
                _print_links(server)
                print(
                    "Tick two rows and press Compare to see them side by side. "
                    "Ctrl-C stops the server.",
                    flush=True,
                )
                process.wait()
        except KeyboardInterrupt:
            return 0
        finally:
            _stop(process)
        log.seek(0)
        raise BeatblindError(
            "The MLflow server stopped. Its last words:\n"
            f"{log.read()[-1500:].decode(errors='replace')}"
        )


def _print_links(server: str) -> None:
    with answering(tracking_uri(), "Check MLFLOW_TRACKING_URI and the server."):
        client = open_client()
        experiments = [
            experiment for experiment in client.search_experiments() if experiment.name != "Default"
        ]
        for experiment in experiments:
            link = runs_link(server, experiment.experiment_id, _view_for(client, experiment))
            print(f"{printable(experiment.name)}: {link}", flush=True)
    if not experiments:
        print(server, flush=True)


def _view_for(client: "MlflowClient", experiment: "Experiment") -> str:
    """After a sweep it is the jobs that are compared, and after a single run its candidates."""
    if not VIEW_TAGS.keys() <= experiment.tags.keys():
        return FIRST_VIEW if f"mlflow.sharedViewState.{FIRST_VIEW}" in experiment.tags else ""
    newest = client.search_runs(
        [experiment.experiment_id], max_results=1, order_by=[f"tags.`{ORDER}` DESC"]
    )
    return JOBS if any(run.data.tags.get(KIND) == "sweep" for run in newest) else EVERYTHING


def _free_port(wanted: int | None) -> int:
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("127.0.0.1", DEFAULT_PORT if wanted is None else wanted))
        except (OSError, OverflowError) as error:
            if wanted is not None:
                raise InputError(
                    f"--port {wanted} cannot be used ({error}). Choose another."
                ) from error
            trial.bind(("127.0.0.1", 0))
        return int(trial.getsockname()[1])


def _comes_up(process: subprocess.Popen[bytes], server: str) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{server}/health", trust_env=False).is_success:
                return True
        time.sleep(0.3)
    return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    """MLflow's own process only waits for the web server that it starts, so the whole
    group is told.
    """
    if process.poll() is None:
        if sys.platform == "win32":
            process.terminate()
        else:
            os.killpg(process.pid, signal.SIGTERM)
    process.wait()
