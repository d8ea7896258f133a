"""What MLflow's judges spend, in a whole job."""

import pytest

from tests.evaluators.scoring.test_scorers import SPENT, spending
from tests.support.planted import planted, simulate


def gate(seen, **changes):
    return simulate(
        planted(),
        split=(0, 0, 20),
        directive={"text": "Be brief."},
        judge=spending(seen, SPENT),
        model={"price": [0.001, 0.001]},
        gate={"repeats": 1},
        **changes,
    )


def test_it_is_in_the_spend():
    seen = []
    spent = gate(seen).spend["by_role"]["judge"]
    assert spent["usd"] == pytest.approx(0.01 * len(seen)) and len(seen) >= 40


def test_it_is_held_by_the_budget():
    seen = []
    assert gate(seen, budget={"usd": 0.155}).verdict == "inconclusive"
    assert len(seen) <= 15
