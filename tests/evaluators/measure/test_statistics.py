import math
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from evaluators.measure.statistics import (
    bootstrap,
    detectable_lift,
    families_needed,
    p_value,
    smallest_passing_lift,
)

differences = st.lists(st.integers(-16, 16).map(lambda n: n / 16), min_size=1, max_size=60)
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


@pytest.mark.parametrize(
    ("values", "interval", "share"),
    [
        ([3, 1, -1, 0, 2], (-0.20, 2.20), 0.08),
        ([-2, -4, -1, 2, 4], (-2.60, 2.40), 0.60),
        ([5, 5, 0, -2, -2], (-1.60, 4.00), 0.23),
    ],
)
def test_the_bootstrap_gives_the_published_results(values, interval, share):
    result = bootstrap(values)
    assert result.mean == pytest.approx(np.mean(values))
    assert result.ci == pytest.approx(interval, abs=0.2 + 1e-9)
    assert result.share_not_positive == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("jitter", [0, 1e-7], ids=["few distinct values", "all distinct"])
def test_a_large_sample_gives_the_normal_interval(jitter):
    values = [(n % 10 < 3) + n * jitter for n in range(1000)]
    half = 1.96 * math.sqrt(0.3 * 0.7 / 1000)
    assert bootstrap(values).ci == pytest.approx((0.3 - half, 0.3 + half), abs=0.0015)


@quick
@given(differences, st.randoms(use_true_random=False))
def test_the_interval_holds_the_mean_and_ignores_order(values, rng):
    result = bootstrap(values)
    assert min(values) - 1e-9 <= result.ci[0] <= result.mean + 1e-9
    assert result.mean - 1e-9 <= result.ci[1] <= max(values) + 1e-9
    assert bootstrap(rng.sample(values, len(values))) == result


@quick
@given(differences)
def test_p_follows_its_formula(values):
    d = np.array(values)
    if d.mean() <= 0:
        assert p_value(values) == 1
        return
    best = minimize_scalar(
        lambda bet: -np.log1p(bet * d).sum(), bounds=(0, 1), options={"xatol": 1e-10}
    )
    expected = max(NormalDist().cdf(-math.sqrt(-2 * best.fun)), (1 + d.mean()) ** -len(d))
    assert p_value(values) == pytest.approx(expected, rel=1e-3, abs=1e-15)


@quick
@given(differences)
def test_one_more_win_never_raises_p(values):
    assert p_value([*values, 1]) <= p_value(values) + 1e-12


def test_known_values_of_p():
    assert p_value([1] * 6) == pytest.approx(2**-6)
    assert p_value([0.05] * 20) == pytest.approx(1.05**-20)
    # Of 30 wins and 10 losses, the likelihood ratio is that of a coin at 3/4 against a fair one.
    assert p_value([1] * 30 + [-1] * 10) == pytest.approx(NormalDist().cdf(-3.2350), rel=1e-3)


def test_power():
    assert smallest_passing_lift(12, 0.025) == pytest.approx(0.36, abs=0.001)
    assert smallest_passing_lift(5, 0.025) > 1 > smallest_passing_lift(6, 0.025)
    assert smallest_passing_lift(0, 0.025) > 1
    assert detectable_lift(600, 0.025) == pytest.approx(2.8016 * 0.55 / math.sqrt(600), rel=1e-3)
    assert detectable_lift(600, 0.025, min_lift=0.2) == pytest.approx(
        0.2 + 0.8416 * 0.55 / math.sqrt(600), rel=1e-3
    )
    assert detectable_lift(6, 0.025) == 1


@pytest.mark.parametrize("lift", [0.01, 0.1, 0.5, 1.0])
def test_families_needed_is_the_fewest_that_detect_the_lift(lift):
    n = families_needed(lift, 0.025)
    assert detectable_lift(n, 0.025) <= lift <= detectable_lift(n - 1, 0.025)


def test_no_number_of_families_shows_a_lift_that_is_not_there():
    assert families_needed(0, 0.025) is None
    assert families_needed(0.05, 0.025, min_lift=0.1) is None


def test_there_are_ten_thousand_resamples_when_they_are_drawn_in_chunks():
    result = bootstrap([math.sin(n) for n in range(700)])
    assert result.share_not_positive * 10_000 == pytest.approx(
        round(result.share_not_positive * 10_000), abs=1e-6
    )
    assert 0.4 < result.share_not_positive < 0.6
