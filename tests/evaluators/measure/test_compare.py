from dataclasses import replace

import pytest

from directives import Directive
from evaluators.measure.compare import Pairing, compare
from evaluators.measure.statistics import bootstrap, p_value
from evaluators.models.backend import Reply
from evaluators.models.usage import Usage
from evaluators.scoring.attempt import Score
from tests.support.rollouts import pool_of, rollout

TASKS = [f"t{n}" for n in range(8)]
# One draw in four passes, so k attempts under the check selector score k/4, at 10, 17.5, 22.5 and
# 25 tokens.
POOL = pool_of(
    *(
        rollout(task, int(n == 0), check=int(n == 0), answer=str(n))
        for task in TASKS
        for n in range(4)
    )
)


def compared(tokens, *, k=1, selector="check", pool=POOL, incumbent=None, rollouts=None):
    rollouts = rollouts or [rollout(task, 1, tokens=tokens) for task in TASKS]
    return compare(Pairing(Directive("d", {}, k=k, selector=selector), rollouts, pool, incumbent))


def figures(control):
    return pytest.approx((control.k, control.score, control.cost_ratio, control.lift.mean))


def test_each_control_is_raised_to_the_candidates_cost():
    result = compared(19)
    assert figures(result.controls["blind"]) == (1, 0.25, 10 / 19, 0.75)
    assert figures(result.controls["random@k"]) == (2.3, 0.575, 1, 0.425)
    assert figures(result.controls["vote@cost"]) == (1.9, 0.475, 1, 0.525)
    assert (result.strongest, result.lift.mean) == ("random@k", pytest.approx(0.425))
    assert (result.n, result.families, result.lost, result.score, result.cost) == (8, 8, 0, 1, 19)
    assert (result.oracle_k, result.oracle) == (2, 0.5)
    assert [control.reaches_cost for control in result.controls.values()] == [False, True, True]


def test_random_at_k_is_never_lowered_and_a_vote_gets_at_least_one():
    result = compared(5, k=3)
    assert figures(result.controls["random@k"]) == (3, 0.75, 4.5, 0.25)
    assert figures(result.controls["vote@cost"]) == (1, 0.25, 2, 0.75)


def test_the_vote_covers_a_cost_that_stopping_early_cannot_reach():
    result = compared(35)
    assert figures(result.controls["random@k"]) == (4, 1, 25 / 35, 0)
    assert figures(result.controls["vote@cost"]) == (3.5, 0.875, 1, 0.125)
    assert [result.controls[name].reaches_cost for name in ("random@k", "vote@cost")] == [
        False,
        True,
    ]


def test_random_at_k_uses_the_candidates_own_selector():
    result = compared(30, k=3, selector="vote")
    assert figures(result.controls["random@k"]) == (3, 0.25, 1, 0.75)
    assert (result.strongest, result.controls["vote@cost"].score) == ("vote@cost", 0.75)


@pytest.mark.parametrize(("tokens", "expected"), [(10, (1, 0.2, 2, 0.8)), (30, (1.5, 0.5, 1, 0.5))])
def test_the_incumbent_is_raised_or_lowered_to_the_cost(tokens, expected):
    steps = {
        k: [rollout(task, score, tokens=20 * k) for task in TASKS]
        for k, score in ((1, 0.2), (2, 0.8))
    }
    assert figures(compared(tokens, incumbent=steps).controls["incumbent"]) == expected


@pytest.mark.parametrize(
    ("candidate_usage", "pooled", "unit", "k"),
    [
        (Usage(1, 10, 10).priced((1, 2)), Usage(1, 10).priced((1, 2)), "usd", 3),
        (Usage(1, 10, 10).priced((0, 0)), Usage(1, 10).priced((0, 0)), "tokens", 2),
        (Usage(1, 10, 10), Usage(1, 10).priced((1, 2)), "tokens", 2),
        (Usage(1, 10, 10), Usage(1, unreported_calls=1), "attempts", 1),
    ],
)
def test_cost_is_in_dollars_if_all_are_priced_else_tokens_else_attempts(
    candidate_usage, pooled, unit, k
):
    pool = pool_of(*(rollout("a", 0, usage=pooled) for _ in range(4)))
    result = compared(0, pool=pool, rollouts=[rollout("a", 1, usage=candidate_usage)])
    assert (result.unit, result.controls["vote@cost"].k) == (unit, pytest.approx(k))


