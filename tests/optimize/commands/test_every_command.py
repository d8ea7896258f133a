"""What holds for every command that plans and runs. The endpoint is simulated."""

from pathlib import Path

import pytest

from tests.support.command import beatblind
from tests.support.planted import overrides, planted, serving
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
    words, settings = JOBS[name]
    return [*words, *job, *settings]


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
