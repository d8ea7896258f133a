"""Calls as keys, a task's own tools, and descriptions that evolve."""

import asyncio
import json
from pathlib import Path

import pytest

import directives
import evaluators
from directives import Directive, InputError
from directives.examples import write_examples
from evaluators.measure.judging.judges import build_judge
from evaluators.models.backend import ToolCall
from evaluators.scoring.attempt import Attempt
from optimize.search.examples.sources import ExampleMaker
from tests.optimize.job.test_chat_forms import about_peru, experiment, rows_like
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.scripted import ScriptedServer, completion

LIMA = ("book_trip", {"city": "Lima"})


def tool(name, description="Does it."):
    parameters = {"type": "object", "properties": {"order": {"type": "integer"}}}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def sent(name, arguments, call_id="call_1"):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def grade(source, *calls, output="", **data):
    """Of an attempt at the row about Peru."""
    prepared, example = experiment(source, **data), about_peru(source, **data)
    assert prepared.config.judge.kind == "tool_call"
    judge = build_judge(prepared.config.judge, prepared.examples)
    made = tuple(
        ToolCall("x", name, given if isinstance(given, str) else json.dumps(given))
        for name, given in calls
    )
    return asyncio.run(judge(example.task, Attempt(output, tool_calls=made), example.key, "test"))


@pytest.mark.parametrize("file", ["key", "with_words", "legacy"])
def test_a_logged_call_is_the_key_and_its_tools_are_offered(file):
    example = about_peru(f"toolcall_{file}.jsonl", prompt="messages")
    assert example.key.answer == '[{"name": "book_trip", "arguments": {"city": "Lima"}}]'
    assert [offered["function"]["name"] for offered in example.task.tools] == ["book_trip"]
    assert grade(f"toolcall_{file}.jsonl", LIMA, prompt="messages").value == 1


@pytest.mark.parametrize(
    ("calls", "feedback"),
    [
        ([("book_trip", {"city": "Cusco"})], "tools/book_trip: these arguments"),
        ([("book_trip", {"city": "Lima", "days": 3})], "extra: days"),
        ([("book_trip", '{"city": "Lima"')], "no JSON object"),
        ([("cancel", {"city": "Lima"})], "tools/cancel: this call was not wanted"),
        ([LIMA, LIMA], "not wanted"),
        ([], "a call of it is missing"),
    ],
)
def test_other_calls_are_wrong_and_the_feedback_says_how(calls, feedback):
    spelled = '[{"name": "book_trip", "arguments": {"city": "Lima"}}]'
    score = grade("toolcall_key.jsonl", *calls, output=spelled, prompt="messages")
    assert score.value == 0
    assert feedback in score.feedback


def test_calls_match_in_any_order_and_spelling():
    key = [{"name": "a", "arguments": {"n": 1, "on": True}}, {"name": "b", "arguments": {}}]
    rows = rows_like({"prompt": "Peru", "answer": key, "tools": [tool("a"), tool("b")]})
    assert grade(rows, ("b", ""), ("a", '{"on":true,"n":1.0,"note":null}')).value == 1
    assert grade(rows, ("b", {}), ("a", {"n": 1, "on": 1})).value == 0
    assert grade(rows, ("b", {}), ("a", {"n": "1", "on": True})).value == 0


@pytest.mark.parametrize(
    ("schema", "in_key", "right"),
    [
        ({"type": "integer"}, "7", 7),
        ({"type": ["number", "null"]}, "2.50", 2.5),
        ({"type": "boolean"}, "TRUE", True),
        ({"type": "string"}, 10115.0, "10115"),
        ({"type": "array", "items": {"type": "integer"}}, ["1", 2], [1, 2]),
    ],
)
def test_a_key_is_read_in_the_types_that_its_tool_declares(schema, in_key, right):
    offered = tool("a")
    offered["function"]["parameters"]["properties"]["order"] = schema
    key = [{"name": "a", "arguments": {"order": in_key}}]
    rows = rows_like({"prompt": "Peru", "answer": key, "tools": [offered]})
    assert grade(rows, ("a", {"order": right})).value == 1
    assert grade(rows, ("a", {"order": in_key})).value == 0
    assert json.loads(about_peru(rows).key.answer)[0]["arguments"] == {"order": right}


def test_where_the_key_is_words_no_call_is_right():
    key = [{"name": "a", "arguments": {}}]
    rows = rows_like({"prompt": "Peru", "answer": key, "tools": [tool("a")]})
    rows[0]["answer"] = "I cannot help with that."
    assert grade(rows, output="No.").value == 1
    assert grade(rows, ("a", {})).value == 0


