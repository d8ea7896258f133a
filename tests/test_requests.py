"""Production sends, through the providers' own SDKs, the request that the gate measured."""

import json
from pathlib import Path

import anthropic
import openai
import pytest

import directives
import optimize
from directives import Directive, InputError
from optimize.views.exports import as_request
from optimize.views.usage import lines_to_use
from tests.support.format_samples import without_tracking
from tests.support.hosted import Hosted, parts_of
from tests.support.scripted import ScriptedServer, error

RULES = "Answer with the ticket's number. " + "Keep \\{{braces}} and be exact. " * 150
EXAMPLES = "\n".join(
    json.dumps({"user": f"Ticket {number} {{{{prompt}}}}", "assistant": f'{{"n": {number}}}'})
    for number in (901, 902)
)
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ROWS = [{"prompt": f"Ticket {n}", "shop": f"shop {n % 3}", "answer": {"n": n}} for n in range(30)]
MODELS = {
    "chat": {"provider": "openai", "name": "gpt-6-luna"},
    "responses": {"provider": "openai", "name": "gpt-6-luna", "api": "responses"},
    "anthropic": {"provider": "anthropic", "name": "claude-haiku-5-5"},
}


def number_if_told(model, turns):
    is_told = turns[0][1].startswith("Answer with")
    return f'{{"n": {turns[-1][1].split()[-1] if is_told else -1}}}'


def promote(server, model):
    with without_tracking():
        result = optimize.run(
            name="tickets",
            base={"text": "Read the ticket. " * 250},
            directive={"text": RULES},
            texts={"examples": {"text": EXAMPLES}},
            template={"text": "From {{shop}}: {{prompt}}"},
            data={"test": ROWS},
            judge="json",
            model={**model, "base_url": server.url, "response_format": SCHEMA},
            gate={"repeats": 1},
            quiet=True,
        )
    assert result.verdict == "promoted", result.reason
    return directives.load("tickets")


def send(server, api, request):
    if api == "anthropic":
        with anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="x") as client:
            return client.messages.create(**request).content[0].text
    with openai.OpenAI(base_url=server.url, api_key="x") as client:
        if api == "responses":
            return client.responses.create(**request).output_text
        return client.chat.completions.create(**request).choices[0].message.content


def filled(exported, values):
    text = json.dumps(exported["request"])
    for name, slot in exported["slots"].items():
        text = text.replace(slot, values[name])
    return json.loads(text)


@pytest.mark.parametrize("api", MODELS)
def test_what_the_sdk_sends_is_what_the_gate_sent(api):
    hosted = Hosted(number_if_told)
    with ScriptedServer(hosted) as server:
        directive = promote(server, MODELS[api] | {"params": {"reasoning_effort": "low"}})
        measured = [(request.path, request.body) for request in server.requests]
        hosted.billed.clear()
        request = directive.request("Ticket 7", {"shop": "shop 1"})
        assert send(server, api, request) == '{"n": 7}'
        sent = server.requests[-1]
        send(server, api, directive.request("Ticket 5000", {"shop": "shop 9"}, api=api))
    assert (sent.path, sent.body) in measured
    assert hosted.refusals == []
    tokens = {kind: count for (_, kind), count in hosted.billed.items()}
    assert tokens["read"] > 50 * (tokens["fresh"] + tokens["written"])  # also for a new task
    exported = json.loads(as_request(directive, None))
    assert exported["api"] == api
    assert filled(exported, {"prompt": "Ticket 7", "shop": "shop 1"}) == sent.body
    names = {"prompt": "Ticket 7", "fields": {"shop": "shop 1"}}
    exec("\n".join(lines_to_use(directive)), names)
    assert names["request"] == request


def test_what_the_endpoint_turned_down_in_the_test_is_left_out_in_production():
    hosted = Hosted(number_if_told)
    with ScriptedServer(hosted) as server:
        directive = promote(server, {"provider": "azure", "name": "my-deployment"})
        assert hosted.refusals
        hosted.refusals.clear()
        send(server, "chat", directive.request("Ticket 7", {"shop": "shop 1"}))
    *measured, sent = (request.body for request in server.requests)
    assert (sent in measured, hosted.refusals) == (True, [])


