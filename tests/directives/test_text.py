"""Only a prompt is handed out as one."""

import json

import pytest

import directives
from directives import Directive, InputError
from directives.registry import ID, MANIFEST, registered_id
from directives.store import Store, manifest
from optimize.views.mlflow.registration import register
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind

EXAMPLES = '{"user": "Hi", "assistant": "greeting"}'
NO_PROMPTS = {
    "examples": EXAMPLES,
    "template": "Q: {{prompt}}",
    "refine": "Try harder.",
    "analyst": "Find the fault.",
    "lenses/brief": "Be brief.",
    "skills/refunds": "---\nname: refunds\ndescription: When\n---\n\nCheck the order.",
    "tools/lookup": "Finds an order.",
}


def winner(key):
    surface = key if key.startswith("tools/") else key.partition("/")[0]
    return Store().promote(
        Directive("router", {"system": "Sort.", key: NO_PROMPTS[key]}, (surface,))
    )


@pytest.mark.parametrize("key", NO_PROMPTS)
def test_a_text_that_is_no_system_prompt_is_given_only_by_its_key(key):
    winner(key)
    with pytest.raises(InputError, match=r"no system prompt.*\.messages\(prompt\)"):
        _ = directives.load("router").text
    refused = beatblind("promoted", "export", "router", "--to", "prompt.md")
    assert (refused.returncode, f"--key one of: system, {key}" in refused.stderr) == (2, True)
    assert beatblind("promoted", "export", "router", "--key", key, "--to", "a.md").returncode == 0


def test_a_system_prompt_and_a_step_are_prompts():
    assert Directive("a", {"system": "Sort.", "examples": EXAMPLES}).text == "Sort."
    assert Directive("a", {"system": "", "route": "Route."}, ("route",)).text == "Route."


@pytest.mark.usefixtures("mlruns")
@pytest.mark.filterwarnings("error::directives.store.EditedWarning")
def test_the_registry_holds_the_chat_that_was_measured():
    for key in NO_PROMPTS:
        directive = winner(key)
        prompt = open_client().get_prompt_version("router", register(Store(), "router"))
        assert prompt.format(input="My card?") == directive.messages("My card?")
        assert directives.load("prompts:/router") == directive


@pytest.mark.usefixtures("mlruns")
def test_examples_that_the_last_release_registered_as_text_load_and_can_be_registered_again():
    directive, client = winner("examples"), open_client()
    tags = {
        ID: registered_id(directive),
        MANIFEST: json.dumps({"format": 1, **manifest(directive)}),
        "beatblind.text.0": "Sort.",
    }
    client.register_prompt("router", EXAMPLES, tags=tags)
    assert directives.load("prompts:/router/1") == directive
    for _ in range(2):
        assert "now prompts:/router/2" in beatblind("promoted", "rollback", "router", "1").stdout
    assert client.get_prompt_version("router", 2).format(input="?") == directive.messages("?")
