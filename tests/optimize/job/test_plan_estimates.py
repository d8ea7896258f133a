"""What a plan's estimates rest on, before a run and on a resume."""

import pytest

from directives import InputError
from optimize.state.journal import Journal
from tests.support.planted import planted, simulate


def run(journal, **changes):
    simulate(
        planted(),
        journal=journal,
        **{"split": (10, 20, 30), "search": {"max_calls": 120}, **changes},
    )
    return journal.record.opened.plan


def test_a_first_plan_says_what_it_assumes_and_a_resumed_one_uses_what_was_measured():
    journal = Journal()
    first = run(journal, model={"max_tokens": 90}, k=3)
    spend = journal.record.accounts.spend
    again = run(journal, model={"max_tokens": 90}, k=3)
    assert "assume replies of 90 tokens and all 3 attempts on every task" in first.basis
    assert f"its {spend.calls} calls so far" in again.basis
    assert again.parts["gate"].tokens / again.parts["gate"].calls == pytest.approx(
        spend.tokens / spend.calls
    )
    assert again.sizes == first.sizes


def test_no_estimate_refuses_a_resume_or_takes_held_out_tasks_from_it():
    with pytest.raises(InputError, match="cannot pay for the gate alone"):
        run(Journal(), budget={"calls": 50})
    journal = Journal()
    assert run(journal).sizes == run(journal, budget={"calls": 50}).sizes
