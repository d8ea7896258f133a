import json
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from optimize.job.config import validate

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


def load(rows, **settings):
    return load_examples(validate(DataConfig, {"path": rows, **settings}))[0]


@pytest.mark.parametrize("needs_answer", [True, False])
def test_the_answer_and_hidden_columns_are_not_public_in_any_spelling(needs_answer):
    Path("tasks.csv").write_text(
        "ID,Body,Question, Answer ,WORKING,topic\n007,One.,Two?,key-1,key-2,maths\n"
    )
    config = DataConfig(path="tasks.csv", prompt=["body", "question"], hidden="working")
    ((example,), _) = load_examples(config, needs_answer=needs_answer)
    assert (example.task.id, example.task.prompt, example.task.fields["topic"]) == (
        "007",
        "One.\n\nTwo?",
        "maths",
    )
    assert "key-" not in repr(example.task)
    assert (example.key.answer, example.key.fields["working"]) == ("key-1", "key-2")


@pytest.mark.parametrize("cell", [CHAT, json.dumps(CHAT)])
def test_a_prompt_may_be_a_chat(cell):
    assert list(load([{"prompt": cell, "answer": "a"}])[0].task.messages) == CHAT


@pytest.mark.parametrize(
    ("pattern", "key"),
    [(r"####\s*(.+)", "1,200"), (r"\d+", "200"), (r"^So (\w+)", "then"), (r"<<.*=(\d+)>>", "4")],
)
def test_the_key_is_the_last_match_of_the_pattern(pattern, key):
    (example,) = load(
        [{"prompt": "p", "answer": "#### 3\r\nSo then <<2+2=4>>\r\n#### 1,200\r\n"}],
        answer_pattern=pattern,
    )
    assert example.key.answer == key and "answer" not in example.task.fields


def test_duplicates_get_ids_of_their_own_and_one_family():
    examples = load(
        [{"prompt": prompt, "answer": "a"} for prompt in ("Same  text", "same text\n", "other")]
    )
    assert len({example.task.id for example in examples}) == 3
    assert examples[0].family == examples[1].family != examples[2].family


def test_named_families_join_through_duplicates_and_blank_names_join_nothing():
    cells = [("a", "x"), ("b", "X."), ("b", "y"), ("c", " Y"), ("d", ""), ("e", " ")]
    examples = load(
        [{"prompt": prompt, "answer": "1", "user": user} for prompt, user in cells], family="user"
    )
    assert [example.family == examples[0].family for example in examples] == [True] * 4 + [
        False
    ] * 2
    assert examples[4].family != examples[5].family


def test_two_files_may_both_number_their_rows_from_one():
    main, test = ([{"id": 1, "prompt": prompt, "answer": "a"}] for prompt in "pq")
    assert [loaded[0].task.id for loaded in load_examples(DataConfig(path=main, test=test))] == [
        "1",
        "test/1",
    ]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (
            "id,prompt,answer\n1,p,a\n1,q,b",
            {},
            'row 3: the id "1" is also that of tasks.csv, row 2',
        ),
        ("prompt,answer\np,a\nq, ", {}, 'row 3: the column "answer" is empty'),
        ("prompt,answer\np,a\n,b", {}, 'row 3: the column "prompt" is empty'),
        ("prompt,answer\n", {}, "no tasks"),
        (
            "prompt,answer\np,a",
            {"answer_pattern": r"\d"},
            "row 2: data.answer_pattern finds nothing",
        ),
        (
            "prompt,answer\np,a: ",
            {"answer_pattern": "a:(.*)"},
            "row 2: data.answer_pattern finds nothing",
        ),
        ("prompt,answer\np,a", {"hidden": "working"}, "working"),
        ("prompt,answer\np,a", {"answer": None}, "data.answer is not set"),
        (
            "prompt,answer\np,a",
            {"prompt": ["prompt", "answer"]},
            "both in the prompt and in the key",
        ),
        (
            "prompt,answer\np,a",
            {"prompt": ["prompt", "Answer"]},
            "both in the prompt and in the key",
        ),
        ("prompt,answer\np,a", {"id": "answer"}, "data.id"),
        (
            'prompt,answer\n"[{""role"": ""boss"", ""content"": ""x""}]",a',
            {},
            "row 2: turn 1 .* each chat message",
        ),
        ("prompt,answer\np,a", {"split": [0.5, 0.5, 0.5]}, "add up to 1"),
        ("prompt,answer\np,a", {"split": [0.5, 0.5]}, "three numbers"),
    ],
)
def test_faults_are_named_with_their_rows(text, settings, message):
    Path("tasks.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load("tasks.csv", **settings)
