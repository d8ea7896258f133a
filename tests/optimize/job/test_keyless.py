"""Rows without answer keys: which load, and which are a mistake."""

import asyncio
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.measure.judging.judges import build_judge
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.splits import count_families
from optimize.commands.bench.arms import BenchConfig
from optimize.job.config import Config, validate
from optimize.job.planning.reading import reading, reading_notes
from optimize.job.prepare import prepare
from tests.support.planted import planted, settings
from tests.support.planted_endpoint import SEED_DIRECTIVE

GATE = {"directive": {"text": "Be brief."}}


def rows(count=12, start=0, **columns):
    tasks = (planted().world.task(number) for number in range(start, start + count))
    return [{"prompt": task["prompt"], **columns} for task in tasks]


def experiment(data, kind=Config, **changes):
    data = {"split": (0.25, 0.25, 0.5), **data}
    return prepare(validate(kind, settings(planted(), (0, 0, 0), data=data, **changes)))


def keys(examples):
    return {example.key.answer for example in examples}


@pytest.mark.parametrize(
    "columns", [{}, {"answer": " "}, {"user_id": 7, "createdAt": "2026-01-02", "Timestamp": 5}]
)
@pytest.mark.parametrize("judge", ["numeric", "exact", "json", "f1", "checklist", "tests"])
def test_rows_with_no_keys_can_be_gated_and_score_nothing(columns, judge):
    made = experiment({"path": rows(**columns)}, judge=judge, **GATE)
    assert len(made.examples) == 12 and keys(made.examples) == {""}
    assert reading(made)[-1] == "It has no key." and not list(reading_notes(made))
    example = made.examples[0]
    grade = build_judge(made.config.judge, made.examples)
    for reply in ("", "7"):
        assert asyncio.run(grade(example.task, Attempt(reply), example.key, "gate")).value == 0


def test_a_test_file_may_lack_the_keys_that_the_other_has():
    data = {"path": rows(sum=1, note="x"), "test": rows(start=50, note="y"), "answer": "sum"}
    splits = experiment(data).splits
    assert keys(splits.train) == {"1"} and keys(splits.test) == {""} and len(splits.test) == 12


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"path": rows(team="a")}, 'no column "answer".*"team".*data.answer=null'),
        ({"path": rows(), "answer": "teem"}, 'no column "teem"'),
        ({"path": rows(answer=1), "test": rows(start=50, gold=1)}, '"gold".*gate.labels=80'),
        ({"path": rows(answer=1) + rows(2, 50, answer="")}, "in 2 of the 14 rows.*gate.labels"),
    ],
)
def test_keys_that_may_have_been_lost_by_mistake_are_an_error(data, said):
    with pytest.raises(InputError, match=said):
        experiment(data, **GATE)


def test_saying_that_there_are_no_keys_lets_any_column_be():
    assert keys(experiment({"path": rows(team="a"), "answer": None}, **GATE).examples) == {""}


def test_a_column_that_the_prompt_shows_is_no_key():
    made = experiment({"path": rows(shop="Acme")}, base={"text": "Serve {{shop}}."}, **GATE)
    assert keys(made.examples) == {""}


def test_with_no_answer_column_a_logged_reply_is_neither_key_nor_sent():
    reply = {"role": "assistant", "content": "41"}
    chats = [{"prompt": [{"role": "user", "content": row["prompt"]}, reply]} for row in rows()]
    assert keys(experiment({"path": chats}, **GATE).examples) == {"41"}
    examples = experiment({"path": chats, "answer": None}, **GATE).examples
    assert keys(examples) == {""} and {len(example.task.messages) for example in examples} == {1}


def test_the_plan_warns_when_the_old_prompts_own_replies_are_the_keys():
    turns = {"role": "system", "content": SEED_DIRECTIVE}, {"role": "assistant", "content": "41"}
    asked = ({"role": "user", "content": row["prompt"]} for row in rows())
    chats = [{"prompt": [turns[0], question, turns[1]]} for question in asked]
    (note,) = reading_notes(experiment({"path": chats}, **GATE))
    assert "data.answer=null" in note
    assert not list(reading_notes(experiment({"path": chats, "answer": None}, **GATE)))


def test_a_search_without_keys_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"6 of the 6 train and held-out rows.*teacher\.name"):
        experiment({"path": rows()})


def test_a_bench_needs_every_key():
    with pytest.raises(InputError, match='no column "answer"'):
        experiment({"path": rows()}, BenchConfig)


@pytest.mark.parametrize(
    "saved", [b"\xef\xbb\xbfrefund\r\n\r\n billing \r\n", b'["refund","billing"]']
)
def test_the_classes_may_be_listed_or_in_a_file(saved):
    Path("classes.txt").write_bytes(saved)
    for labels in ("classes.txt", ["refund", "billing"]):
        made = experiment({"path": rows(), "labels": labels}, judge="label", **GATE)
        assert made.template.labels == ("billing", "refund")


@pytest.mark.parametrize(
    ("data", "judge", "said"),
    [
        ({"path": rows()}, "label", r"data\.labels="),
        ({"path": rows(answer="refnud"), "labels": ["refund", "bill"]}, "label", "refnud.*refund"),
        ({"path": rows(), "labels": ["refund", "bill"]}, "exact", "of judge=label"),
        ({"path": rows(), "labels": "missing.txt"}, "label", "missing.txt"),
    ],
)
def test_classes_that_are_unknown_or_do_not_fit_are_an_error(data, judge, said):
    with pytest.raises(InputError, match=said):
        experiment(data, judge=judge, **GATE)


WISHES = [
    "my parcel never came and nobody picks up the phone",
    "please close the account that my late father held",
    "the invoice charges me twice for the same month",
    "where can I download the manual for the old router",
    "your driver left the gate open and the dog ran off",
    "I would like to move to the yearly plan from spring",
]


def filed(greeting, **columns):
    return [{"prompt": f"{greeting},\n{wish}.\nThanks", **columns} for wish in WISHES]


def test_near_copies_without_keys_count_once():
    made = experiment({"path": filed("Hi") + filed("Hello") + filed("Dear team")}, **GATE)
    assert len(made.examples) == 18 and count_families(made.examples) == 6


def test_a_row_is_not_trained_on_if_its_keyless_copy_is_a_test_task():
    others = [{**row, "answer": number} for number, row in enumerate(rows())]
    data = {"path": filed("Hi", answer=99) + others, "test": filed("Hello")}
    splits = experiment(data).splits
    assert keys([*splits.train, *splits.heldout]) == set(map(str, range(12)))


def test_rows_are_not_copies_for_all_lacking_a_key():
    keyed = [{**row, "answer": number} for number, row in enumerate(rows(4))]
    made = experiment({"path": keyed, "test": rows(24, 50)}, **GATE)
    assert count_families(made.examples) == 28