def test_the_analyst_and_the_check_are_cost_and_the_judge_is_not():
    plain = rollout("a", 1)
    shot = replace(plain.chosen, check=Score(1, usage=Usage(1, 5)))
    work = replace(plain.work, shots=(shot,), critiques=(Reply("", Usage(1, 7)),))
    full = replace(plain, work=work, grade=Score(1, usage=Usage(1, 1000)))
    assert (full.cost("tokens"), full.cost("attempts"), full.usage.calls) == (22, 2, 3)


def test_repeats_and_families_are_averaged_and_not_counted():
    rows = [
        ("a", "f", 0, 1),
        ("a", "f", 1, 0),
        ("b", "f", 0, 0),
        ("c", "f", 0, 0.25),
        ("d", "g", 0, 1),
    ]
    candidate_rollouts = [
        rollout(task, score, family=family, repeat=repeat) for task, family, repeat, score in rows
    ]
    result = compared(
        0,
        rollouts=candidate_rollouts,
        pool=pool_of(*(replace(made, grade=Score(0.5)) for made in candidate_rollouts)),
    )
    lift = result.controls["blind"].lift
    assert (result.n, result.families, result.score) == (4, 2, 0.625)
    assert (lift.n, lift.mean, lift.task_mean, lift.spread) == (2, 0.125, -0.0625, 0.375)
    assert (lift.ci, lift.p) == (bootstrap([-0.25, 0.5]).ci, p_value([-0.25, 0.5]))


def test_an_outage_drops_the_task_from_every_arm_and_the_candidates_own_also_count_against_it():
    candidate_rollouts = [
        rollout("kept", 1),
        rollout("own", 0, lost="hung"),
        rollout("pool", 1),
        rollout("both", 0, lost="hung"),
    ]
    pool = pool_of(
        rollout("kept", 0.25),
        rollout("own", 1),
        rollout("pool", 0, lost="x"),
        rollout("both", 0, lost="x"),
    )
    result = compared(0, rollouts=candidate_rollouts, pool=pool)
    blind = result.controls["blind"]
    assert (result.n, result.lost, blind.lift.mean) == (1, 3, 0.75)
    assert (blind.with_losses.n, blind.with_losses.mean) == (
        3,
        pytest.approx((0.75 - 1 - 0.25) / 3),
    )


def test_a_task_that_the_incumbent_lost_is_dropped_too():
    steps = {1: [rollout(task, 0, lost="down" if task == "t0" else "") for task in TASKS]}
    result = compared(10, incumbent=steps)
    assert (result.n, result.lost, result.controls["incumbent"].with_losses) == (7, 1, None)


def test_nothing_is_compared_when_every_task_is_lost():
    assert compared(0, rollouts=[rollout("t0", 0, lost="down")]) is None


def test_blind_is_one_attempt_and_equal_controls_are_quoted_as_random_at_k():
    result = compared(10)
    assert {(control.k, control.score) for control in result.controls.values()} == {(1, 0.25)}
    assert result.strongest == "random@k"


def test_a_control_that_saturates_at_exactly_the_cost_is_not_raised_further():
    pool = pool_of(*(rollout("a", 1, check=1) for _ in range(3)))
    assert compared(0, pool=pool, rollouts=[rollout("a", 1)]).controls["random@k"].k == 1


def test_a_candidate_that_cost_nothing_is_matched_by_one_attempt():
    result = compared(0, rollouts=[rollout("t0", 0, usage=Usage())])
    assert {(control.k, control.cost_ratio) for control in result.controls.values()} == {(1, 1)}


def test_float_error_is_no_lift():
    pool = pool_of(rollout("a", 0.3))
    assert compared(0, pool=pool, rollouts=[rollout("a", 0.1 + 0.2)]).lift.mean == 0


def test_steered_is_the_share_of_rollouts_with_any_steered_attempt():
    plain = rollout("t0", 1)
    retried = replace(
        plain, work=replace(plain.work, shots=(plain.chosen, replace(plain.chosen, steered=True)))
    )
    assert compared(0, rollouts=[retried, rollout("t1", 1)]).steered == 0.5
