import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from optimize.views.mlflow.store import QUIET, open_client

# Many tests start the command, and without bytecode each would compile MLflow again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

for variable, value in QUIET.items():
    os.environ.setdefault(variable, value)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Each test has an empty folder of its own, and none of the developer's keys or stores."""
    monkeypatch.chdir(tmp_path)
    for variable in (
        "MLFLOW_TRACKING_URI",
        "BEATBLIND_PROMOTED",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
        "FORCE_COLOR",
    ):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    with FileLock(shared / "empty.turn"), pytest.MonkeyPatch.context() as patch:
        if not (shared / "empty.db").exists():
            patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shared / 'empty.db'}")
            patch.chdir(shared)
            open_client().search_experiments()
    return shared / "empty.db"


@pytest.fixture
def mlruns(empty_store):
    """A real, empty MLflow store in the working directory, copied because making one takes seconds."""
    Path("mlruns").mkdir(exist_ok=True)
    shutil.copy(empty_store, "mlruns/mlflow.db")
