"""Logged chats are sent as chats, with their tool turns and without their answers."""

import csv
import json
from pathlib import Path

import pytest

from directives import InputError
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare

FILES = Path(__file__).parents[2] / "fixtures" / "files"
MODEL = {"base_url": "http://127.0.0.1:9/v1", "name": "never-called"}
ASKED = {"role": "user", "content": "What is the capital of Peru?"}
CALL = {"name": "lookup", "arguments": '{"country": "Peru"}'}


def experiment(source, settings=None, **data):
    source = str(FILES / source) if isinstance(source, str) else source
    given = {"name": "logs", "data": {"path": source, **data}, "model": MODEL, **(settings or {})}
    return prepare(validate(Config, given))


def about_peru(source, settings=None, **data):
    examples = experiment(source, settings, **data).examples
    return next(example for example in examples if "Peru" in json.dumps(example.task.messages))


def rows_like(row):
    countries = ["Peru", *(f"Land{number}" for number in range(19))]
    return [
        json.loads(json.dumps(row).replace("Peru", country).replace("Lima", f"Lima{at or ''}"))
        for at, country in enumerate(countries)
    ]


def tool_turns(messages):
    """The call and its result, if each has the other's id."""
    asked, calling, result = messages
    (call,) = calling["tool_calls"]
    assert call["id"] == result["tool_call_id"] != ""
    assert (asked["role"], calling["role"], result["role"]) == ("user", "assistant", "tool")
    return call["function"], result["content"]


@pytest.mark.parametrize(
    ("file", "data", "before"),
    [
        ("chat_langchain_dumpd.jsonl", {}, []),
        ("chat_nested_list.jsonl", {}, [{"role": "system", "content": "Be brief."}]),
        ("chat_null_tool_calls.jsonl", {"prompt": "messages"}, []),
        ("chat_extra_fields.jsonl", {"prompt": "messages"}, []),
        ("chat_beside_field.jsonl", {"prompt": "inputs.messages", "answer": "outputs"}, []),
    ],
)
def test_only_the_question_is_sent(file, data, before):
    example = about_peru(file, **data)
    assert list(example.task.messages) == [*before, ASKED]
    assert example.key.answer == "Lima"
    assert "Lima" not in json.dumps(example.task.fields)


def test_a_chat_is_read_alike_from_a_csv(tmp_path):
    rows = list(map(json.loads, (FILES / "chat_langchain_dumpd.jsonl").read_text().splitlines()))
    for spell in (json.dumps, repr):
        with (tmp_path / "chats.csv").open("w", newline="") as file:
            cells = [(spell(row["prompt"]), row["answer"]) for row in rows]
            csv.writer(file).writerows([("prompt", "answer"), *cells])
        assert list(about_peru(tmp_path / "chats.csv").task.messages) == [ASKED]


@pytest.mark.parametrize("columns", [["history", "question"], ["question", "history"]])
def test_a_history_comes_before_the_question(columns):
    messages = about_peru("chat_history_column.jsonl", prompt=columns).task.messages
    assert [message["role"] for message in messages] == ["user", "assistant", "user"]
    assert messages[-1]["content"] == "What is its capital?"


def test_an_empty_history_adds_nothing():
    rows = rows_like({"history": [], "question": ASKED["content"], "answer": "Lima"})
    assert list(about_peru(rows, prompt=["history", "question"]).task.messages) == [ASKED]


def test_a_history_that_a_template_lays_out_is_not_sent_twice():
    template = {"template": {"text": "So far: {{history}}\nNow: {{question}}"}}
    assert len(about_peru("chat_history_column.jsonl", template).task.messages) == 1


@pytest.mark.parametrize(
    ("source", "data", "message"),
    [
        ("chat_user_turns.jsonl", {"prompt": "turns", "answer": "reference"}, "have no roles"),
        ("chat_beside_field.jsonl", {"prompt": "inputs", "answer": "outputs"}, "inputs.messages"),
        ({"prompt": [[ASKED], [ASKED]]}, {}, "several chats"),
        ({"prompt": [ASKED, {"role": "critic", "content": "Hm"}]}, {}, 'turn 2 .* role "critic"'),
        ({"prompt": [ASKED, {"role": "tool", "content": "Lima"}]}, {}, "turn 2 .* no call"),
        (
            {"prompt": [ASKED, {"role": "assistant", "content": [{"toolUse": {}}]}]},
            {},
            "turn 2 .* Bedrock",
        ),
        (
            {"prompt": [{"speaker": "A", "text": "Peru?"}, {"speaker": "B", "text": "Lima"}]},
            {},
            "ends with the key",
        ),
    ],
)
def test_what_is_no_one_chat_is_refused_by_name(source, data, message):
    source = source if isinstance(source, str) else rows_like({**source, "answer": "Lima"})
    with pytest.raises(InputError, match=message):
        experiment(source, **data)


@pytest.mark.parametrize(
    ("file", "data"),
    [
        ("toolcall_langchain_history.jsonl", {}),
        ("toolcall_sharegpt.jsonl", {"prompt": "conversations"}),
    ],
)
def test_logged_files_keep_their_tool_turns(file, data):
    example = about_peru(file, **data)
    assert tool_turns(example.task.messages) == (CALL, "Lima")
    assert example.key.answer == "Lima"


ARGUMENTS = {"country": "Peru"}


@pytest.mark.parametrize(
    "turns",
    [
        [{"role": "assistant", "function_call": CALL}, {"role": "function", "content": "Lima"}],
        [
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "fc", "call_id": "c", **CALL},
            {"type": "function_call_output", "call_id": "c", "output": "Lima"},
        ],
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "t", "name": "lookup", "input": ARGUMENTS}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Lima"}],
            },
        ],
        [
            {"role": "model", "parts": [{"functionCall": {"name": "lookup", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"response": "Lima"}}]},
        ],
        [
            {
                "type": "ai",
                "data": {"content": "", "additional_kwargs": {"tool_calls": [{"function": CALL}]}},
            },
            {"lc": 1, "id": ["langchain", "ToolMessage"], "kwargs": {"content": "Lima"}},
        ],
    ],
    ids=["legacy", "responses", "anthropic", "gemini", "langchain"],
)
def test_each_form_of_tool_turns_is_read(turns):
    rows = rows_like({"prompt": [ASKED, *turns], "answer": "Lima"})
    assert tool_turns(about_peru(rows).task.messages) == (CALL, "Lima")
