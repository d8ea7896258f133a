"""The command that ends a summary is pasted, and must do what the summary says."""

import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.planted import EASY, overrides, planted, serving

SMALL = (12, 12, 24)
WORTHLESS = {"gain": 0, "harm": 0, "ease": -14}


@pytest.fixture
def job():
    def start(world):
        endpoint = planted(**world)
        return endpoint, overrides(endpoint, stack.enter_context(serving(endpoint)), SMALL)

    with ExitStack() as stack, without_tracking():
        Path("new.md").write_text("PLAYBOOK: RULE-0")
        yield start


def run(*arguments):
    changed = {argument.partition("=")[0]: argument for argument in arguments}
    done = beatblind(*changed.values())
    assert done.returncode == 0, done.stderr
    return done.stdout


def pasted(output):
    first, *rest = shlex.split(output.strip().splitlines()[-1])
    assert first == "beatblind"
    return rest, run(*rest)


@pytest.mark.parametrize(
    ("world", "first", "verdict", "command", "then"),
    [
        (
            EASY,
            "optimize gate.enabled=false search.max_calls=100",
            "ungated",
            "gate.enabled=true",
            "Verdict: promoted",
        ),
        (
            EASY,
            "gate directive=new.md gate.promote=false",
            "proven",
            "use",
            "router v1 is now in use",
        ),
        (
            {**EASY, "gain": 24},
            "gate directive=new.md budget.calls=48",
            "inconclusive",
            "budget.calls=96",
            "Verdict: promoted",
        ),
        (
            WORTHLESS,
            "optimize search.max_calls=60",
            "inconclusive",
            "search.max_calls=120",
            "Resuming run1",
        ),
        (
            {"kinds": 2, "ease": -12, "gain": 24},
            "gate directive=new.md gate.min_lift=0.01 'data.split=[0,0,6]' 'out=\"my run\"'",
            "not_proven",
            "gate",
            "Verdict: not_proven",
        ),
        (
            EASY,
            "optimize -m seed=0,1 search.max_calls=100 gate.enabled=false",
            "ungated",
            "-m",
            "Verdict: promoted",
        ),
    ],
)
def test_each_verdict_ends_with_a_command_that_works(job, world, first, verdict, command, then):
    _, arguments = job(world)
    name, *suggested = shlex.split(first)
    output = run(name, *arguments, *suggested)
    assert f"Verdict: {verdict}" in output
    words, second = pasted(output)
    assert command in words
    assert then in second


def test_gating_the_version_in_use_leads_to_an_audit(job):
    _, arguments = job(EASY)
    promoted = run("gate", *arguments, "directive=new.md")
    headline = next(line for line in promoted.splitlines() if "->" in line)
    assert headline.startswith("Accuracy ") and headline.endswith("Promoted as router v1.")
    assert len(promoted[promoted.index(headline) :].splitlines()) <= 24
    words, output = pasted(
        run("gate", *arguments, "directive=new.md", "gate.min_lift=0.01", "out=run2")
    )
    assert (words[0], "Outcome: better" in output) == ("audit", True)
