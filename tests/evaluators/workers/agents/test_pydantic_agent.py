"""A Pydantic AI agent as a worker, against a server on loopback."""

import json
from dataclasses import dataclass

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import evaluators
from directives import BeatblindError, Directive
from directives.examples import WorkedExample, write_examples
from evaluators.workers.config import WorkerConfig
from evaluators.workers.trace import render_attempt
from tests.support.planted import scripted, simulate
from tests.support.planted_pipeline import look_up, tasks
from tests.support.scripted import ScriptedServer, completion, error


@dataclass
class Place:
    shelf: int


def agent_at(url, **given):
    return Agent(
        OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="unused")), **given
    )


def whole(content, **more):
    body = completion(content, **more)
    body["choices"][0]["index"] = 0
    return body | {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return whole(None, tool_calls=[{"id": "c1", "type": "function", "function": function}])


def play(script, texts, **given):
    with ScriptedServer(script) as server:
        answer = evaluators.run(
            Directive("a", texts), "Where is O-2?", worker=agent_at(server.url, **given)
        )
    return answer, [request.body for request in server.requests]


def test_it_gets_the_texts_beside_its_own_and_reports_its_usage_and_trace():
    examples = write_examples([WorkedExample("And O-1?", "shelf 7")])
    texts = {"system": "Be brief.", "tools/look_up": "Takes an id.", "examples": examples}
    script = [calling("look_up", order="O-2"), whole("shelf 14")]
    answer, sent = play(
        script, texts, system_prompt="You sell.", instructions="Be kind.", tools=[look_up]
    )
    said = [message["content"] for message in sent[0]["messages"]]
    assert said == ["You sell.", "Be kind.", "Be brief.", "And O-1?", "shelf 7", "Where is O-2?"]
    assert sent[0]["tools"][0]["function"]["description"] == "Takes an id."
    assert (answer.output, answer.usage.tokens) == ("shelf 14", 30)
    assert '[call] look_up({"order": "O-2"})\n[result] shelf 14' in render_attempt(
        answer.kept.attempt
    )


def test_one_agent_serves_several_runs_though_each_has_an_event_loop_of_its_own():
    with ScriptedServer(lambda body: whole("shelf 14")) as server:
        agent = agent_at(server.url)
        answers = [
            evaluators.run(Directive("a", {}), "Where?", worker=agent).output for _ in range(3)
        ]
    assert (answers, len(server.requests)) == (["shelf 14"] * 3, 3)


def test_structured_output_is_json():
    answer, _ = play([calling("final_result", shelf=14)], {}, output_type=Place)
    assert json.loads(answer.output) == {"shelf": 14}


def test_exhausted_retries_are_a_failed_attempt_that_is_paid_for():
    answer, sent = play(lambda body: calling("final_result", shelf="top"), {}, output_type=Place)
    assert (answer.kept.attempt.status, answer.usage.tokens) == ("malformed", 15 * len(sent))
    assert answer.kept.attempt.tool_calls[0].failed


def test_a_refused_key_stops_the_run():
    with pytest.raises(BeatblindError, match="bad key"):
        play([error(401, "bad key")], {})


def test_a_function_may_return_its_result():
    with ScriptedServer([whole("shelf 14")]) as server:

        async def solve(task, texts):
            return await agent_at(server.url).run(task.prompt, instructions=texts["system"])

        answer = evaluators.run(Directive("a", {"system": "Go."}), "Where?", worker=solve)
    assert (answer.output, answer.usage.tokens) == ("shelf 14", 15)


def test_agents_that_differ_share_no_cached_attempt():
    def identity(**given):
        return WorkerConfig.model_validate(Agent("test", **given)).identity()

    kinds = [
        {},
        {"instructions": "A"},
        {"instructions": "B"},
        {"system_prompt": "A"},
        {"tools": [look_up]},
    ]
    kinds += [
        {"output_type": Place},
        {"model_settings": {"max_tokens": 5}},
        {"instructions": lambda: "A"},
    ]
    assert len({identity(**given) for given in kinds}) == len(kinds)
    assert all(identity(**given) == identity(**given) for given in kinds)


def test_its_tool_description_evolves_and_is_promoted_at_its_own_temperature():
    def answer(body):
        if (last := body["messages"][-1])["role"] == "tool":
            return whole(last["content"])
        knows = "O-1" in body["tools"][0]["function"]["description"]
        return calling("look_up", order=last["content"].split()[-1].strip("?") if knows else "it")

    endpoint = scripted(lambda request, number: "Takes an id such as O-1.")
    with ScriptedServer(answer) as server:
        agent = agent_at(server.url, tools=[look_up], model_settings={"temperature": 0.9})
        changes = {
            "data": {"path": tasks(24)},
            "split": (6, 6, 12),
            "judge": "exact",
            "gate": {"repeats": 1},
        }
        result = simulate(
            endpoint, **changes, worker=agent, surface="tools", base=None, search={"max_calls": 80}
        )
    assert (result.verdict, *result.best.evolved.values()) == (
        "promoted",
        "Takes an id such as O-1.",
    ), result.reason
    assert {request.body["temperature"] for request in server.requests} == {0.9}
    assert "[result] no such order" in endpoint.world.requests[0]
