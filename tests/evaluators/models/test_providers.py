"""Each provider's rules, against mocks that follow its docs or its reported errors."""

import asyncio
import json
from pathlib import Path

import pytest
from pydantic import BaseModel, ConfigDict, ValidationError

from directives import InputError
from evaluators.models.backend import EndpointError, Request
from evaluators.models.cache import ReplyCache
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter
from evaluators.models.model import Draw, Model, connect
from evaluators.tasks.task import Task
from evaluators.workers.chat import ChatWorker
from evaluators.workers.config import WorkerConfig
from evaluators.workers.worker import Brief
from optimize.cli.overrides import compose_config
from optimize.job.config import Config, validate
from tests.support.scripted import Response, ScriptedServer, completion, error
from tests.support.tool_loop import add, call, play

KEY = "test-Zq81mNv7Lw0Ty5Rb2Hd9"
SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
CLOSED = {
    "type": "object",
    "properties": {"a": {"type": "string"}},
    "required": ["a"],
    "additionalProperties": False,
}


def with_model(server, job, role="worker", cache=None, **settings):
    """What `job` returns, and what the user was told."""
    notes = []

    async def run():
        config = ModelConfig(**{"name": "m", "base_url": server.url, **settings})
        model = Model(
            role, config, connect(config, Path()), Gateway(Meter(), cache, 4, notes.append)
        )
        try:
            return await job(model)
        finally:
            await model.backend.close()

    return asyncio.run(run()), notes


def asking(text="q", times=1):
    async def job(model):
        return [
            await model.ask([{"role": "user", "content": text}], Draw("search", str(n)))
            for n in range(times)
        ]

    return job


