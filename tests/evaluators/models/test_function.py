"""A user's own client as the model."""

import time
from pathlib import Path

import openai
import pytest

from directives import BeatblindError, InputError
from evaluators.models.config import ModelConfig
from tests.support.scripted import ScriptedServer, completion, error
from tests.support.tool_loop import call, play


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("evaluators.models.gateway.FIRST_BACKOFF", 0.001)


def through(function, **settings):
    return play({"provider": "function", "function": function, **settings})


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_an_sdks_own_method_runs_a_tool_loop_and_its_errors_are_understood(kind):
    refusals = [error(429, "Slow down."), error(400, "Unsupported parameter: 'max_tokens'.")]
    with ScriptedServer(
        [*refusals, completion(None, tool_calls=[call()], reasoning_content="Add."), "5"]
    ) as server:
        client = kind(base_url=server.url, api_key="none", max_retries=0)
        made = through(client.chat.completions.create, price=(1, 1))
    last = server.requests[-1].body
    assert (made.output, made.usage.tokens, made.usage.usd) == ("5", 30, pytest.approx(30e-6))
    assert (
        last["model"],
        last["max_completion_tokens"],
        last["messages"][2]["reasoning_content"],
    ) == (
        "m",
        2048,
        "Add.",
    )


def test_text_is_a_reply_with_estimated_tokens_and_a_dict_may_give_them():
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    assert through(lambda messages, **settings: "5").usage.estimated_calls == 1
    assert through(lambda messages, **settings: {"content": "5", "usage": usage}).usage.tokens == 9


def test_an_error_of_boto3_is_read_by_its_status():
    class ClientError(Exception):
        response = {"ResponseMetadata": {"HTTPStatusCode": 400}}  # noqa: RUF012

    def converse(messages, **settings):
        raise ClientError(
            "An error occurred (ValidationException): Input is too long for requested model."
        )

    assert through(converse).status == "overflow"


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda messages: "5", r"function of \(messages, \*\*settings\)"),
        (lambda messages, **settings: None, "returned None. Return the reply's text"),
        (lambda messages, **settings: {}["secret-0123456789"], r"raised KeyError: '\[key\]'"),
        (lambda messages, **settings: time.sleep(1), "timed out"),
        ("<__main__:complete>", "cannot be found from here"),
    ],
)
def test_a_function_that_cannot_work_stops_with_the_cause(monkeypatch, function, words):
    monkeypatch.setenv("MY_API_KEY", "secret-0123456789")
    with pytest.raises(BeatblindError, match=words):
        through(function, timeout=0.1 if words == "timed out" else 30)


def test_a_changed_function_is_another_model():
    def hashes(reply):
        Path("client.py").write_text(f"def complete(messages, **settings):\n    return {reply!r}\n")
        config = ModelConfig(function="client.py:complete")
        assert (config.name, through(config.function).output) == ("complete", reply)
        return config.identity, config.hashed()

    assert all(first != other for first, other in zip(hashes("4"), hashes("5"), strict=True))
    with pytest.raises(InputError, match=r"^model\.function: there is no file missing\.py"):
        ModelConfig(function="missing.py:complete").hashed()


def wrapping(client):
    return lambda messages, **settings: client.chat.completions.create(
        messages=messages, **settings
    )


@pytest.mark.parametrize("function_of", [lambda client: client.chat.completions.create, wrapping])
def test_clients_that_differ_only_in_their_url_are_two_models(function_of):
    clients = [
        openai.OpenAI(base_url=f"http://127.0.0.1:9/{path}", api_key="unused") for path in "aab"
    ]
    first, same, other = (ModelConfig(function=function_of(client)).identity for client in clients)
    assert first == same != other


def test_a_client_that_is_made_at_the_first_call_does_not_change_the_model():
    made = "def make():\n    global url\n    url = 'http://127.0.0.1:9'\n"
    Path("lazy.py").write_text(
        f"url = None\n{made}def complete(messages, **settings):\n    return make() or url\n"
    )
    config = ModelConfig(function="lazy.py:complete")
    before = config.identity
    assert (through(config.function).output, config.identity) == ("http://127.0.0.1:9", before)
