"""A tracking server that takes requests and never answers them."""

import os
import subprocess
import threading
from pathlib import Path

import mlflow
import pytest
from filelock import FileLock
from werkzeug.serving import make_server

from tests.support.command import BEATBLIND
from tests.support.planted import EASY, overrides, planted, serving

# Only so that a failure ends. MLflow's own timeouts add up to far more.
GIVE_UP_SECONDS = 100


@pytest.fixture
def server(mlruns, monkeypatch):
    """MLflow's own handlers on a real store.

    They fall silent at a request that names `.freeze_at`.
    """
    from mlflow.server import BACKEND_STORE_URI_ENV_VAR, app, handlers

    store = f"sqlite:///{Path('mlruns/mlflow.db').absolute()}"
    monkeypatch.setenv(BACKEND_STORE_URI_ENV_VAR, store)
    monkeypatch.setenv("_MLFLOW_SERVER_ARTIFACT_ROOT", str(Path("artifacts").absolute()))
    for cached in ("_tracking_store", "_model_registry_store"):
        monkeypatch.setattr(handlers, cached, None)
    # As `mlflow server` does. Creating the tables in a first request would look like a freeze.
    handlers._get_tracking_store()
    frozen, ended = threading.Event(), threading.Event()

    def freezing(environ, start_response):
        if served.freeze_at in environ["PATH_INFO"]:
            frozen.set()
        if frozen.is_set():
            ended.wait()
        return app(environ, start_response)

    served = make_server("127.0.0.1", 0, freezing, threaded=True)
    served.frozen = frozen
    threading.Thread(target=served.serve_forever, daemon=True).start()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{served.port}")
    yield served
    ended.set()
    served.shutdown()
    # The handlers point this whole process at their store.
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)
    os.environ.pop("MLFLOW_REGISTRY_URI", None)


@pytest.mark.parametrize(
    "freeze_at",
    ["experiments/get-by-name", "metrics/get-history", "registered-models"],
    ids=["at the start", "at the end", "in the registry"],
)
def test_the_verdict_is_printed_and_the_command_ends_with_the_store_unlocked(server, freeze_at):
    server.freeze_at = freeze_at
    endpoint = planted(**EASY)
    Path("new.md").write_text("PLAYBOOK: RULE-0")
    with serving(endpoint) as url, Path("printed").open("w") as printed:
        given = [word for word in overrides(endpoint, url, (0, 0, 30)) if "seeds" not in word]
        command = [BEATBLIND, "gate", *given, "directive=new.md", "gate.repeats=1"]
        with subprocess.Popen(command, stdout=printed, stderr=subprocess.STDOUT) as process:
            try:
                assert server.frozen.wait(GIVE_UP_SECONDS)
                if freeze_at != "experiments/get-by-name":
                    assert "Verdict: promoted" in Path("printed").read_text()
                    FileLock("promoted/.lock").acquire(timeout=0).lock.release()
                assert process.wait(GIVE_UP_SECONDS) == 0
            finally:
                process.kill()
    output = Path("printed").read_text()
    assert "Verdict: promoted" in output
    assert "does not answer" in output and "beatblind report" in output