@pytest.mark.parametrize(
    ("provider", "url", "variable"),
    [
        ("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
        ("azure", "https://mine.openai.azure.com/openai/v1", "AZURE_OPENAI_API_KEY"),
        ("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
        ("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    ],
)
def test_a_preset_knows_its_address_and_sends_its_key_through_a_tool_loop(
    monkeypatch, provider, url, variable
):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com/")
    monkeypatch.setenv(variable, KEY)
    config = validate(Config, compose_config([f"model={provider}", "model.name=m"]))
    assert config.model.base_url == config.reflector.base_url == url
    with ScriptedServer([completion(None, tool_calls=[call()]), "5"]) as server:
        assert play({"provider": provider, "base_url": server.url, "api": "chat"}).output == "5"
    assert [sent.headers["Authorization"] for sent in server.requests] == [f"Bearer {KEY}"] * 2


def test_azure_without_an_address_says_where_to_put_it(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(InputError, match=r"model: .*AZURE_OPENAI_ENDPOINT"):
        validate(Config, {"model": {"provider": "azure", "name": "m"}})


@pytest.mark.parametrize(
    ("of_message", "of_call"),
    [
        ({}, SIGNED),
        ({"reasoning_content": "Add them."}, {}),
        ({"reasoning_content": ""}, {}),
        ({"reasoning_details": [{"type": "reasoning.encrypted", "data": "abc", "index": 0}]}, {}),
    ],
)
def test_what_must_be_sent_back_is_sent_back_also_from_the_cache(of_message, of_call):
    calls, down = [call(**of_call), call(id="c2")], [True]

    def strict(body):
        if len(body["messages"]) == 1:
            return completion(None, tool_calls=calls, **of_message) if "tools" in body else "ok"
        if down:
            return error(401, f"Interrupted: {down.pop()}")
        assert body["messages"][1] == {
            "role": "assistant",
            "content": None,
            "tool_calls": calls,
            **of_message,
        }
        return completion("5", **of_message)

    def attempt(model):
        task, brief = (
            Task("t", ({"role": "user", "content": "2 + 3?"},), {}),
            Brief({}, Draw("search"), 0.7),
        )
        return ChatWorker(model, WorkerConfig(tools=[add])).attempt(task, brief)

    with ScriptedServer(strict) as server:
        cache = ReplyCache()
        with pytest.raises(EndpointError, match="Interrupted"):
            with_model(server, attempt, cache=cache)
        made, _ = with_model(server, attempt, cache=cache)
    assert [len(sent.body["messages"]) for sent in server.requests if "tools" in sent.body] == [
        1,
        4,
        4,
    ]
    assert made.messages[-1] == {
        "role": "assistant",
        "content": "5",
        **of_message,
    }  # which a retry sends again


def test_reasoning_is_not_kept_where_there_are_no_tools():
    with ScriptedServer([completion("5", reasoning_content="Hmm.")]) as server:
        assert play({"base_url": server.url}, tools=()).messages == (
            {"role": "assistant", "content": "5"},
        )


def test_reasoning_that_uses_up_the_cap_is_a_cut_off_reply_and_passes_the_probe():
    limit = error(
        400, "Could not finish the message because max_tokens or model output limit was reached."
    )
    with ScriptedServer([limit, "4", limit]) as server:
        (first, second), _ = with_model(server, asking(times=2), cache=ReplyCache())
    assert (first.text, second.status, second.usage.completion_tokens) == ("4", "cut_off", 2048)


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "Failed to call a function. Please adjust your prompt.", code="tool_use_failed"),
        error(500, "error parsing tool call: raw='insufficient credits', err=invalid character"),
        error(
            400, "Failed to generate JSON. Please adjust your prompt.", code="json_validate_failed"
        ),
    ],
)
def test_a_bad_tool_call_that_arrives_as_an_error_is_a_malformed_attempt(answer):
    with ScriptedServer([completion(None, tool_calls=[call()]), answer]) as server:
        made = play({"base_url": server.url})
    assert (made.status, made.usage.calls, len(server.requests)) == ("malformed", 2, 2)


@pytest.mark.parametrize(
    "words",
    [
        "invalid temperature: only 1 is allowed for this model",
        "invalid temperature: only 0.6 is allowed for this model",
        "`temperature` and `top_p` cannot both be specified for this model. Please use only one.",
    ],
)
def test_a_refused_temperature_is_dropped_for_the_whole_tool_loop(words):
    with ScriptedServer([error(400, words), completion(None, tool_calls=[call()]), "5"]) as server:
        assert play({"base_url": server.url, "params": {"top_p": 0.9}}).output == "5"
    assert [("temperature" in sent.body, sent.body["top_p"]) for sent in server.requests[1:]] == [
        (False, 0.9)
    ] * 2


def test_a_null_temperature_is_never_sent_by_any_role():
    with ScriptedServer([completion(None, tool_calls=[call()]), "5"]) as server:
        settings = [f"model.base_url={server.url}", "model.name=m", "model.temperature=null"]
        config = validate(Config, compose_config(settings))
        play(config.model.model_dump())
    assert (config.analyst.temperature, config.reflector.temperature) == (None, None)
    assert ["temperature" in sent.body for sent in server.requests] == [False, False]


def test_ollama_gets_a_small_context_unless_one_is_typed():
    async def context(model):
        return model.config.context

    with ScriptedServer([]) as server:
        given = [
            {"provider": "ollama"},
            {"provider": "ollama", "context": 32_000},
            {"provider": "vllm"},
        ]
        assert [with_model(server, context, **changes)[0] for changes in given] == [
            4096,
            32_000,
            32_000,
        ]


@pytest.mark.parametrize(
    ("text", "counted", "warned"), [("word ", 4096, 1), ("word ", 8000, 0), ("शब्द ", 8000, 0)]
)
def test_a_prompt_that_was_cut_silently_is_warned_of_once(text, counted, warned):
    with ScriptedServer(lambda body: completion("4", usage=(counted, 1))) as server:
        _, notes = with_model(server, asking(text * 8000, times=3))
    assert ["OLLAMA_CONTEXT_LENGTH" in note and "model.context" in note for note in notes] == [
        True
    ] * warned


@pytest.mark.parametrize(
    "words",
    [
        "the prompt is longer than the context length currently available to the "
        "model; shorten the prompt",
        "'max_tokens' is too large: 4096. This model's maximum context length is 4096 tokens.",
    ],
)
def test_an_overflow_is_told_in_the_servers_words_and_stops_only_a_reflector_that_never_fits(words):
    with ScriptedServer(lambda body: error(400, words)) as server:
        replies, (note,) = with_model(server, asking(times=5))
        with pytest.raises(
            EndpointError, match=r"reflector\.max_tokens.*reflector\.context"
        ) as stopped:
            with_model(server, asking(times=5), "reflector")
    assert {reply.status for reply in replies} == {"overflow"}
    assert all(part in note for part in (words, "model.max_tokens", "model.context"))
    assert words in str(stopped.value)
    with ScriptedServer(["fits", *[error(400, words)] * 4]) as server:
        assert len(with_model(server, asking(times=5), "reflector")[0]) == 5


def test_headers_come_from_variables_and_are_neither_shown_nor_hashed(monkeypatch):
    monkeypatch.setenv("GATE", f"Bearer {KEY}")
    monkeypatch.setenv("TEAM", "support-routing-team")
    with ScriptedServer(
        [completion(None, tool_calls=[call()]), f"{KEY} support-routing-team"]
    ) as server:
        plain = [f"model.base_url={server.url}", "model.name=m"]
        headers = ["model.headers_env.cf-aig-authorization=GATE", "model.headers_env.X-Team=TEAM"]
        with_headers, without = (
            validate(Config, compose_config(arguments)).model
            for arguments in (plain + headers, plain)
        )
        assert play(with_headers.model_dump()).output == "[key] support-routing-team"
        monkeypatch.delenv("GATE")
        with pytest.raises(InputError, match=r"headers_env\.cf-aig-authorization names is not set"):
            play(with_headers.model_dump())
    assert [sent.headers["cf-aig-authorization"] for sent in server.requests] == [
        f"Bearer {KEY}"
    ] * 2
    assert with_headers.hashed() == without.hashed()
    assert with_headers.derive({"base_url": "http://127.0.0.1:1/v1"}).headers_env == {}


def test_a_header_that_holds_its_value_is_refused():
    with pytest.raises(InputError, match="must name an environment variable") as refused:
        validate(
            Config, {"model": {"provider": "vllm", "name": "m", "headers_env": {"api-key": KEY}}}
        )
    assert KEY not in str(refused.value)


def test_an_image_has_a_fixed_allowance():
    def estimate(size):
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * size}}
        content = [{"type": "text", "text": "What is it?"}, image]
        return Request([{"role": "user", "content": content}], 0, 1).estimate_prompt_tokens()

    assert 1000 < estimate(10) == estimate(2**20) < 3000


