import pytest

from evaluators.measure.pool import ScoreAndCost
from evaluators.models.usage import Usage
from tests.support.rollouts import pool_of, rollout

TRIAL = ("a", 0)


def draws(*rows):
    return [
        rollout("a", score, check=check, answer=answer, tokens=tokens)
        for score, check, answer, tokens in rows
    ]


def approximately(score, cost):
    return ScoreAndCost(pytest.approx(score), pytest.approx(cost))


def test_one_attempt_is_a_uniform_pick():
    pool = pool_of(*draws((0, 0, "x", 10), (1, 1, "y", 20), (0, 0, "z", 30)))
    assert pool.outcome(TRIAL, "check", 1, "tokens") == approximately(1 / 3, 20)


def test_a_borrowed_first_attempt_gets_a_retrys_cache_discount():
    usages = [
        Usage(1, 10, known_usd=1.0, priced_calls=1, replay_usd=saved) for saved in (0.0, 0.75, 0.75)
    ]
    pool = pool_of(
        *(rollout("a", 0, repeat=at, usage=usage) for at, usage in enumerate(usages)),
        retry_owners=(0, 0, 0),
    )
    for repeat in range(3):
        assert [pool.outcome(("a", repeat), "vote", k, "usd").cost for k in (1, 2, 3)] == [
            1,
            1.25,
            1.5,
        ]


def test_check_stops_at_the_first_pass_and_pays_no_further():
    pool = pool_of(*draws((0, 0, "x", 10), (1, 1, "y", 20), (0, 0, "z", 30)))
    assert pool.outcome(TRIAL, "check", 2, "tokens") == approximately(2 / 3, (30 + 20 + 40) / 3)
    assert pool.outcome(TRIAL, "check", 3, "attempts") == approximately(1, (2 + 1 + 3) / 3)


def test_votes_pay_for_every_attempt_and_never_see_the_grade():
    pool = pool_of(*draws((0, 0, "x", 10), (0, 0, "x", 10), (1, 1, "y", 10)))
    assert pool.outcome(TRIAL, "vote", 3, "tokens") == approximately(0, 30)
    assert pool.outcome(TRIAL, "check_vote", 3, "tokens") == approximately(1, 30)
    assert [pool.oracle(TRIAL, k) for k in (1, 2, 3)] == pytest.approx([1 / 3, 2 / 3, 1])


def test_draws_made_until_a_pass_are_never_voted_on_or_reordered():
    pool = pool_of(*draws((0, 0, "x", 10), (0, 0, "y", 10), (1, 1, "z", 10)), full_depth=2)
    assert pool.outcome(TRIAL, "check", 2, "tokens") == approximately(0, 20)
    assert pool.outcome(TRIAL, "check", 3, "tokens") == approximately(1, 30)
    assert pool.oracle(TRIAL, 3) == 0
    with pytest.raises(ValueError, match="bias"):
        pool.outcome(TRIAL, "vote", 3, "tokens")


def test_a_first_attempt_under_other_settings_stays_first():
    pool = pool_of(*draws((0, 0, "x", 10), (1, 1, "y", 10), (0, 0, "z", 10)), exchangeable=False)
    assert [pool.outcome(TRIAL, "check", k, "tokens").score for k in (1, 2, 3)] == [0, 0.5, 1]
    assert (
        pool_of(*draws((1, 1, "x", 10)), exchangeable=False)
        .outcome(TRIAL, "check", 1, "tokens")
        .score
        == 1
    )


def test_state_that_is_overwritten_leaves_only_the_last_attempt():
    pool = pool_of(*draws((1, 0.5, "x", 10), (0, 0, "y", 10)), keeps_best=False)
    assert pool.outcome(TRIAL, "check", 2, "tokens").score == 0.5


def test_a_lost_draw_takes_its_trial_out():
    pool = pool_of(rollout("a", 1), rollout("a", 0, lost="down"), rollout("b", 1), rollout("b", 1))
    assert [pool.holds((task, 0)) for task in "abc"] == [False, True, False]
