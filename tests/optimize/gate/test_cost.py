import pytest

from directives import Directive
from evaluators.models.accounts import Amount
from optimize.gate.cost import MatchedCost

BLIND = Amount(1, 100)


@pytest.mark.parametrize(
    ("selector", "k", "rollout", "controls"),
    [
        ("vote", 1, Amount(1, 90), 100),
        ("vote", 1, Amount(1, 250), 300 + 20),
        ("vote", 5, Amount(5, 250), 500 + 20),
        ("vote", 1, Amount(1, 9000), 800 + 20),
        ("check", 1, Amount(1, 100), 100),
        ("check", 1, Amount(1, 150), 200 + 75 + 20),
        ("check", 5, Amount(1, 90), 100 + 200 + 20),
        ("check", 1, Amount(1, 700), 700 + 50 + 20),
    ],
)
def test_the_pool_is_as_deep_as_the_cost_and_the_selector_need(selector, k, rollout, controls):
    cost = MatchedCost(Directive("d", {}, selector=selector, k=k), 100, 30, 8, has_incumbent=False)
    assert cost(rollout, BLIND) == rollout * 100 + BLIND * controls


@pytest.mark.parametrize(
    ("rollout", "blind", "depth"),
    [
        (Amount(1, 100, 3), Amount(1, 100, 1), 3),
        (Amount(4), Amount(1), 4),
        (Amount(2), Amount(), 0),
    ],
)
def test_depth_follows_dollars_if_there_are_any_and_calls_if_there_are_no_tokens(
    rollout, blind, depth
):
    cost = MatchedCost(Directive("d", {}, selector="vote"), 10, 0, 8, has_incumbent=False)
    assert cost.controls(rollout, blind).calls == (depth and depth * 10 + 10)


def test_an_incumbent_and_a_judge_that_is_a_model_are_provided_for():
    cost = MatchedCost(
        Directive("d", {}, selector="vote"), 100, 30, 8, has_incumbent=True, grading=Amount(1, 7)
    )
    graded = 200 + 20 + 2.5 * 130 + 2 * 30
    assert cost(Amount(1, 150), BLIND) == Amount(2, 157) * 130 + Amount(2, 107) * graded


def test_a_cheap_finalist_still_needs_one_attempt_of_each_control():
    cost = MatchedCost(
        Directive("d", {}, selector="vote"), 10, 0, 8, has_incumbent=True, grading=Amount(1)
    )
    assert cost.controls(Amount(1, 50), BLIND) == Amount(2, 100) * (10 + 15)
    # With nothing known of a blind attempt, it counts as one call.
    assert cost.controls(Amount(2), Amount()).calls == 20 + 10 + 25