def test_lists_of_accepted_values_are_read():
    schema = {"type": "dict", "properties": {"size": {"type": "float", "enum": None}}}
    either = {"size": [1, 2], "unit": ["cm", ""], "style": [{"bold": [True, ""]}, ""]}
    row = {
        "question": [[{"role": "user", "content": "Draw Peru twice."}]],
        "function": [{"name": "draw", "description": "Draws.", "parameters": schema}],
        "ground_truth": [{"draw": either}, {"draw": {"size": [1]}}],
    }
    rows, data = rows_like(row), {"prompt": "question", "answer": "ground_truth"}
    small = ("draw", {"size": 1})
    assert grade(rows, small, ("draw", {"size": 2, "style": {"bold": True}}), **data).value == 1
    assert grade(rows, small, ("draw", {"size": 2, "unit": "m"}), **data).value == 0
    assert grade(rows, ("draw", {"size": 2}), ("draw", {"size": 2}), **data).value == 0
    example = about_peru(rows, **data)
    shown = json.loads(example.key.answer)
    assert shown[0]["arguments"] == {"size": 1, "unit": "cm", "style": {"bold": True}}
    parameters = example.task.tools[0]["function"]["parameters"]
    assert parameters == {"type": "object", "properties": {"size": {"type": "number"}}}


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"answer": "a(order=1)"}, {"judge": "tool_call"}, "as code"),
        ({"answer": "```python\na(order=1)\n```"}, {"judge": "tool_call"}, "as text"),
        ({"answer": "Action: a\nAction Input: 1"}, {"judge": "tool_call"}, "as code"),
        ({"answer": {"order": 1}}, {"judge": "tool_call"}, "JSON, and no call"),
        ({"answer": "Lima"}, {"judge": "tool_call"}, "no key is a call"),
        ({"tools": [tool("b")]}, {}, "not among the row's tools"),
        ({"tools": json.dumps([tool("a")])[:-9]}, {}, "row 1.*not valid JSON, and may be cut off"),
        ({"tools": None}, {"judge": "tool_call"}, "offered no tools"),
        ({}, {"judge": "exact"}, "Use judge=tool_call"),
        ({}, {"model": "local"}, "cannot call any"),
        ({"tools": [tool("a", "For Peru.")]}, {"surface": "tools"}, '"a" in 20 ways'),
    ],
)
def test_what_cannot_be_graded_is_refused_by_name(changes, settings, message):
    row = {"prompt": "Peru", "answer": [{"name": "a", "arguments": {}}], "tools": [tool("a")]}
    with pytest.raises(InputError, match=message):
        prepared = experiment(rows_like(row | changes), settings)
        build_judge(prepared.config.judge, prepared.examples)


def test_tools_that_a_prompt_shows_as_text_are_not_offered_too():
    key = [{"name": "a", "arguments": {}}]
    rows = rows_like({"query": "Peru", "answer": key, "tools": [tool("a")]})
    assert not about_peru(rows, {"judge": "json"}, prompt=["tools", "query"]).task.tools


def test_an_example_shows_its_call_as_a_call():
    example = about_peru("toolcall_key.jsonl", prompt="messages")
    worked = ExampleMaker([example], {}).make(example.task, example.key.answer)
    _, calling, result, _ = Directive("d", {"examples": write_examples([worked])}).messages("Go.")
    (call,) = calling["tool_calls"]
    assert call["function"] == {"name": "book_trip", "arguments": '{"city": "Lima"}'}
    assert result["tool_call_id"] == call["id"]


def test_votes_count_calls_whatever_their_ids_and_words():
    replies = [
        completion("Done.", tool_calls=[sent("a", {"order": 1}, "x")]),
        completion("Done.", tool_calls=[sent("a", {"order": 2}, "y")]),
        completion("Sure.", tool_calls=[sent("a", {"order": 2.0}, "z")]),
    ]
    with ScriptedServer(replies) as server:
        settings = {"model": {"base_url": server.url, "name": "m"}}
        voting = Directive("d", {}, k=3, selector="vote", normalizer="tool_call", settings=settings)
        answer = evaluators.run(voting, "Go.", tools=[tool("a")])
    assert json.loads(answer.output) == [{"name": "a", "arguments": {"order": 2}}]
    assert len(server.requests) == 3


BETTER = "Use it when a parcel came broken."


def desk(body):
    """As a worker, it sends a broken parcel to `replace` only if that tool says so."""
    if body["model"] == "reflector":
        is_for_replace = '"tools/replace"' in body["messages"][0]["content"]
        return f"```\n{BETTER if is_for_replace else 'Says where a parcel is.'}\n```"
    asked = body["messages"][-1]["content"]
    if not asked.startswith("Order"):  # the run's test of the connection
        return "OK"
    tools = {offered["function"]["name"]: offered["function"] for offered in body["tools"]}
    knows = "broken" in asked and "broken" in tools["replace"]["description"]
    call = sent("replace" if knows else "track", {"order": int(asked.split()[1])})
    return completion(None, tool_calls=[call], usage=(100, 10))


def test_one_command_evolves_the_descriptions_of_logged_chats_and_production_sends_them():
    tools, rows = [tool("track"), tool("replace")], []
    for order in range(80):
        name, words = ("track", "is late") if order % 2 else ("replace", "came broken")
        call = sent(name, {"order": order}, f"call_{order * 7919}")
        turns = [
            {"role": "user", "content": f"Order {order} {words}."},
            {"role": "assistant", "content": None, "tool_calls": [call]},
        ]
        rows.append(json.dumps({"messages": turns, "tools": tools}))
    Path("desk.jsonl").write_text("\n".join(rows))
    with ScriptedServer(desk) as server, without_tracking():
        done = beatblind(
            *("optimize", "data.path=desk.jsonl", "data.prompt=messages", "surface=tools"),
            *(f"model.base_url={server.url}", "model.name=worker", "reflector.name=reflector"),
            *("search.max_calls=200", "gate.repeats=1"),
        )
        assert "Promoted as desk v1" in done.stdout, done.stdout + done.stderr
        assert '"desk").request(prompt)' in done.stdout
        answer = evaluators.run("desk", "Order 500 came broken.")
    assert json.loads(answer.output) == [{"name": "replace", "arguments": {"order": 500}}]
    request = directives.load("desk").request("Order 500 came broken.")
    assert request["tools"] == server.requests[-1].body["tools"]
    assert request["tools"][1] == tool("replace", BETTER)
    reflections = [seen.body for seen in server.requests if seen.body["model"] == "reflector"]
    evidence = reflections[1]["messages"][0]["content"]
    assert "[call] track(" in evidence
    assert "tools/replace: a call of it is missing" in evidence
    assert '"parameters"' in evidence
    assert "call_" not in evidence
