"""The recipes of docs/promoted.md, run as they are printed."""

import re
from pathlib import Path

import pytest

import directives
from directives.store import Store
from tests.support.planted import overrides, planted, serving

PAGE = Path(__file__).parents[1] / "docs" / "promoted.md"


@pytest.fixture
def endpoint(monkeypatch):
    """It answers rightly if it is given RULE-0, and never otherwise."""
    made = planted(kinds=1, ease=-30, gain=60, insight=1, noise=0, forget=0)
    with serving(made) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused-by-the-endpoint")
        yield made


def recipe(heading):
    code = re.search(rf"### {heading}.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    names = {}
    exec(
        code.replace('"gpt-4.1"', '"reflector"'), names
    )  # the endpoint knows its reflector by name
    return names


def is_right(route, endpoint):
    task = endpoint.world.task(1)
    return route(task["prompt"]).endswith(task["answer"])


def promote(text):
    Store().promote(directives.Directive("router", {"system": text}))


def test_the_openai_sdk(endpoint):
    assert not is_right(recipe("The OpenAI SDK")["route"], endpoint)
    promote("RULE-0")
    assert is_right(recipe("The OpenAI SDK")["route"], endpoint)


def test_pydantic_ai_follows_a_promotion_with_no_restart(endpoint):
    promote("No advice.")
    route = recipe("Pydantic AI")["route"]
    assert not is_right(route, endpoint)
    promote("RULE-0")
    assert is_right(route, endpoint)


@pytest.mark.parametrize("heading", ["The OpenAI SDK", "Pydantic AI"])
def test_a_version_with_examples_is_sent_with_its_system_prompt(endpoint, heading):
    texts = {"system": "RULE-0", "examples": '{"user": "Hi", "assistant": "greeting"}'}
    directive = Store().promote(directives.Directive("router", texts, ("examples",)))
    sent, complete = [], endpoint._complete
    endpoint._complete = lambda request: sent.append(request["messages"]) or complete(request)
    recipe(heading)["route"]("My card?")
    assert sent == [directive.messages("My card?")]


@pytest.mark.usefixtures("mlruns")
def test_a_prompt_from_gepa_is_gated_on_tasks_that_gepa_never_saw(endpoint):
    overrides(endpoint, "", (30, 30, 30))
    names = recipe("Gating a prompt from `gepa`")
    assert (names["result"].verdict, names["result"].gate["n"]) == ("promoted", 30)
    assert directives.load("router").text == names["found"].best_candidate["system"]
    assert endpoint.tickets_shown["reflector"].isdisjoint(
        task[2:] for task in names["result"].details["splits"]["test"]
    )
