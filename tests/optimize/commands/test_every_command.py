"""What holds for every command that plans and runs. The endpoint is simulated."""

import json
from pathlib import Path

import pytest
import yaml

import optimize
from optimize.runner import DRY_RUN
from tests.support.command import beatblind
from tests.support.planted import overrides, planted, serving, settings
from tests.support.sweeps import GOOD

SEARCH = ("seeds=[good.md]", "search.max_calls=70")
TUNE = ("tune.ranges.k=[1,2]", "tune.trials=2")
# The words that start each command, and its settings beside those of the planted job.
JOBS = {
    "optimize": (["optimize"], SEARCH),
    "gate": (["gate"], ["directive=good.md"]),
    "audit": (["audit"], ["directive=good.md"]),
    "sweep": (["optimize", "-m"], [*SEARCH, "k=1,3"]),
    "two questions": (["optimize", "-m"], [*SEARCH, "judge=numeric,exact"]),
    "tune": (["optimize"], [*SEARCH, *TUNE]),
    "bench": (["bench"], ["bench.directives=[good.md]", "k=2"]),
    "study": (["study", "freeze"], ["directive=good.md"]),
}


@pytest.fixture
def endpoint():
    return planted(gain=4)


@pytest.fixture
def job(endpoint, monkeypatch):
    """The settings of a small job. MLflow would take most of its time."""
    monkeypatch.setattr("optimize.views.viewing.track", lambda *arguments: None)
    Path("good.md").write_text(GOOD)
    with serving(endpoint) as url:
        yield overrides(endpoint, url, (10, 16, 60))


def command_line(name, job):
    words, more = JOBS[name]
    return [*words, *job, *more]


def ready(name, job):
    """The arguments of any command, once the files and runs that it reads are there."""
    if name in JOBS:
        return command_line(name, job)
    if name == "probe":
        return ["probe", *job]
    if name == "calibrate":
        row = {"prompt": "2 + 2?", "answer": "4", "shallow": "5", "deep": "It is 4"}
        Path("sums.jsonl").write_text(json.dumps(row))
        return ["calibrate", "data.path=sums.jsonl", "judge=numeric", "out=run1"]
    if name.startswith("study"):
        assert beatblind(*command_line("study", job)).returncode == 0
        change = ["reason=more", "budget.calls=900"] if name == "study amend" else []
        return [*name.split(), "run1", *change]
    assert beatblind(*command_line("bench", job), "out=source").returncode == 0
    return ["replay", "source", "export=corpus.jsonl" if name == "export" else "out=run1"]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name", [*JOBS, "study amend", "study run", "calibrate", "probe", "replay", "export"]
)
def test_cfg_and_a_dry_run_call_no_model_and_write_nothing(name, job, endpoint):
    arguments = ready(name, job)
    before = files(), endpoint.calls.total()
    shown = beatblind(*arguments, "--cfg", "concurrency=7")
    assert shown.returncode == 0, shown.stderr
    assert yaml.safe_load(shown.stdout)["concurrency"] == 7
    dry = beatblind(*arguments, "dry_run=true")
    assert dry.returncode == 0, dry.stderr
    *plan, last_line = dry.stdout.splitlines()
    assert plan and last_line == DRY_RUN
    assert (files(), endpoint.calls.total()) == before


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("bench", "bench.json"),
        ("study run", "result.json"),
        ("calibrate", "calibration.json"),
        ("probe", "probe.json"),
        ("replay", "replay.json"),
    ],
)
def test_the_figures_are_a_json_file_that_the_last_line_names(name, file, job):
    done = beatblind(*ready(name, job))
    assert done.stdout.splitlines()[-1] == f"All figures: run1/{file}", done.stderr
    assert json.loads(Path("run1", file).read_text())["format"] >= 1


def test_the_dry_run_of_an_audit_accepts_a_changed_text_as_the_audit_does(job):
    arguments = command_line("audit", job)
    assert beatblind(*arguments).returncode == 0
    Path("good.md").write_text(GOOD + " Be brief.")
    before, dry = files(), beatblind(*arguments, "dry_run=true")
    assert (dry.returncode, files()) == (0, before), dry.stderr


@pytest.mark.parametrize("function", [optimize.run, optimize.audit])
@pytest.mark.parametrize("quiet", [False, True])
def test_a_dry_run_from_python_ends_as_on_the_command_line(function, quiet, capsys):
    given = settings(planted(), directive={"text": GOOD}, dry_run=True)
    outcome = function(quiet=quiet, **given)
    assert (outcome.reason, bool(outcome.details["plan"]["parts"])) == (DRY_RUN, True)
    assert capsys.readouterr().out.splitlines()[-1:] == ([] if quiet else [DRY_RUN])
    assert not files()


@pytest.mark.parametrize("name", JOBS)
def test_repeating_what_is_finished_needs_no_budget(name, job, endpoint):
    arguments = [*command_line(name, job), "budget.calls=1100"]
    if name == "study":
        assert beatblind(*arguments).returncode == 0
        arguments = ["study", "run", "run1"]
    first = beatblind(*arguments)
    assert first.returncode == 0, first.stderr
    calls, verdicts = endpoint.calls.total(), verdicts_in(first.stdout)
    assert calls and verdicts
    for caps in ([], ["budget.calls=1", "budget.tokens=1"]):
        if name == "study" and caps:  # its budget is frozen
            assert beatblind("study", "amend", "run1", "reason=less", *caps).returncode == 0
        again = beatblind(*arguments, *caps)
        assert (again.returncode, endpoint.calls.total()) == (0, calls), again.stderr
        assert verdicts_in(again.stdout) == verdicts


def verdicts_in(output):
    """The lines that name a verdict, an outcome or a winner."""
    marks = ("Verdict", "Outcome", "The winner for", "good.md")
    return [line for line in output.splitlines() if line.lstrip().startswith(marks)]
