from dataclasses import replace

import numpy as np
import pytest

from directives import Directive
from evaluators.measure.compare import Comparison, Control, Lift
from evaluators.measure.statistics import bootstrap, p_value
from optimize.gate.claims import CLAIMS
from optimize.gate.protect import Protected
from optimize.gate.rules import passes
from optimize.state.events import Look

WIN = Lift(0.2, (0.1, 0.3), 0.001, 100, 0.5, 0.2)
NOISE = Lift(0.05, (-0.05, 0.15), 0.2, 100, 0.5, 0.05)
LOOK = Look(
    "id",
    1,
    0.025,
    Directive("d", {"system": "new"}),
    None,
    tuple(map(str, range(100))),
    0.0,
    32,
    1,
    "",
)
NAMES = ("blind", "random@k", "vote@cost", "incumbent")


def decide(comparison, look):
    return CLAIMS["better"].decide(comparison, look, Protected())


def comparison(changes=(), **fields):
    controls = {name: Control(1, 0.5, 1, WIN) for name in NAMES}
    controls |= {name: replace(controls[name], **fields) for name, fields in dict(changes).items()}
    return replace(
        Comparison(100, 100, 0, 0.7, (0.6, 0.8), 10, "tokens", controls, 0.9, 2, 0, ("system",)),
        **fields,
    )


@pytest.mark.parametrize(
    ("change", "min_lift", "expected"),
    [
        ({}, 0, True),
        ({"ci": (1e-12, 0.3)}, 0, False),
        ({"ci": (1e-9, 0.3)}, 0, True),
        ({}, 0.2, True),
        ({}, 0.2001, False),
        ({"task_mean": 0}, 0, False),
        ({"p": 0.025}, 0, True),
        ({"p": 0.0251}, 0, False),
    ],
)
def test_each_part_of_the_rule_must_hold(change, min_lift, expected):
    assert passes(replace(WIN, **change), 0.025, min_lift) is expected


def test_a_win_against_every_control_is_promoted():
    decision = decide(comparison(), LOOK)
    assert (decision.verdict, decision.final, decision.look, decision.alpha) == (
        "promoted",
        True,
        1,
        0.025,
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("blind", "Not shown to be better than one attempt with your prompt"),
        (
            "random@k",
            "It beats your prompt, but is not shown to be better than retries with your prompt",
        ),
        ("vote@cost", "not shown to be better than a vote with your prompt"),
        ("incumbent", "not shown to be better than retries with what is in use"),
    ],
)
def test_one_unbeaten_control_is_enough_to_refuse(name, words):
    decision = decide(comparison({name: {"lift": NOISE, "k": 1 if name == "blind" else 2}}), LOOK)
    assert (decision.verdict, decision.final) == ("not_proven", True)
    assert words in decision.reason
    assert "about 951 test tasks" in decision.next_step
    assert "851 more than were tested" in decision.next_step


@pytest.mark.parametrize(
    ("lift", "look", "words"),
    [
        (
            replace(WIN, p=0.02),
            replace(LOOK, number=2, alpha=0.0125),
            "look 2 at these tasks needs at most 0.013",
        ),
        (WIN, replace(LOOK, min_lift=0.3), "below gate.min_lift=0.3"),
        (replace(WIN, task_mean=-0.1), LOOK, "not over all tasks"),
    ],
)
def test_an_interval_above_zero_that_fails_says_why(lift, look, words):
    decision = decide(comparison({"blind": {"lift": lift}}), look)
    assert decision.verdict == "not_proven"
    assert words in decision.reason


@pytest.mark.parametrize(("stressed", "verdict"), [(WIN, "promoted"), (NOISE, "not_proven")])
def test_a_win_must_hold_with_the_candidates_own_losses_scored_zero(stressed, verdict):
    assert decide(comparison({"vote@cost": {"with_losses": stressed}}), LOOK).verdict == verdict


def test_the_control_that_was_hardest_to_beat_is_the_one_named():
    decision = decide(
        comparison({"random@k": {"lift": NOISE}, "incumbent": {"lift": replace(NOISE, mean=-0.1)}}),
        LOOK,
    )
    assert decision.reason.endswith(
        "what is in use: lift -10.0 points, 95% interval -5.0 to +15.0."
    )
    assert decision.next_step.startswith("Keep what you have")


def test_losing_over_five_percent_of_tasks_settles_nothing():
    assert decide(comparison(lost=5), LOOK).verdict == "promoted"
    for unsettled in (comparison(lost=6), None):
        decision = decide(unsettled, LOOK)
        assert (decision.verdict, decision.final) == ("inconclusive", False)


@pytest.mark.parametrize(
    ("short", "verdict"),
    [
        (["random@k"], "promoted"),
        (["vote@cost"], "promoted"),
        (["random@k", "vote@cost"], "inconclusive"),
    ],
)
def test_one_pooled_control_must_reach_the_cost(short, verdict):
    assert (
        decide(comparison({name: {"cost_ratio": 0.999} for name in short}), LOOK).verdict == verdict
    )


def test_a_text_that_no_model_saw_proves_nothing():
    decision = decide(comparison(texts_used=("refine",)), LOOK)
    assert decision.verdict == "inconclusive"
    assert "never reached a model" in decision.reason


def test_removing_the_text_altogether_can_be_promoted():
    assert (
        decide(
            comparison(texts_used=()), replace(LOOK, finalist=Directive("d", {"system": ""}))
        ).verdict
        == "promoted"
    )


def mixed_tasks(rng, n):
    accuracy = rng.beta(0.7, 0.7, n)
    return rng.binomial(1, accuracy) - rng.binomial(1, accuracy)


def easy_tasks_against_a_mean(rng, n):
    accuracy = rng.beta(18, 2, n)
    return rng.binomial(1, accuracy) - rng.binomial(16, accuracy) / 16


def rare_disasters(rng, n):
    return np.where(rng.random(n) < 0.05, -0.95, 0.05) + rng.normal(0, 0.01, n)


@pytest.mark.parametrize(
    ("world", "n"),
    [
        (mixed_tasks, 50),
        (easy_tasks_against_a_mean, 20),
        (rare_disasters, 20),
        (rare_disasters, 100),
    ],
)
def test_with_no_true_lift_under_five_percent_pass(world, n):
    rng, trials, passed = np.random.default_rng(0), 2000, 0
    for _ in range(trials):
        d = world(rng, n).tolist()
        # The interval is the slow part, and matters only where p passes.
        if (p := p_value(d)) <= 0.025:
            passed += passes(Lift(np.mean(d), bootstrap(d).ci, p, n, np.std(d), np.mean(d)), 0.025)
    assert passed / trials < 0.05
