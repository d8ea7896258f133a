import pytest

from evaluators.measure.statistics import q_values


@pytest.mark.parametrize(
    ("p_values", "expected"),
    [
        ([], []),
        ([0.03], [0.03]),
        ([0.04, 0.001, 0.03, 0.9], [0.04 * 4 / 3, 0.004, 0.04 * 4 / 3, 0.9]),
        ([0.8, 1.0], [1.0, 1.0]),
    ],
)
def test_q_values_follow_benjamini_and_hochberg_in_the_order_given(p_values, expected):
    assert q_values(p_values) == pytest.approx(expected)
