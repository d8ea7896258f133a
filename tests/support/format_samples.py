"""Writes a sample of every stored format, from simulated runs. Run it once when a format gets a new version.

python -m tests.support.format_samples tests/fixtures/formats/<new folder>

It leaves out `review/` and `calibrate/`, whose samples come from the inputs of their own tests.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from tests.support.command import beatblind
from tests.support.planted import UNUSED_URL, InProcess, overrides, planted

SPLIT = (4, 6, 16)
GOOD = "PLAYBOOK: RULE-0 \u00e9\n\nKeep ${x} and {# this #} as text."


def commands(shared):
    """Each by the file that it writes."""
    search = ["optimize", *shared, "search.max_calls=40", "seeds=[good.md]"]
    return {
        "search/result.json": [*search, "out=search"],
        "gate/result.json": ["gate", *shared, "name=given", "directive=good.md", "out=gate"],
        "sweep/sweep.json": [*search, "-m", "name=swept", "seed=0,1", "out=sweep"],
        "tune/sweep.json": [*search, "name=tuned", "tune.ranges.k=[1,2]", "tune.trials=1", "tune.rungs=1", "out=tune"],
        "bench/bench.json": ["bench", *shared, "name=bench", "k=2", "bench.strategies=[sample]", "out=bench"],
        "export.json": ["promoted", "export", "given", "--format", "json", "--to", "export.json", "--force"],
    }


def study_commands(shared):
    """Other code never resumes a study, so these are not among the commands that a later release repeats."""
    design = ("name=studied", "directive=good.md", "study.pilot.families=2", "out=study")
    return [
        ["study", "freeze", *shared, *design],
        ["study", "amend", "study", "reason=A second rule.", "study.rule=[lift,tokens]"],
        ["study", "run", "study"],
    ]


def without_tracking():
    """A sample must not hold the path of an MLflow store, and MLflow keeps its own formats."""
    return patch("mlflow.MlflowClient", side_effect=OSError("no tracking here"))


def write_samples(folder):
    endpoint = planted(kinds=1, gain=12, ease=-5, noise=0, forget=0)
    backend = patch("evaluators.models.http.HttpBackend", lambda config: InProcess(endpoint, config.name))
    code = patch("optimize.commands.study.design.code_version", lambda: "sample")
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch), backend, code, without_tracking():
        Path("good.md").write_text(GOOD, encoding="utf-8")
        shared = overrides(endpoint, UNUSED_URL, SPLIT)
        jobs = commands(shared)
        for command in [*jobs.values(), ["replay", "bench", "export=corpus.jsonl"], *study_commands(shared)]:
            done = beatblind(*command)
            assert done.returncode == 0, done.stderr
        Path("commands.json").write_text(json.dumps(jobs, indent=1) + "\n")
        views = shutil.ignore_patterns("*.lock", ".*", "*.html", "best", "mlflow.*")
        shutil.copytree(scratch, folder, ignore=views)


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]).absolute())
