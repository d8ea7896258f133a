import json
import random
import re

import jsonschema
import pytest

from directives.errors import InputError
from evaluators.tasks.demo import DEMO_SCHEMA, MAX_DEMO_COUNT, demo_rows

ROWS = demo_rows(500)


def test_ids_and_prompts_are_distinct_up_to_the_largest_count():
    rows = demo_rows(MAX_DEMO_COUNT)
    assert (
        len({row["id"] for row in rows}) == len({row["prompt"] for row in rows}) == MAX_DEMO_COUNT
    )
    assert {tuple(row) for row in rows} == {("id", "prompt", "answer")}


def test_rows_depend_on_neither_the_count_nor_the_global_seed():
    random.seed()
    assert demo_rows(20) == ROWS[:20]


def test_every_answer_passes_the_check_and_stands_in_its_message():
    validator = jsonschema.Draft202012Validator(DEMO_SCHEMA)
    for row in ROWS:
        answer = json.loads(row["answer"])
        assert validator.is_valid(answer)
        assert set(map(str, answer.values())) <= set(re.findall(r"[A-Z][a-z]+|\d+", row["prompt"]))


def test_the_prompt_states_every_key_and_type_that_the_check_demands():
    for key, rule in DEMO_SCHEMA["properties"].items():
        assert all(re.search(rf'"{key}" \([^)]*{rule["type"]}\)', row["prompt"]) for row in ROWS)


def test_some_messages_hold_a_second_number_and_most_do_not():
    distracting = [row for row in ROWS if len(re.findall(r"\d+", row["prompt"])) > 1]
    assert 0 < len(distracting) < len(ROWS) / 2


@pytest.mark.parametrize(
    "reply",
    [
        {"name": "Ben", "city": "Oslo"},
        {"name": "Ben", "city": "Oslo", "quantity": "3"},
        {"name": "Ben", "city": "Oslo", "quantity": 3, "item": "mugs"},
        [{"name": "Ben", "city": "Oslo", "quantity": 3}],
    ],
)
def test_the_check_refuses_other_shapes(reply):
    assert not jsonschema.Draft202012Validator(DEMO_SCHEMA).is_valid(reply)


@pytest.mark.parametrize("count", [-1, MAX_DEMO_COUNT + 1])
def test_a_count_out_of_range_is_refused(count):
    with pytest.raises(InputError, match="Ask for 0 to 10,000"):
        demo_rows(count)
