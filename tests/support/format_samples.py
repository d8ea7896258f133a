"""Writes a sample of every stored format, from simulated runs.

Run it once when a format gets a new version.

python -m tests.support.format_samples tests/fixtures/formats/<new folder>

It leaves out `review/` and `calibrate/`, whose samples come from the inputs of their own tests.
"""

import asyncio
import contextlib
import json
import shutil
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from directives.examples import WorkedExample, write_examples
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
        "tune/sweep.json": [
            *search,
            "name=tuned",
            "tune.ranges.k=[1,2]",
            "tune.trials=1",
            "tune.rungs=1",
            "out=tune",
        ],
        "bench/bench.json": [
            "bench",
            *shared,
            "name=bench",
            "k=2",
            "bench.strategies=[sample]",
            "out=bench",
        ],
        "export.json": [
            "promoted",
            "export",
            "given",
            "--format",
            "json",
            "--to",
            "export.json",
            "--force",
        ],
        "cheaper/result.json": [
            *(
                "gate",
                *shared,
                "name=thrifty",
                "base=long.md",
                "directive=good.md",
                "model.max_tokens=64",
            ),
            *("gate.goal=cheaper", "gate.margin=0.4", "out=cheaper"),
        ],
        "examples/result.json": [
            *(
                "gate",
                *shared,
                "name=shown",
                "surface=examples",
                "directive=examples.jsonl",
                "out=examples",
            ),
        ],
        "copies/result.json": [
            *("gate", *shared, "name=copied", "data.path=copies.jsonl", "data.split=[16,16,48]"),
            *("directive=good.md", "out=copies"),
        ],
    }


def cut_off_commands(shared):
    """Each by the number of calls after which Ctrl-C ends it: one in its search, and one
    in its look.
    """
    return {
        8: ["optimize", *shared, "name=cut", "model.temperature=0.4", "seeds=[good.md]", "out=cut"],
        20: [
            "gate",
            *shared,
            "name=halted",
            "model.temperature=0.5",
            "directive=good.md",
            "out=halted",
        ],
    }


def write_inputs(world):
    Path("good.md").write_text(GOOD, encoding="utf-8")
    Path("long.md").write_text("PLAYBOOK: RULE-0. " + "Take great care over every ticket. " * 8)
    Path("examples.jsonl").write_text(
        write_examples([WorkedExample("Route the lamp.", "FINAL ANSWER: 1")])
    )
    rows = []
    for case in range(80):
        task = world.task(case // 2)
        rows.append(
            {**task, "id": f"case-{case}", "prompt": f"Case {7000 + case}. {task['prompt']}"}
        )
    Path("copies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def cut_off(command, endpoint, calls):
    limit = endpoint.calls.total() + calls

    class Interrupted(InProcess):
        async def send(self, request):
            if endpoint.calls.total() >= limit:
                signal.raise_signal(signal.SIGINT)
                await asyncio.sleep(60)
            return await super().send(request)

    with patch(
        "evaluators.models.http.HttpBackend", lambda config: Interrupted(endpoint, config.name)
    ):
        done = beatblind(*command, "concurrency=1")
    assert done.returncode == 130, done.stderr


def study_commands(shared):
    """Other code never resumes a study, so these are not among the commands that a later
    release repeats.
    """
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
    backend = patch(
        "evaluators.models.http.HttpBackend", lambda config: InProcess(endpoint, config.name)
    )
    code = patch("optimize.commands.study.design.code_version", lambda: "sample")
    with (
        TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        backend,
        code,
        without_tracking(),
    ):
        write_inputs(endpoint.world)
        shared = overrides(endpoint, UNUSED_URL, SPLIT)
        jobs = commands(shared)
        for command in [
            *jobs.values(),
            ["replay", "bench", "export=corpus.jsonl"],
            *study_commands(shared),
        ]:
            done = beatblind(*command)
            assert done.returncode == 0, done.stderr
        audit = beatblind("audit", *shared, "name=given", "out=audit")
        assert audit.returncode == 0, audit.stderr
        for calls, command in cut_off_commands(shared).items():
            cut_off(command, endpoint, calls)
        Path("cut_off.json").write_text(
            json.dumps([*cut_off_commands(shared).values()], indent=1) + "\n"
        )
        Path("commands.json").write_text(json.dumps(jobs, indent=1) + "\n")
        views = shutil.ignore_patterns("*.lock", ".*", "*.html", "best", "mlflow.*")
        shutil.copytree(scratch, folder, ignore=views)


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]).absolute())
