"""A new surface is one entry in the table, and a new proposer is one setting."""

from pathlib import Path

import pytest

import directives
from directives.errors import BeatblindError
from directives.surfaces import SURFACES, Surface
from tests.support.planted import EASY, planted, simulate
from tests.support.planted_endpoint import SEED_DIRECTIVE


class Toy:
    def __init__(self):
        self.assignments = []

    def propose(self, assignment):
        self.assignments.append(assignment)
        return "Follow RULE-0."


def test_a_toy_surface_is_evolved_by_a_toy_proposer_and_promoted(monkeypatch):
    monkeypatch.setitem(SURFACES, "motto", Surface("a motto for an AI worker", "system"))
    endpoint, toy = planted(**EASY), Toy()
    result = simulate(endpoint, surface="motto", seeds=None, search={"proposer": toy})
    assert result.verdict == "promoted"
    assert directives.load("router").texts == {"system": SEED_DIRECTIVE, "motto": "Follow RULE-0."}
    assert {assignment.key for assignment in toy.assignments} == {"motto"}
    seen = {case.example.task.id for assignment in toy.assignments for case in assignment.cases}
    assert set() < seen <= set(result.details["splits"]["train"])
    assert not endpoint.calls["reflector"]


def test_a_proposer_may_be_a_function_in_a_file():
    Path("mine.py").write_text(
        "async def add_rule(assignment):\n    return assignment.text + ' RULE-0'\n"
    )
    # With no luck in it, a text that repeats the rule cannot outscore the first.
    result = simulate(
        planted(**EASY | {"ease": -30, "gain": 60}), search={"proposer": "mine.py:add_rule"}
    )
    assert result.best.text == f"{SEED_DIRECTIVE} RULE-0"


def test_a_proposer_that_returns_no_text_stops_the_run():
    with pytest.raises(BeatblindError, match=r"search\.proposer returned None"):
        simulate(planted(**EASY), search={"proposer": lambda assignment: None})
