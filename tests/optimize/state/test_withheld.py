"""Users commit the promoted folder, so rows reach it only in a text that passed."""

from pathlib import Path

import pytest

import directives
from directives.examples import WorkedExample, write_examples
from directives.store import Store
from optimize.gate.promotion import use_proven
from optimize.state.ledger import Ledger
from tests.support.planted import planted, simulate
from tests.support.refiled import refiled

ROW = "Mrs Okafor of 12 Elm Street wants her money back."
GOOD = f"PLAYBOOK: {' '.join(f'RULE-{kind}' for kind in range(8))}. As in: {ROW}"
EXAMPLES = write_examples([WorkedExample(ROW, "FINAL ANSWER: 1")])


def committed():
    return "".join(path.read_text() for path in Path("promoted").rglob("*") if path.is_file())


def gate(endpoint, text, **changes):
    return simulate(endpoint, split=(0, 0, 60), directive={"text": text}, **changes)


def test_chosen_examples_that_are_not_proven_leave_no_train_row():
    result = simulate(refiled(), split=(50, 50, 100), surface="examples")
    assert (result.verdict, "routing code" in result.best.texts["examples"]) == ("not_proven", True)
    assert "routing code" not in committed()


@pytest.mark.parametrize(
    "changes",
    [
        {"directive": {"text": f"As in: {ROW}"}},
        {"directive": {"text": EXAMPLES}, "surface": "examples"},
        {"directive": {"text": "Be good."}, "current": {"text": f"As in: {ROW}"}},
        {"directive": {"text": "Be good."}, "base": {"text": f"As in: {ROW}"}},
    ],
)
def test_no_text_of_a_look_that_did_not_pass_is_stored_and_it_repeats_with_no_call(changes):
    endpoint = planted(gain=0, harm=0)
    first = simulate(endpoint, split=(0, 0, 20), **changes)
    calls = endpoint.calls.total()
    again = simulate(endpoint, split=(0, 0, 20), **changes)
    assert (first.verdict, again.gate, again.best) == ("not_proven", first.gate, first.best)
    assert (endpoint.calls.total(), "Okafor" in committed()) == (calls, False)


def test_an_open_look_stores_no_text_and_resumes_without_its_journal():
    endpoint = planted()
    cut = gate(endpoint, GOOD, budget={"calls": 125})
    assert (cut.verdict, "Okafor" in committed()) == ("inconclusive", False)
    result = gate(endpoint, GOOD)
    assert (result.verdict, result.gate["look"]) == ("promoted", 1)
    assert directives.load("router").text == GOOD


def test_a_text_that_passed_waits_whole_for_promoted_use():
    assert gate(planted(), GOOD, gate={"promote": False}).verdict == "proven"
    ledger = Ledger(Store(), "router")
    assert ledger.looks()[0].base == {"system": "PLAYBOOK: route the ticket."}
    assert use_proven(ledger, None) == 1
    assert directives.load("router").text == GOOD


def test_a_withheld_text_is_still_known_when_it_is_tried_on_more_rows():
    endpoint = planted(gain=0, harm=0)
    simulate(endpoint, split=(0, 0, 10), directive={"text": ROW})
    assert gate(endpoint, ROW).gate["look"] == 2
