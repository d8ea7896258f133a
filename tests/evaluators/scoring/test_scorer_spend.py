"""What MLflow's judges spend, in a whole job."""

import pytest
from mlflow.entities import Feedback
from mlflow.genai import scorer

from tests.evaluators.scoring.test_scorers import SPENT, spending
from tests.support.planted import EASY, planted, scripted, simulate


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


def test_a_search_leaves_the_gate_its_share_of_it():
    @scorer
    def paid(outputs, expectations):
        return Feedback(value=0.9 * (expectations["expected_response"] in outputs), metadata=SPENT)

    result = simulate(
        scripted(lambda request, number: f"```\nRULE-0, take {number}\n```", **EASY),
        split=(30, 30, 40),
        judge=paid,
        model={"price": [0.001, 0.001]},
        reflector={"price": [0.001, 0.001]},
        search={"max_calls": 3000, "patience": 1000},
        gate={"repeats": 1},
        budget={"usd": 4},
    )
    assert result.verdict == "promoted", result.reason
    assert result.spend["usd"] <= 4
