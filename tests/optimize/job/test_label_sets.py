"""`judge=labels` compares sets of classes, and `judge=label` points to it."""

import asyncio

import pytest

from directives import InputError
from evaluators.measure.judging.judges import build_judge
from evaluators.measure.judging.label_sets import classes_in
from evaluators.scoring.answers import normalize
from evaluators.scoring.attempt import Attempt
from tests.optimize.job.test_chat_forms import experiment

FILES = [
    ("multilabel_joined.csv", {}),
    ("multilabel_list.jsonl", {}),
    ("multilabel_labelstudio.csv", {"prompt": "text", "answer": "topic"}),
]
LABELS = ("billing", "delivery", "fraud", "food, drink and more")


@pytest.mark.parametrize(("file", "data"), FILES)
def test_the_whole_set_is_right_in_any_order(file, data):
    prepared = experiment(file, {"judge": "labels"}, **data)
    assert prepared.template.labels == ("billing", "delivery", "fraud")
    judge = build_judge(prepared.config.judge, prepared.examples)
    example = next(row for row in prepared.examples if "Nairobi" in row.task.prompt)
    replies = [example.key.answer, "Delivery; billing", "billing", "billing, delivery, fraud"]
    scores = [
        asyncio.run(judge(example.task, Attempt(reply), example.key, "")) for reply in replies
    ]
    assert [score.value for score in scores] == [1, 1, 0, 0]


@pytest.mark.parametrize(("file", "data"), FILES)
def test_label_points_to_labels(file, data):
    with pytest.raises(InputError, match="judge=labels"):
        experiment(file, {"judge": "label"}, **data)


def test_a_task_is_protected_in_each_class_of_its_set():
    settings = {"judge": "labels", "gate": {"protect": ["billing"]}}
    (tasks,) = experiment("multilabel_joined.csv", settings).protected.slices.values()
    assert len(tasks) == 15


def test_label_takes_any_one_of_a_list_if_told_to():
    prepared = experiment("multilabel_list.jsonl", {"judge": {"kind": "label", "any_of": True}})
    assert prepared.template.labels == ("billing", "delivery", "fraud")


@pytest.mark.parametrize(
    ("reply", "classes"),
    [
        ("fraud and billing.", "billing, fraud"),
        ("- **fraud**\n- billing", "billing, fraud"),
        ('["fraud", "billing", "fraud"]', "billing, fraud"),
        (
            '```json\n{"reason": "no delivery", "labels": ["fraud", "billing"]}\n```',
            "billing, fraud",
        ),
        ("It is not about delivery.\n\nLabels:\n1. fraud\n2. billing", "billing, fraud"),
        ("It was charged twice. The answer is billing, fraud.", "billing, fraud"),
        ("food, drink and more, fraud", "food, drink and more, fraud"),
        ("None.", "none"),
        ("[]", "none"),
        ('{"labels": []}', "none"),
        ("billing, not fraud", None),
        ("billing or fraud", None),
        ("billing, weather", None),
        ("I doubt that it is billing and fraud", None),
    ],
)
def test_a_reply_gives_a_set_only_where_it_lists_one(reply, classes):
    assert normalize("labels", reply, LABELS) == classes


def test_a_stray_full_stop_or_wide_letters_make_no_new_class():
    keys = ["billing", "billing.", "\uff46raud", "fraud, billing"]
    rows = [{"prompt": f"Ticket {n}: {keys[n % 4]}", "answer": keys[n % 4]} for n in range(20)]
    assert classes_in(experiment(rows, {"judge": "labels"}).examples, ()) == ("billing", "fraud")
