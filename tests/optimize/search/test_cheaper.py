"""The search under `gate.goal=cheaper`, and under a `search.max_chars` below its base.

The endpoint is simulated.
"""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import directives
from directives.examples import WorkedExample, read_examples, write_examples
from evaluators.models.usage import Usage
from optimize.search.candidate import Candidate
from optimize.search.objective.saving import SavingObjective
from optimize.state.journal import Journal
from tests.support.planted import scripted, simulate

# With the rule every reply is right, and without it none.
SURE = {"kinds": 1, "ease": -30, "gain": 60}
WORDY = "PLAYBOOK: RULE-0. " + "Mind the house rules. " * 40
CHEAPER = {"goal": "cheaper", "margin": 0.1, "repeats": 1}


def cheapen(write, **changes):
    endpoint = scripted(write, **SURE)
    given = {
        "split": (16, 24, 80),
        "base": {"text": WORDY},
        "gate": CHEAPER,
        "search": {"max_calls": 500},
    }
    return simulate(endpoint, **given | changes), endpoint.world.requests


def test_the_finalist_is_a_shorter_text_that_kept_the_rule_and_not_the_cheapest():
    result, asked = cheapen(
        lambda request, number: f"Go {number}." if number % 3 else f"RULE-0, take {number}."
    )
    assert (result.verdict, directives.load("router").text[:6]) == ("promoted", "RULE-0"), (
        result.reason
    )
    assert any(
        candidate["texts"]["system"].startswith("Go") for candidate in result.details["candidates"]
    )
    assert "Shorten the text" in asked[0]
    assert int(re.search(r"The limit is (\d+)", asked[0])[1]) <= 0.75 * len(WORDY)


@pytest.mark.parametrize("text", ["Go {}.", WORDY[:-40] + " {}"], ids=["worse", "saves too little"])
def test_the_test_stays_sealed_if_no_text_is_both_cheap_and_good(text):
    result, asked = cheapen(lambda request, number: text.format(number))
    assert (result.verdict, result.details["gate"], bool(asked)) == ("inconclusive", None, True)


def test_k_is_lowered_to_an_odd_vote_and_the_lower_k_is_resumed_and_promoted():
    five = {"k": 5, "selector": "vote", "base": {"text": "PLAYBOOK"}}
    simulate(
        scripted(None, **SURE),
        **five,
        split=(16, 24, 80),
        directive={"text": "RULE-0"},
        gate={"repeats": 1},
    )
    journal, keep = Journal(), lambda request, number: "RULE-0"
    cheapen(
        keep, **five, journal=journal, gate=CHEAPER | {"enabled": False}, search={"max_calls": 500}
    )
    result, _ = cheapen(keep, **five, journal=journal, search={"max_calls": 900})
    ks = {candidate["k"] for candidate in result.details["candidates"] if "k" in candidate}
    assert (result.verdict, result.best.version, 2 in ks) == ("promoted", 2, False), result.reason
    assert directives.load("router").k == result.best.k < 5


def test_examples_are_dropped_with_no_reflector():
    examples = write_examples(
        WorkedExample(f"Question {number}, at length. " * 4, "0") for number in range(12)
    )
    changes = {
        "surface": "examples",
        "base": {"text": "RULE-0"},
        "seeds": [{"text": examples}],
        "current": {"text": examples},
    }
    endpoint = scripted(None, **SURE)
    endpoint.world.__dict__["work"] = lambda text, rng, _, work=endpoint.world.work: work(text, rng)
    result = simulate(endpoint, **changes, split=(16, 24, 80), gate=CHEAPER)
    assert result.verdict == "promoted", result.reason
    assert len(read_examples(result.best.texts.get("examples", ""))) <= 8


def measured(score, tokens):
    rollouts = [
        SimpleNamespace(
            task=str(at),
            score=float(at < 100 * score),
            lost="",
            usage=Usage(1, used, 0),
            cost=lambda _, count=used: count,
        )
        for at, used in enumerate(tokens * (100 // len(tokens)))
    ]
    candidate = Candidate(None, None, ())
    candidate.add_heldout(rollouts)
    return candidate


@pytest.mark.parametrize(
    ("rivals", "winner"),
    [  # the score and the tokens of each, against 0.8 and 100
        ([(0.80, [40]), (0.82, [70])], 1),
        ([(0.80, [70]), (0.80, [40])], 1),
        ([(0.81, [19, 140]), (0.80, [60])], 1),  # the first saves enough only by luck
        ([(0.70, [10])], None),
    ],
)
def test_the_likeliest_to_prove_both_claims(rivals, winner):
    objective = SavingObjective(margin=0.05, min_saving=0.2)
    objective.compare_with(list(measured(0.8, [100]).heldout.values()), test_tasks=300)
    estimates = {measured(*rival): rival[0] for rival in rivals}
    assert objective.likeliest(estimates) is (None if winner is None else list(estimates)[winner])


def test_a_base_over_max_chars_is_cut_though_nothing_fails_and_no_longer_seed_takes_the_look():
    Path("long.md").write_text(WORDY)
    endpoint = scripted(
        lambda request, number: f"Go {number}." if "Shorten the text" in request else WORDY, **SURE
    )
    wordy = {"base": {"text": WORDY.replace("RULE-0", "route")}, "seeds": ["long.md"]}
    result = simulate(
        endpoint, **wordy, split=(16, 24, 40), search={"max_chars": 100, "max_calls": 300}
    )
    assert {candidate["origin"] for candidate in result.details["candidates"]} >= {
        "seed",
        "shorten",
    }
    assert (result.verdict, result.details["gate"]) == ("inconclusive", None)
