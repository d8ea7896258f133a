"""Allowing for many comparisons at once."""

from collections.abc import Sequence


def q_values(p_values: Sequence[float]) -> list[float]:
    """Benjamini-Hochberg: the i-th smallest of m gets the least of p(j) * m / j over j >= i, and at most 1.

    Among the comparisons with q <= x, the expected share of false discoveries is at most x. That holds for tests
    that are independent or positively dependent, as tests against one shared pool tend to be.
    """
    if not p_values:
        return []
    from scipy.stats import false_discovery_control  # late, because the import takes a second

    return [float(q) for q in false_discovery_control(list(p_values), method="bh")]