class Team(BaseModel):
    model_config = ConfigDict(extra="forbid")
    a: str


@pytest.mark.parametrize(
    ("given", "schema", "strict"),
    [
        ("schema.json", CLOSED, True),
        (CLOSED | {"required": []}, CLOSED | {"required": []}, False),
        (
            CLOSED | {"properties": {"a": {"type": "object"}}},
            CLOSED | {"properties": {"a": {"type": "object"}}},
            False,
        ),
        (Team, Team.model_json_schema(), True),
        ({"schema": CLOSED, "strict": False}, CLOSED, False),
        (
            {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": CLOSED, "strict": True},
            },
            CLOSED,
            True,
        ),
    ],
)
def test_a_response_format_is_sent_in_openais_form(given, schema, strict):
    Path("schema.json").write_text(json.dumps(CLOSED), encoding="utf-16")
    with ScriptedServer(["{}"]) as server:
        play({"base_url": server.url, "response_format": given}, tools=())
    named = {"name": "reply", "schema": schema, "strict": strict}
    assert server.requests[0].body["response_format"] == {
        "type": "json_schema",
        "json_schema": named,
    }


def test_a_text_that_json_mode_refuses_fails_its_attempt_and_not_the_run():
    refusal = error(
        400, "'messages' must contain the word 'json' in some form, to use 'response_format'."
    )
    with ScriptedServer(lambda body: refusal) as server:
        (reply,), (note,) = with_model(
            server, asking(), cache=ReplyCache(), response_format="json_object"
        )
    assert (reply.status, "must contain the word 'json'" in note) == ("refused", True)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"provider": "vllm", "response_format": "json"}, 'no file "json"'),
        (
            {"provider": "vllm", "response_format": "text", "params": {"response_format": {}}},
            "has both",
        ),
        ({"provider": "local", "response_format": "json_object"}, "response_format does nothing"),
        ({"provider": "local", "api": "responses"}, "api does nothing"),
        ({"provider": "vllm", "function": "a:b"}, "a function replaces"),
        ({"provider": "function"}, "needs a function"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        ModelConfig(name="m", **settings)


def test_a_reported_cost_is_preferred_to_the_price_also_from_the_cache():
    def billed(**more):
        return completion("4", usage={"prompt_tokens": 10, "completion_tokens": 5, **more})

    own_key = billed(cost=0.01, is_byok=True, cost_details={"upstream_inference_cost": 0.2})
    script = ["ok", billed(cost=0.5), own_key, billed(cost={"total": 1}), Response(billed(cost=-1))]
    with ScriptedServer(script) as server:
        cache = ReplyCache()
        for _ in range(2):
            replies, _ = with_model(server, asking(times=4), cache=cache, price=(1, 1))
            assert [reply.usage.usd for reply in replies] == pytest.approx(
                [0.5, 0.21, 15e-6, 15e-6]
            )
