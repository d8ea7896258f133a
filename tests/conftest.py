import inspect
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from directives.registry import QUIET
from optimize.views.mlflow.store import open_client

# Many tests start the command, and without bytecode each would compile MLflow again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit
# that.
signal.signal(signal.SIGINT, signal.default_int_handler)

for variable, value in QUIET.items():
    os.environ.setdefault(variable, value)

# A test is slow if it has one of these fixtures, or its body or a fixture's names one of these.
SLOW_TO_USE = {
    *("mlruns", "empty_store"),  # an MLflow store
    *("BEATBLIND", "installed", "subprocess"),  # a process that imports everything again
    "small_model",  # the embedded model
    "simulate_sweep",  # a simulated run for each job
}
# These build a wheel, or simulate many whole runs.
SLOW_FILES = {
    "test_install.py",
    "test_cheats.py",
    "job/test_surfaces.py",
    "test_study.py",
    "test_stored_formats.py",
}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        functions = [
            item.function,
            *(getattr(item.module, name, None) for name in item.fixturenames),
        ]
        bodies = [inspect.unwrap(function) for function in functions if function]
        named = {
            name for body in bodies if inspect.isfunction(body) for name in body.__code__.co_names
        }
        if any(map(item.path.match, SLOW_FILES)) or SLOW_TO_USE & {*item.fixturenames, *named}:
            item.add_marker(pytest.mark.slow)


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
    """A real, empty MLflow store in the working directory, copied because making one
    takes seconds.
    """
    Path("mlruns").mkdir(exist_ok=True)
    shutil.copy(empty_store, "mlruns/mlflow.db")