def test_a_gateway_that_refuses_cache_marks_is_sent_none():
    hosted = Hosted(number_if_told)

    def gateway(body):
        if "prompt_cache_breakpoint" in json.dumps(body):
            return error(400, "Unknown parameter: 'prompt_cache_breakpoint'.")
        return hosted(body)

    with ScriptedServer(gateway) as server:
        directive = promote(server, MODELS["chat"])
        assert send(server, "chat", directive.request("Ticket 7", {"shop": "a"})) == '{"n": 7}'


def stored(texts, **model):
    settings = {"provider": "openai", "name": "gpt-6-luna", "max_tokens": 50, **model}
    return Directive("tickets", texts, settings={"model": settings})


def marked(request):
    """The words up to the cache mark."""
    text = ""
    for _, _, part in parts_of(request):
        text += part["text"]
        if part.keys() & {"prompt_cache_breakpoint", "cache_control"}:
            return text
    return None


LONG = "Be exact. " * 200


@pytest.mark.parametrize(
    ("texts", "model", "prefix"),
    [
        ({"system": LONG}, {}, LONG),
        ({"system": LONG + "For {{shop}}, be kind."}, {}, LONG + "For "),
        ({"system": "For {{shop}}: " + LONG}, {}, None),
        ({"template": LONG + "{{prompt}}"}, {}, LONG),
        ({"system": "Be exact."}, {}, None),
        ({"system": LONG}, {"cache_marks": False}, None),
        ({"system": LONG}, {"name": "gpt-5.5"}, None),
        ({"system": LONG}, {"provider": "vllm"}, None),
        ({"system": LONG}, {"provider": "openrouter", "name": "anthropic/claude-haiku-5.5"}, LONG),
    ],
)
def test_the_mark_ends_what_no_task_changes(texts, model, prefix):
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    chat = [*(earlier if "system" in texts else []), {"role": "user", "content": "Ticket 7"}]
    directive = stored(texts, **model)
    request = directive.request(chat, {"shop": "a"})
    assert marked(request) == prefix
    words = "".join(part["text"] for _, _, part in parts_of(request))
    assert words == "".join(turn["content"] for turn in directive.messages(chat, {"shop": "a"}))


def test_fields_that_the_sdk_does_not_know_and_named_variables_arrive(monkeypatch):
    monkeypatch.setenv("GATEWAY", "0123456789")
    params = {"top_k": 5, "api_key": "env:GATEWAY"}
    directive = stored({"system": "Be exact."}, provider="vllm", name="m", params=params)
    with ScriptedServer(["ok"]) as server:
        send(server, "chat", directive.request("env:GATEWAY"))
    sent = server.requests[0].body
    assert (sent["top_k"], sent["api_key"]) == (5, "0123456789")
    assert sent["messages"][-1]["content"] == "env:GATEWAY"
    assert "0123456789" not in as_request(directive, None)


def test_a_request_that_cannot_be_the_measured_one_is_refused():
    default = directives.load("tickets", root=Path(), default="Be exact.")
    with pytest.raises(InputError, match="default_model="):
        default.request("Hi")
    assert default.request("Hi", default_model="m")["model"] == "m"
    with pytest.raises(InputError, match="chat, responses, anthropic"):
        default.request("Hi", api="gemini")
    settings = {"model": {"name": "m"}, "worker": {"tools": ["tools:add"]}}
    with_tools = Directive("sums", {"tools/add": "Adds exactly."}, settings=settings)
    with pytest.raises(InputError, match="pass tools="):
        with_tools.request("Hi")
    tool = {"type": "function", "function": {"name": "add", "description": "Adds."}}
    request = with_tools.request("Hi", api="anthropic", tools=[tool])
    assert request["tools"][0]["description"] == "Adds exactly."
