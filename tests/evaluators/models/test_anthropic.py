"""Anthropic's Messages API, against a stand-in that follows its SDK."""

import pytest
from pydantic import BaseModel, Field

from directives import InputError
from evaluators.models.backend import EndpointError
from evaluators.models.config import ModelConfig
from evaluators.models.usage import Usage
from optimize.job.config import Config, validate
from tests.support.command import beatblind
from tests.support.hosted import Hosted, check_anthropic, claude_fails, claude_says
from tests.support.scripted import ScriptedServer
from tests.support.tool_loop import play

THOUGHT = {"type": "thinking", "thinking": "Add them.", "signature": "c2ln"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "add", "input": {"a": 2, "b": 3}}
FIVE = {"type": "text", "text": "5"}


def claude(server, **settings):
    return {"provider": "anthropic", "name": "claude-haiku-5-5", "base_url": server.url, **settings}


def test_a_tool_loop_sends_its_thinking_back_and_counts_the_caches_tokens(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-0123456789")
    usage = {"input_tokens": 10, "output_tokens": 50}
    usage |= {"cache_read_input_tokens": 2000, "cache_creation_input_tokens": 100}
    calls = claude_says(THOUGHT, USE, USE | {"id": "toolu_2"}, stop_reason="tool_use", usage=usage)
    with ScriptedServer([calls, claude_says(THOUGHT, FIVE)]) as server:
        made = play(claude(server, price=(1, 5, 0.1, 1.25)))
    first, second = server.requests
    check_anthropic(second.body)
    assert (first.path, first.headers["anthropic-version"]) == ("/v1/messages", "2026-10-21")
    assert first.headers["Authorization"] == "Bearer key-0123456789"
    assert first.body["system"] == [{"type": "text", "text": "Be exact."}]
    assert first.body["tools"][0]["input_schema"]["required"] == ["a", "b"]
    assert first.body["cache_control"] == {"type": "ephemeral"}
    assert second.body["messages"][1:] == [
        {"role": "assistant", "content": calls["content"]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": name, "content": [FIVE]}
                for name in ("toolu_1", "toolu_2")
            ],
        },
    ]
    dollars = pytest.approx((20 + 55 * 5 + 2000 * 0.1 + 100 * 1.25) / 1e6)
    assert made.output == "5"
    assert made.usage == Usage(2, 2120, 55, 2000, dollars, 2, cache_write_tokens=100)


class Item(BaseModel):
    count: int = Field(ge=1, description="How many.")


class Order(BaseModel):
    items: list[Item] = Field(max_length=3)
    note: str | None = None


def test_settings_and_a_schema_that_is_not_strict_are_translated():
    params = {"stop": "END", "reasoning_effort": "low", "top_p": 0.9}
    with ScriptedServer(hosted := Hosted()) as server:
        play(claude(server, response_format=Order, params=params, temperature=0), tools=())
    [sent] = (request.body for request in server.requests)
    assert hosted.refusals == []
    assert (sent["stop_sequences"], sent["output_config"]["effort"]) == (["END"], "low")
    item = sent["output_config"]["format"]["schema"]["$defs"]["Item"]
    assert item["properties"]["count"]["description"] == 'How many. {"minimum": 1}'


@pytest.mark.parametrize(
    ("shape", "remedy"),
    [("json_object", "Give response_format a JSON Schema"), ({"type": "object"}, "List its")],
)
def test_a_shape_that_anthropic_cannot_write_is_refused_before_any_call(shape, remedy):
    model = {"provider": "anthropic", "name": "claude-haiku-5-5", "response_format": shape}
    with pytest.raises(InputError, match=f"model: .*{remedy}"):
        validate(Config, {"model": model})


def test_a_chat_with_an_image_and_a_blank_turn_is_translated():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    chat = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": " "},
        {"role": "user", "content": [image]},
    ]
    with ScriptedServer(Hosted()) as server:
        play(claude(server) | {"base_url": server.url.removesuffix("/v1")}, chat, tools=())
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    blocks = [{"type": "text", "text": "Hi"}, {"type": "image", "source": source}]
    assert server.requests[0].path == "/v1/messages"
    assert server.requests[0].body["messages"] == [{"role": "user", "content": blocks}]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (claude_says(THOUGHT, stop_reason="max_tokens"), "cut_off"),
        (claude_says(FIVE, stop_reason="model_context_window_exceeded"), "cut_off"),
        (claude_says(stop_reason="refusal"), "refused"),
        (claude_says(FIVE, stop_reason="schema_enforcement_failed"), "malformed"),
        (claude_says(THOUGHT), "empty"),
        (claude_fails(400, "invalid_request_error", "prompt is too long: 9 > 8"), "overflow"),
        (claude_fails(413, "request_too_large", "Request exceeds the maximum size"), "overflow"),
        (claude_fails(529, "overloaded_error", "Overloaded"), "ok"),
        (claude_fails(429, "rate_limit_error", "Too many requests"), "ok"),
    ],
)
def test_endings(answer, status):
    with ScriptedServer([answer, claude_says(FIVE)]) as server:
        assert play(claude(server), tools=()).status == status


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (claude_fails(401, "authentication_error", "invalid x-api-key"), "ANTHROPIC_API_KEY"),
        (claude_fails(404, "not_found_error", "model: claude-haiku-5-5"), "Set name"),
        (claude_fails(404, "not_found_error", "Not found"), "add api=chat"),
        (claude_fails(400, "invalid_request_error", "Your credit balance is too low"), "credit"),
        (claude_fails(402, "billing_error", "Check your payment details"), "Add credit"),
    ],
)
def test_a_lasting_fault_names_its_remedy(answer, remedy):
    with ScriptedServer([answer]) as server, pytest.raises(EndpointError, match=remedy):
        play(claude(server), tools=())


def test_a_probe_leaves_room_for_a_thinking_budget():
    thinking = "model.params.thinking={type:enabled,budget_tokens:4000}"
    with ScriptedServer(hosted := Hosted()) as server:
        model = ("model=anthropic", "model.name=claude-haiku-4-5", f"model.base_url={server.url}")
        beatblind("probe", *model, thinking)
    assert server.requests
    assert hosted.refusals == []


def test_what_was_measured_by_the_chat_format_keeps_its_hashes_and_its_format():
    now = ModelConfig(provider="anthropic", name="claude-haiku-5-5")
    stored = now.model_dump(exclude={"reasoning_tokens", "cache_marks"}) | {"api": "chat"}
    before = ModelConfig(**stored)
    assert (now.api, now.cap) == ("anthropic", 18_048)
    assert (before.api, before.cap) == ("chat", 2048)
    assert (now.identity, now.hashed()) == (before.identity, before.hashed())
    assert not now.hashed().keys() & {"api", "reasoning_tokens", "cache_marks"}
