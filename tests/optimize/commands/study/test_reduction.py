from dataclasses import replace

import pytest
from scipy.stats import binomtest

from evaluators.measure.rollout import Rollout
from evaluators.measure.statistics import detectable_lift, power, sign_test
from evaluators.models.backend import ToolCall
from evaluators.models.usage import Usage
from evaluators.scoring.attempt import Attempt, Score
from evaluators.strategies.run import Work
from evaluators.strategies.selectors import Shot
from optimize.commands.study.config import StudySettings
from optimize.commands.study.reduction import rule_on_reduction


def rollout(task, family, calls, score):
    attempt = Attempt(
        "x", tool_calls=(ToolCall("1", "look", "{}"),) * calls, usage=Usage(1, unreported_calls=1)
    )
    return Rollout(
        "study",
        "",
        str(task),
        str(family),
        0,
        Work((Shot(attempt, None, "x", False),), 0),
        Score(score),
    )


def pairs(*rows):
    """Each row holds a family, then the tool calls and the score of the directive and of
    the baseline.
    """
    return [
        (rollout(task, family, cost, score), rollout(task, family, other, other_score))
        for task, (family, cost, score, other, other_score) in enumerate(rows)
    ]


def ruled(rows, unit="tool_calls", **settings):
    return rule_on_reduction(rows, unit, StudySettings(**settings), 0.025)


SAVING = [(family, 2, 1, 4, 1) for family in range(6)]


@pytest.mark.parametrize(
    ("rows", "settings", "outcome"),
    [
        (SAVING, {}, "proven"),
        (SAVING, {"min_reduction": 0.5}, "proven"),
        (SAVING, {"min_reduction": 0.51}, "not_proven"),
        (SAVING[:5], {}, "not_proven"),
        (SAVING[:5] * 9, {}, "not_proven"),  # five families, however many tasks
        ([*SAVING, (6, 5, 1, 4, 1)], {}, "not_proven"),
        ([*SAVING, (6, 5, 1, 0, 1)], {}, "not_proven"),
        ([*SAVING, (6, 4, 1, 4, 1)], {}, "proven"),  # a tie counts for neither
        (
            [*SAVING, *((family, 4, 1, 4, 1) for family in range(6, 13))],
            {},
            "not_proven",
        ),  # the median is 0
        ([*SAVING, (6, 9, 1, 1, 0)], {}, "proven"),  # the baseline's quick failure is no pair
        ([*SAVING, (6, 0, 0, 9, 1)], {}, "not_proven"),  # it gave up on the hard task
        ([*SAVING, (6, 0, 0, 9, 1)], {"max_score_drop": 0.2}, "proven"),
        ([(family, 2, 0.8, 4, 0.9) for family in range(6)], {}, "inconclusive"),
        ([(family, 2, 0.8, 4, 0.8) for family in range(6)], {"pass_score": 0.8}, "proven"),
    ],
)
def test_decisions(rows, settings, outcome):
    assert ruled(pairs(*rows), **settings).outcome == outcome


def test_unknown_tokens_are_not_zero():
    assert ruled(pairs(*SAVING), "tokens").outcome == "inconclusive"


def test_hanging_on_a_hard_task_counts_as_failing_it():
    *rest, (candidate, other) = pairs(*SAVING, (6, 0, 0, 9, 1))
    assert ruled([*rest, (replace(candidate, lost="timeout"), other)]).outcome == "not_proven"


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (6, 0), (9, 1), (3, 8), (0, 4), (560, 500)])
def test_the_sign_test_is_exact(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(
        binomtest(wins, wins + losses, alternative="greater").pvalue
    )


def test_the_detectable_lift_has_the_stated_power():
    assert power(detectable_lift(90, 0.025, 0.05), 90, 0.025, 0.05) == pytest.approx(0.8)
