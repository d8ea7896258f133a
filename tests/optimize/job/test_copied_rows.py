"""Near copies through whole runs, in new projects and in stored format 1's undated ledgers."""

import json
import shutil
from pathlib import Path

import pytest

from directives import InputError
from directives.store import Store
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from optimize.state.ledger import Ledger
from tests.support.planted import settings, simulate
from tests.support.refiled import refiled

RELEASED = Path(__file__).parents[2] / "fixtures" / "formats" / "1-4c44a1d"
SHARES = (0.25, 0.25, 0.5)


def rows(numbers):
    return [refiled().world.task(number) for number in numbers]


def splits_of(path, split=SHARES, **changes):
    given = settings(refiled(), data={"path": path, "split": split}, **changes)
    return prepare(validate(Config, given)).splits


def tickets(examples):
    return {example.key.answer for example in examples}


def homes(splits):
    return list(map(tickets, splits.named().values()))


@pytest.fixture
def released():
    shutil.copytree(RELEASED / "promoted", "promoted")
    return [json.loads(line) for line in (RELEASED / "copies.jsonl").read_text().splitlines()]


def test_copies_count_once_and_the_plan_says_so():
    result = simulate(refiled(), split=(0, 0, 200), directive={"text": "PLAYBOOK: be lucky."})
    assert (result.gate["n"], result.gate["families"]) == (200, 20)
    assert any("count as 20 independent tasks" in note for note in result.details["notes"])


def test_examples_are_not_promoted_for_showing_the_answers_of_their_twins():
    result = simulate(refiled(), split=(50, 50, 100), surface="examples")
    assert result.verdict in ("not_proven", "inconclusive")


def test_a_new_project_keeps_its_splits_once_it_has_a_ledger_and_when_copies_are_added():
    first = rows(number for number in range(200) if number % 10 < 2)
    before = splits_of(first)
    assert list(map(len, homes(before))) == [5, 5, 10]
    simulate(refiled(), data={"path": first, "split": SHARES}, search={"max_calls": 120})
    assert splits_of(first) == before
    assert homes(splits_of(rows(range(200)))) == homes(before)


def test_a_copy_of_a_used_row_is_no_test_task_even_in_another_file():
    used = splits_of(rows(number for number in range(200) if number % 10 < 5)).train
    Ledger(Store(), "router").record_use(used)
    later = splits_of(
        rows(n for n in range(200) if n % 10 >= 5), (0, 0, 1), directive={"text": "x"}
    )
    assert tickets(Ledger(Store(), "router").unspoiled(later.test)) == (
        tickets(later.test) - tickets(used)
    )


@pytest.mark.parametrize("name", ["copied", "renamed"])
def test_an_older_project_keeps_its_splits_and_counts_the_copies_once(released, name):
    (look,) = Ledger(Store(), "copied").looks()
    data = {"path": released, "split": (16, 16, 48)}
    result = simulate(refiled(), name=name, data=data, directive={"text": "PLAYBOOK: another."})
    splits = splits_of(released, (16, 16, 48), name=name)
    assert tuple(example.task.hash for example in splits.test) == look.tasks
    assert result.gate["families"] == len(tickets(splits.test)) < 48


def test_an_older_project_leaves_out_the_test_tasks_whose_twin_was_trained_on(released):
    splits = splits_of(released, (16, 16, 48), name="copied")
    used = [*splits.train, *splits.heldout]
    entry = {"format": 1, "tasks": [example.task.hash for example in used]}
    Path("promoted/_ledger/copied/used-0.json").write_text(json.dumps(entry))
    fresh = Ledger(Store(), "copied").unspoiled(splits.test)
    assert tickets(fresh) == tickets(splits.test) - tickets(used) != tickets(splits.test)


def test_a_search_whose_test_tasks_are_all_twins_of_its_own_is_refused_before_any_call(released):
    endpoint = refiled()
    with pytest.raises(InputError, match="the test split has 0 independent tasks"):
        simulate(endpoint, name="copied", split=(50, 50, 100))
    assert endpoint.calls.total() == 0


def test_other_rows_in_an_older_project_are_split_by_family(released):
    train, heldout, test = homes(splits_of(rows(range(500, 700)), name="fresh"))
    assert test.isdisjoint(train | heldout)
