"""A user's own registry prompt is measured with its settings, and keeps them and its shape."""

from pathlib import Path

import pytest

import directives
from directives import BeatblindError, Directive, InputError
from directives.store import Store
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from optimize.views.mlflow.registration import register
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind
from tests.support.planted import overrides, planted, serving

pytestmark = [
    pytest.mark.usefixtures("mlruns"),
    pytest.mark.filterwarnings("error::directives.store.EditedWarning"),
]

CHAT = [
    {"role": "developer", "content": "PLAYBOOK: route the ticket."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "0"},
    {"role": "user", "content": "Ticket: {{ ticket }}"},
]
SCHEMA = {"type": "object", "properties": {"answer": {"type": "number"}}}
SETTINGS = {
    "provider": "openai",
    "model_name": "worker",
    "temperature": 0.2,
    "max_tokens": 333,
    "top_p": 0.9,
    "stop_sequences": ["END"],
}


def users_prompt(template=CHAT, model_config=SETTINGS):
    open_client().register_prompt(
        "router", template, response_format=SCHEMA, model_config=model_config
    )


def latest():
    return open_client().get_prompt_version_by_alias("router", "latest")


def model_of(**typed):
    return validate(Config, {"base": "prompts:/router/1", **typed}).model


def test_a_promotion_is_measured_with_the_prompts_settings_and_keeps_them(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused-by-the-endpoint")
    users_prompt()
    endpoint, sent = planted(kinds=1, ease=-30, gain=60), []
    complete = endpoint._complete

    def answer_the_last_turn(request):
        sent.append(request)
        messages = request["messages"]
        return complete(request | {"messages": [messages[0], messages[-1]]})

    endpoint._complete = answer_the_last_turn
    Path("new.md").write_text("PLAYBOOK: RULE-0")
    with serving(endpoint) as url:
        arguments = [
            word
            for word in overrides(endpoint, url, (0, 0, 20))
            if not word.startswith(("base=", "model.name=", "seeds="))
        ]
        tickets = Path("tickets.jsonl")
        tickets.write_text(tickets.read_text().replace('"prompt":', '"ticket":'))
        done = beatblind(
            "gate", *arguments, "base=prompts:/router/1", "directive=new.md", "model.max_tokens=99"
        )
    assert "Promoted as" in done.stdout, done.stdout + done.stderr
    measured = [request for request in sent if len(request["messages"]) > 1]
    assert len(measured) >= 40
    for request in measured:
        assert (request["model"], request["temperature"]) == ("worker", 0.2)
        assert (request["max_tokens"], request["top_p"], request["stop"]) == (99, 0.9, ["END"])
        assert request["response_format"]["json_schema"]["schema"] == SCHEMA

    promoted = latest()
    assert (promoted.version, promoted.response_format) == (2, SCHEMA)
    assert promoted.model_config == SETTINGS | {"max_tokens": 99}
    assert promoted.format(ticket="My card?") == [
        {"role": "developer", "content": "PLAYBOOK: RULE-0"},
        *CHAT[1:3],
        {"role": "user", "content": "Ticket: My card?"},
    ]
    assert directives.load("prompts:/router") == directives.load("router")

    # The next run may start from the promoted version, and still has all of the user's prompt.
    again = prepare(validate(Config, {"base": "prompts:/router", "data": "tickets.jsonl"}))
    assert (list(again.base.texts), again.config.model.max_tokens) == (
        ["system", "examples", "template"],
        99,
    )

    assert beatblind("promoted", "rollback", "router").returncode == 0
    assert (latest().version, latest().template, latest().response_format) == (3, CHAT, SCHEMA)


def test_what_is_typed_overrides_the_prompts_settings():
    users_prompt(model_config=SETTINGS | {"base_url": "http://127.0.0.1:9/v1", "stream": True})
    assert (model_of().provider, model_of().name) == ("openai", "worker")
    assert model_of().base_url == "https://api.openai.com/v1"
    assert model_of(model="openai").params == {"top_p": 0.9, "stop": ["END"]}
    typed = {"name": "other", "temperature": 1, "response_format": None}
    model = model_of(model={**typed, "params": {"top_p": None, "seed": 1}})
    assert model.model_dump(include=set(typed)) == typed
    assert (model.params, model.max_tokens) == ({"stop": ["END"], "seed": 1}, 333)
    with pytest.raises(InputError, match=r"model\.name is not set"):
        model_of(model="groq")
    with pytest.raises(InputError, match="has a response_format, which the embedded model"):
        model_of(model="local")


def test_a_model_on_an_unknown_provider_is_not_replaced_by_the_embedded_one():
    users_prompt(model_config={"provider": "bedrock", "model_name": "some/model"})
    with pytest.raises(InputError, match=r'runs on "some/model".*model\.base_url'):
        model_of()


def test_a_text_prompt_stays_a_text_with_its_settings():
    users_prompt("Sort {{ticket}}.")
    texts = {"system": "Sort {{ticket}}.", "examples": '{"user": "Hi", "assistant": "0"}'}
    directive = Store().promote(Directive("router", texts, ("examples",)))
    register(Store(), "router")
    assert (latest().version, latest().format(ticket="this")) == (2, "Sort this.")
    assert (latest().response_format, latest().model_config) == (SCHEMA, SETTINGS)
    assert directives.load("prompts:/router") == directive


def test_a_version_that_would_drop_the_users_input_is_not_registered():
    users_prompt([CHAT[0], {"role": "user", "content": "{{ticket}}"}])
    Store().promote(Directive("router", {"system": "From a file."}))
    with pytest.raises(BeatblindError, match=r"takes \{\{ticket\}\}.*base=prompts:/router/1"):
        register(Store(), "router")
    assert latest().version == 1
