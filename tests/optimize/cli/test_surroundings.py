"""What differs between users' machines: the locale, and modules that are named like
beatblind's packages.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from directives import Directive
from directives.store import Store
from evaluators.scoring.checks import CheckConfig
from evaluators.scoring.graders import grader_notes
from tests.support.command import beatblind, installed
from tests.support.planted import overrides, planted
from tests.support.scripted import ScriptedServer

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading a function puts its folder on the path."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    ("variables", "encoding", "shown"),
    [
        (ASCII, "utf-8", "café → 東"),
        ({"PYTHONIOENCODING": "ascii"}, "utf-8", "café → 東"),
        ({"PYTHONIOENCODING": "cp1252"}, "cp1252", r"café \u2192 \u6771"),
    ],
)
def test_a_text_is_printed_in_any_locale(variables, encoding, shown):
    Store().promote(Directive("router", {"system": "café → 東"}, ("system",)))
    done = installed("promoted", "show", "router", env=os.environ | variables, encoding=encoding)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, shown), done.stderr


def test_arguments_keep_their_accents_in_an_ascii_locale():
    done = installed(
        "optimize", "--cfg", "check=regex", "check.pattern='café'", env=os.environ | ASCII
    )
    assert yaml.safe_load(done.stdout)["check"]["pattern"] == "café", done.stderr


@pytest.mark.parametrize(
    ("theirs", "imported", "status"),
    [
        ("evaluators", "optimize", 1),
        ("directives", "optimize", 1),
        ("directives", "evaluators", 1),
        ("optimize", "evaluators", 0),
    ],
)
def test_a_module_that_hides_a_package_is_named(theirs, imported, status):
    Path(f"{theirs}.py").write_text("")
    done = subprocess.run(
        [sys.executable, "-c", f"import {imported}"], capture_output=True, text=True, check=False
    )
    assert done.returncode == status
    assert f'{theirs}.py hides beatblind\'s package "{theirs}"' in done.stderr


def gate_with(source, reference="mine.py:grade"):
    Path("mine.py").write_text(source)
    Path("new.md").write_text("New.")
    with ScriptedServer(lambda body: "1") as server:
        extra = ["judge=python", f"judge.function={reference}", "directive=new.md"]
        return beatblind("gate", *overrides(planted(), server.url, (0, 0, 10)), *extra)


@pytest.mark.usefixtures("mlruns")
@pytest.mark.parametrize(
    ("source", "reference"),
    [
        ("from evaluators import grade", "mine.py:grade"),
        (
            "import evaluators\ndef grade(*given):\n    return evaluators.grade(*given)",
            "mine.py:grade",
        ),
        ("", "evaluators:grade"),
    ],
)
def test_a_module_that_a_package_hides_is_named(source, reference):
    Path("evaluators.py").write_text("def grade(task, attempt, key):\n    return 1\n")
    done = gate_with(source, reference)
    assert done.returncode and "evaluators.py cannot be imported" in done.stderr


def test_the_plan_names_a_hidden_module_and_no_folder_of_data():
    config = CheckConfig(function=lambda task, attempt: 1)
    Path("directives").mkdir()
    assert grader_notes(config, "check") == []
    Path("optimize.py").write_text("")
    assert "optimize.py cannot be imported" in grader_notes(config, "check")[0]


@pytest.mark.usefixtures("mlruns")
def test_an_exit_in_a_task_that_the_judge_started_is_a_failure():
    done = gate_with(
        "import asyncio, sys\nasync def leave():\n    sys.exit(0)\n"
        "async def grade(task, attempt, key):\n    await asyncio.gather(leave())\n"
    )
    assert (done.returncode, "mine.py, line 3, called sys.exit" in done.stderr) == (1, True), (
        done.stderr
    )
