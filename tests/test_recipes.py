"""The recipes of docs/promoted.md, run as they are printed."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import directives
from directives.store import Store
from tests.support.command import beatblind
from tests.support.hosted import Hosted
from tests.support.planted import overrides, planted, serving
from tests.support.scripted import ScriptedServer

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
        code.replace('"gpt-6.1-terra"', '"reflector"'), names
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


def test_the_anthropic_sdk(monkeypatch):
    model = {"provider": "anthropic", "name": "claude-haiku-5-5", "api": "anthropic"}
    Store().promote(directives.Directive("router", {"system": "Route."}, settings={"model": model}))
    with ScriptedServer(Hosted(lambda model, turns: str(turns))) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "unused-by-the-endpoint")
        reply = recipe("The Anthropic SDK")["route"]("My card?")
    assert reply == str([("system", "Route."), ("user", "My card?")])


@pytest.mark.skipif(not shutil.which("node"), reason="it needs Node.js")
def test_typescript_fills_the_export_as_python_fills_the_request():
    texts = {
        "system": "Be exact. " * 200,
        "examples": '{"user": "{{prompt}} stays", "assistant": "{{shop}}"}',
        "template": '{"shop": {{shop}}} {{prompt}}',
    }
    settings = {"model": {"provider": "openai", "name": "gpt-6-luna", "max_tokens": 50}}
    directive = Store().promote(directives.Directive("router", texts, settings=settings))
    beatblind("promoted", "export", "router", "--format", "request", "--to", "router.json")
    values = {"prompt": 'My "card" $& {{{shop}}}\n\\ é', "shop": "{{{prompt}}}"}
    code = re.search(r"```ts\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    untyped = re.sub(r": (Record<string, string>|string)\)", ")", code)
    call = f"console.log(JSON.stringify(requestFor({json.dumps(values)})));"
    Path("route.mjs").write_text(untyped + call)
    printed = subprocess.run(["node", "route.mjs"], capture_output=True, text=True, check=True)
    expected = directive.request(values["prompt"], {"shop": values["shop"]})
    assert json.loads(printed.stdout) == expected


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
