import asyncio
import json
from contextlib import nullcontext
from pathlib import Path

import pytest

from evaluators.models.backend import Reply, Request
from evaluators.models.config import ModelConfig
from evaluators.models.http import HttpBackend
from evaluators.models.usage import NO_USAGE
from evaluators.tasks.task import Example, Key, Task, to_messages
from optimize.search.guards import Guards
from optimize.search.proposer import RefusalError
from optimize.search.reflection.replies import read_reply
from tests.support.scripted import ScriptedServer, completion

FIXTURE = Path(__file__).parents[2] / "fixtures" / "reflection_replies.jsonl"
CASES = [json.loads(line) for line in FIXTURE.read_text(encoding="utf-8").splitlines()]
STORY = (
    "A heron stood in the shallow river for an hour and caught seven small silver fish before noon"
)


def example(prompt, answer):
    task = Task("", to_messages(prompt))
    return Example(task, Key(answer), task.id)


def refusal(guards, text, parent="Be brief.", shown=()):
    try:
        guards.check(text, parent, shown)
    except RefusalError as error:
        return error.kind
    return None


async def over_http(url):
    backend = HttpBackend(ModelConfig.model_validate({"name": "reflector", "base_url": url}))
    try:
        return await backend.send(Request([{"role": "user", "content": "Rewrite it."}], 0.7, 100))
    finally:
        await backend.close()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_replies_that_reflectors_really_give(case):
    with ScriptedServer([completion(case["reply"], finish_reason=case["finish_reason"])]) as server:
        reply = asyncio.run(over_http(server.url))
    try:
        text = read_reply(reply, case["parent"])
        Guards(2000, (), ()).check(text, case["parent"])
        outcome = (text, None)
    except RefusalError as error:
        outcome = (None, error.kind)
    assert outcome == (case["new_text"], case["refused_as"])


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("````\nUse:\n```\nx = 1\n```\n````", "Use:\n```\nx = 1\n```"),
        ("```\nUse:\n```\nx = 1\n```\nNo more.\n```", "Use:\n```\nx = 1\n```\nNo more."),
        ("~~~\nState the unit.\n~~~", "State the unit."),
        ("```\nState the unit.", "State the unit."),
        ("Try ```State the unit.``` instead", "State the unit."),
        ("```\nState the unit.\n```\nIt was:\n```\nBe brief.\n```", "State the unit."),
        ('Say "yes" or "no"', 'Say "yes" or "no"'),
    ],
)
def test_the_new_text_is_found_in_other_layouts(reply, text):
    assert read_reply(Reply(reply, NO_USAGE), "Be brief.") == text


def test_the_length_cap_is_inclusive():
    guards = Guards(10, (), ())
    assert [refusal(guards, "x" * size) for size in (10, 11)] == [None, "too long"]


def test_a_fixed_passage_must_survive_in_the_text_that_held_it():
    guards, parent = Guards(200, ["Never give refunds."], ()), "Be kind. Never give refunds."
    assert refusal(guards, "Never give refunds. Be warm.", parent) is None
    assert refusal(guards, "Be kind. Rarely give refunds.", parent) == "fixed"
    assert refusal(guards, "Check the sum.", "Try again.") is None


def test_copying_an_answer_or_a_long_span_is_refused():
    shown = [example(STORY, "Grey Heron")]
    guards = Guards(2000, (), shown)
    assert refusal(guards, "If in doubt, say: grey heron!", shown=shown) == "copied"
    assert refusal(guards, f"Remember that {STORY.upper()}.", shown=shown) == "copied"
    assert refusal(guards, "Count the small silver fish.", shown=shown) is None


def test_a_long_span_of_any_train_task_is_a_copy_but_an_invented_illustration_is_none():
    shown = [example("A table for 4 people, please", '{"people": "4 people"}')]
    guards, parent = Guards(2000, (), [*shown, example(STORY, "7")]), "Give people as JSON."
    assert refusal(guards, STORY, parent, shown) == "copied"
    assert refusal(guards, 'We are 4 people -> {"people": "4 people"}', parent, shown) is None


def test_a_short_train_prompt_may_not_be_pasted_whole():
    guards = Guards(
        2000, (), [example("Who owns account 147?", "Zed"), example("Hello there", "Ana")]
    )
    assert refusal(guards, "Who owns account 147? => Zed") == "copied"
    assert refusal(guards, "Say hello there, and who owns the account.") is None


def test_a_task_in_a_script_without_spaces_may_not_be_pasted_either():
    guards = Guards(
        2000, (), [example("我的银行卡还没有到", "卡片"), example("退款太慢了", "退款")]
    )
    assert refusal(guards, "例如我的银行卡还没有到就是卡片") == "copied"
    assert refusal(guards, "银行卡的问题归卡片") is None


def test_what_the_parent_already_said_is_no_copy():
    shown = [example(STORY, "Grey Heron")]
    assert (
        refusal(
            Guards(2000, (), shown),
            "Name birds in full, as in grey heron.",
            "Say grey heron.",
            shown,
        )
        is None
    )


def test_classes_and_templates_may_be_named():
    train = [example(f"{STORY}, on day {day}", "billing") for day in range(5)] + [
        example("Where is it?", "shipping")
    ]
    guards = Guards(2000, (), train, labels=["shipping"])
    assert refusal(guards, f"Choose billing or shipping. Tasks begin: {STORY}", shown=train) is None
    assert refusal(Guards(2000, (), train), "Choose shipping.", shown=train) == "copied"


@pytest.mark.parametrize(
    ("parent", "text", "refused"),
    [
        ("Answer {question}.", "Answer {question} as {{'a': 1}}.", False),
        ("Answer {question}.", "Answer it.", True),
        ("Answer {question}.", "Answer {question} in {language}.", True),
        ("Answer {question}.", 'Answer {question} as {"a": 1}.', True),
        ('Answer {question} as {"a": 1}.', 'Answer {question} as {"b": 2}.', False),
        ("Answer $question for $5.", "Answer $question.", False),
        ("Answer $question.", "Answer it.", True),
        ("Answer.", 'Answer as {"a": 1}.', False),
    ],
)
def test_a_step_keeps_what_its_pipeline_fills(parent, text, refused):
    with pytest.raises(RefusalError, match="fills") if refused else nullcontext():
        Guards(100, (), ()).check(text, parent, key="answer")


SCHEMA = "city(city_name, population, state_name) state(state_name, area, capital)"
LARGEST = (
    "SELECT city_name FROM city WHERE population = (SELECT MAX(population) FROM city "
    "WHERE state_name = '{}') AND state_name = '{}' LIMIT 1;"
)
QUERIES = [
    example("which city in vermont has most people", LARGEST.format("vermont", "vermont")),
    example(
        "biggest city of all",
        "SELECT city_name FROM city WHERE population = (SELECT MAX(population) FROM city);",
    ),
    *(
        example(
            f"how large is {name}",
            f"SELECT area FROM state WHERE state_name = '{name}' AND area = MAX(area);",
        )
        for name in ("ohio", "utah", "iowa")
    ),
]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"For a largest city write {LARGEST.format('<state>', '<state>')}", None),
        (f"Use a subquery: {QUERIES[1].key.answer}", None),
        (f"For instance {QUERIES[0].key.answer}", "copied"),
        ("Asked which city in Vermont has most people, use a subquery.", "copied"),
    ],
)
def test_keywords_and_the_schema_are_no_copy_but_one_tasks_own_value_is(text, kind):
    guards = Guards(2000, (), QUERIES, given=[SCHEMA])
    assert refusal(guards, text, shown=QUERIES[:2]) == kind
