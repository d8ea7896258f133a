"""One story that is told with other numbers is one piece of evidence, whatever its keys."""

import random
import string
from collections import Counter

import pytest

from directives import InputError
from directives.store import Store
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from optimize.state.ledger import Ledger
from tests.support.chances import BASE, NEW, Chances, flat


def story(number):
    rng = random.Random(number)
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(20))


def told(stories):
    """A row for each entry, which says the story that it tells. No two rows have one key."""
    return [
        {"id": f"n{at}", "prompt": f"Task {at} {story(number)}", "answer": f"key {at}"}
        for at, number in enumerate(stories)
    ]


class Teller(Chances):
    def reply(self, text, number):
        said, tokens = super().reply(text, number)
        return f"key {number}" if said == "right" else said, tokens


def splits_of(chances, **data):
    return prepare(validate(Config, chances.settings(data=data))).splits


def test_luck_on_a_few_stories_is_no_gain():
    stories = [at // 10 for at in range(200)]
    chances = Teller({BASE: [0] * 200, NEW: [int(number < 3) for number in stories]})
    data = {"path": told(stories), "split": (0, 0, 1)}
    result = chances.gate(data=data)
    assert (result.verdict, result.gate["families"]) == ("not_proven", 20)
    assert any("same story" in note for note in result.details["notes"])
    assert chances.gate(data={**data, "near_copies": False}, name="apart").verdict == "promoted"


def test_rows_keep_their_splits_and_a_story_that_was_trained_on_tests_nothing():
    stories = [*(at // 4 for at in range(80)), *range(100, 160)]
    chances = Teller(flat(len(stories), base=0, new=1))
    splits = splits_of(chances, path=told(stories))
    apart = splits_of(chances, path=told(stories), near_copies=False)
    for ours, theirs in zip(splits.named().values(), apart.named().values(), strict=True):
        assert [row.task for row in ours] == [row.task for row in theirs]

    def stories_of(examples):
        return {stories[int(example.task.id[1:])] for example in examples}

    ledger, used = Ledger(Store(), "sim"), [*splits.train, *splits.heldout]
    ledger.record_use(used)
    fresh = stories_of(ledger.unspoiled(splits.test))
    assert fresh == stories_of(splits.test) - stories_of(used) != stories_of(splits.test)
    assert splits_of(chances, path=told(stories)) == splits


def test_a_search_that_would_leave_no_test_task_says_how_to_keep_stories_together():
    chances = Teller(flat(200, base=0, new=1))
    search = {"directive": None, "reflector": {"name": "reflector"}}
    with pytest.raises(InputError, match=r"data\.family=auto"):
        chances.gate(data={"path": told([at // 10 for at in range(200)])}, **search)
    assert chances.asked == Counter()


def test_an_audit_spoils_no_test_task_through_its_story():
    stories = [*(at // 4 for at in range(80)), *range(100, 160)]
    chances = Teller(flat(len(stories), base=1, new=1))
    chances.audit(**chances.settings(data={"path": told(stories)}), gate={"repeats": 1})
    test = splits_of(chances, path=told(stories)).test
    assert Ledger(Store(), "sim").unspoiled(test) == test
