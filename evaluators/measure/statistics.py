"""Intervals, tests and power for means of bounded scores."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

RESAMPLES = 10_000
ZERO = 1e-12  # float error must not count as a lift
POWER = 0.8
# The spread of the difference between two 0/1 scores on tasks of mixed difficulty.
ASSUMED_SPREAD = 0.55
# The part of its variance that repeats average away.
# A 360M model's spread fell from 0.54 to 0.36 over four.
ASSUMED_NOISE_SHARE = 0.74
# Two texts that are about as good agree on most tasks, so nearly all of their difference is luck.
EQUAL_NOISE_SHARE = 0.93
_NORMAL = NormalDist()
_DRAWS_AT_ONCE = 2_000_000


@dataclass(frozen=True, slots=True)
class Bootstrap:
    mean: float
    ci: tuple[float, float]
    share_not_positive: float  # of the resampled means


def bootstrap(values: Sequence[float], *, seed: int = 0) -> Bootstrap:
    """The 95% percentile interval of the mean, from 10,000 seeded resamples.

    The order of `values` has no effect.
    """
    return _bootstrap(tuple(sorted(values)), seed)


@lru_cache(maxsize=32)
def _bootstrap(values: tuple[float, ...], seed: int) -> Bootstrap:
    rng = np.random.default_rng(seed)
    n = len(values)
    data = np.array(values, dtype=float)
    distinct, counts = np.unique(data, return_counts=True)
    # Counting how often each distinct value is drawn is the same resampling, and far quicker when
    # they are few.
    few = len(distinct) * 10 < n
    rows = max(1, _DRAWS_AT_ONCE // (len(distinct) if few else n))
    sizes = [min(rows, RESAMPLES - start) for start in range(0, RESAMPLES, rows)]
    if few:
        means = np.concatenate(
            [rng.multinomial(n, counts / n, size) @ distinct / n for size in sizes]
        )
    else:
        means = np.concatenate(
            [data[rng.integers(n, size=(size, n))].mean(axis=1) for size in sizes]
        )
    low, high = np.percentile(means, [2.5, 97.5])
    return Bootstrap(float(data.mean()), (float(low), float(high)), float(np.mean(means <= ZERO)))


def score_interval(scores: Sequence[float]) -> tuple[float, float]:
    """95%. Wilson's for scores of 0 or 1, where a bootstrap of all 1s would claim to be certain."""
    if not set(scores) <= {0, 1}:
        return bootstrap(scores).ci
    n = len(scores)
    right = sum(scores)
    z = _NORMAL.inv_cdf(0.975)
    middle = right + z * z / 2
    half = z * math.sqrt(right * (n - right) / n + z * z / 4)
    return (middle - half) / (n + z * z) if right else 0.0, (middle + half) / (
        n + z * z
    ) if right < n else 1.0


def p_value(differences: Sequence[float]) -> float:
    """One-sided, for a mean of differences in [-1, 1] being above zero: max(p1, p2).

    p1 is `likelihood_p`. p2 = (1 + mean)^-n allows for losses too rare to have been seen.
    """
    mean = max(0.0, float(np.mean(differences)))
    return max(likelihood_p(differences), math.exp(-len(differences) * math.log1p(mean)))


def likelihood_p(differences: Sequence[float]) -> float:
    """The p-value of the likelihood-ratio test for a bounded mean.

    It is Phi(-sqrt(2 * max over 0 <= l < 1 of sum ln(1 + l*d))).
    """
    d = np.array(differences, dtype=float)
    if d.mean() <= ZERO:
        return 1.0
    # The sum is concave in l, so its slope changes sign at most once.
    low, high = 0.0, 1 - 1e-12
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if (d / (1 + middle * d)).sum() > 0 else (low, middle)
    return math.erfc(math.sqrt(max(0.0, float(np.log1p(low * d).sum())))) / 2


def spread_after(
    repeats: float, spread: float = ASSUMED_SPREAD, noise_share: float = ASSUMED_NOISE_SHARE
) -> float:
    """The spread of differences between tasks, once each has `repeats` times as many attempts."""
    return spread * math.sqrt(1 - noise_share * (1 - 1 / repeats))


def sign_test(wins: int, losses: int) -> float:
    """The exact one-sided p-value of the sign test. Leave ties out.

    It is the chance of at least `wins` heads in `wins + losses` fair tosses.
    """
    from scipy.special import bdtr

    return float(bdtr(losses, wins + losses, 0.5)) if wins else 1.0


def q_values(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Benjamini-Hochberg.

    The i-th smallest of m gets the least of p(j) * m / j over j >= i, and at most 1.

    Among the comparisons with q <= x, the expected share of false discoveries is at most x. That
    holds for tests that are independent or positively dependent, as tests against one shared pool
    tend to be.
    """
    if not p_values:
        return []
    from scipy.stats import false_discovery_control  # late, because the import takes a second

    return [float(q) for q in false_discovery_control(list(p_values), method="bh")]


def past_margin(difference: float, margin: float) -> float:
    """A difference, shifted so that a loss of `margin` is 0, and scaled to stay at least -1."""
    return (difference + margin) / (1 - margin)


def smallest_passing_lift(n: int, alpha: float) -> float:
    """No observed lift below this passes p2. Above 1, no result at all can pass."""
    return math.expm1(-math.log(alpha) / n) if n else math.inf


def detectable_lift(
    n: int, alpha: float, min_lift: float = 0.0, spread: float = ASSUMED_SPREAD
) -> float:
    """The smallest true lift that `n` families show with 80% power, by the normal approximation."""
    error = spread / math.sqrt(n)
    return min(1.0, _bar(n, alpha, min_lift, error) + _NORMAL.inv_cdf(POWER) * error)


def power(
    lift: float, n: int, alpha: float, min_lift: float = 0.0, spread: float = ASSUMED_SPREAD
) -> float:
    """The chance that `n` families show a true `lift`, by the same approximation."""
    error = spread / math.sqrt(n)
    return _NORMAL.cdf((lift - _bar(n, alpha, min_lift, error)) / error)


def _bar(n: int, alpha: float, min_lift: float, error: float) -> float:
    return max(_NORMAL.inv_cdf(1 - alpha) * error, smallest_passing_lift(n, alpha), min_lift)


def families_needed(
    lift: float, alpha: float, min_lift: float = 0.0, spread: float = ASSUMED_SPREAD
) -> int | None:
    """The fewest families that show a true `lift` with 80% power, or None if no number would."""
    sizes = range(1, 10**9 + 1)
    if lift <= 0 or detectable_lift(sizes[-1], alpha, min_lift, spread) > lift:
        return None
    wanted = min(lift, 1 - ZERO)
    return sizes[
        bisect_left(
            sizes[:-1], True, key=lambda n: detectable_lift(n, alpha, min_lift, spread) <= wanted
        )
    ]
