"""Where a text may come from, and the template of the user message."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import directives
import evaluators
import optimize
from directives import InputError
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from optimize.views.mlflow.store import open_client
from tests.support.planted import UNUSED_URL, settings, simulate
from tests.support.planted_agents import InProcessTools, checked

ROWS = [
    {"question": f"Ticket T-{number:05}?", "plan": f"P{number}", "answer": "1"}
    for number in range(40)
]


def planned(**given):
    defaults = {
        "data": {"path": ROWS, "prompt": "question"},
        "model": {"name": "m", "base_url": UNUSED_URL},
    }
    return optimize.run(**defaults | given, dry_run=True, quiet=True).best.texts


@pytest.mark.parametrize(
    "source", ["runs/x/best", "./runs/x/best/", "runs/x/best/system.md", "my prompts", "p.j2"]
)
def test_a_string_that_names_a_file_or_a_folder_is_read(source):
    for file in ("runs/x/best/system.md", "my prompts/system.md", "p.j2"):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text("Route it.")
    assert planned(directive=source) == planned(base=source) == {"system": "Route it."}


@pytest.mark.parametrize(
    "source",
    [
        "runs/x/bset",
        "my_texts/v2",
        "runs\\x\\best",
        "~/no/such",
        "https://example.invalid/p",
        "a.md",
    ],
)
def test_a_path_that_leads_nowhere_never_becomes_the_prompt(source):
    with pytest.raises(InputError, match="does not exist"):
        planned(directive=source)


@pytest.mark.parametrize(
    "text",
    [
        "Answer yes/no.",
        "yes/no",
        "good/bad/neutral.",
        "Read README.md",
        "Classify",
        "/no_think",
        "x" * 5000,
        "a/b\nc",
        "",
        "\0",
    ],
)
def test_any_other_string_is_the_text(text):
    assert planned(base=text) == {"system": text}


def test_a_text_that_reads_as_a_path_can_be_marked_as_one():
    assert planned(base={"text": "yes/no"}) == {"system": "yes/no"}


@pytest.mark.usefixtures("mlruns")
def test_registry_prompts_are_taken_wherever_a_text_is():
    client = open_client()
    client.register_prompt("route", "Route it.")
    client.register_prompt("route", "Newer.")
    client.set_prompt_alias("route", "production", 1)
    turns = [
        ("system", "Be brief."),
        ("user", "Hi?"),
        ("assistant", "0"),
        ("user", "Q: {{ question }} on {{plan}}"),
    ]
    client.register_prompt("chat", [{"role": role, "content": words} for role, words in turns])

    assert (
        planned(base="prompts:/route@production")
        == planned(directive="prompts:/route/1")
        == {"system": "Route it."}
    )
    assert (
        planned(base={"route": "prompts:/route"}, worker=lambda task, texts: "")["route"]
        == "Newer."
    )
    sent = directives.Directive("chat", planned(base="prompts:/chat", data=ROWS)).messages(
        fields=ROWS[0]
    )
    assert [(message["role"], message["content"]) for message in sent] == [
        *turns[:3],
        ("user", "Q: Ticket T-00000? on P0"),
    ]
    with pytest.raises(InputError, match='no version or alias "staging"'):
        planned(base="prompts:/route@staging")
    with pytest.raises(InputError, match="takes one text"):
        planned(base={"route": "prompts:/chat"}, worker=lambda task, texts: "")


def worker_requests(endpoint):
    return [request["messages"] for request in endpoint.requests if request["model"] == "worker"]


def test_production_sends_the_template_and_its_examples_as_they_were_measured():
    endpoint = checked(ease=-30, gain=60)
    rows = [endpoint.world.task(number) for number in range(40)]
    rows = [
        {"question": row["prompt"], "plan": "gold {{x}}", "answer": row["answer"]} for row in rows
    ]
    changes = {
        "data": {"path": rows, "prompt": "question"},
        "split": (10, 10, 20),
        "backend": InProcessTools,
    }
    template = {"text": "Plan: {{plan}}\nQ: {{question}}"}
    found = simulate(
        endpoint, **changes, template=template, surface="examples", gate={"enabled": False}
    )
    assert all(
        message["content"].startswith("Plan: gold {{x}}\nQ: Give")
        for sent in worker_requests(endpoint)
        for message in sent
        if message["role"] == "user" and len(sent) > 1
    )

    with_examples = replace(found.best, texts=found.details["candidates"][1]["texts"])
    sent = [with_examples.messages(row["question"], {"plan": row["plan"]}) for row in rows]
    assert len(sent[0]) > 4
    assert sum(request in worker_requests(endpoint) for request in sent) >= 8


def test_a_template_evolves_only_when_named_and_reaches_an_agent():
    endpoint, seen = checked(kinds=1, ease=-30, gain=60, insight=1, noise=0, forget=0), []
    endpoint.world.__dict__["reflect"] = lambda request, rng: "RULE-0 {{prompt}}"
    result = simulate(endpoint, split=(10, 10, 20), surface="template", backend=InProcessTools)
    assert result.verdict == "promoted"
    assert directives.load("router").evolved == {"template": "RULE-0 {{prompt}}"}

    evaluators.run("router", "Hello", worker=lambda task, texts: seen.append(task.prompt) or "1")
    assert seen == ["RULE-0 Hello"]
    assert prepare(
        validate(Config, settings(endpoint, template={"text": "{{prompt}}"}))
    ).template.surfaces == ("system",)


@pytest.mark.parametrize(
    ("template", "data", "message"),
    [
        (
            "Plan: {{plan}}",
            {"path": ROWS, "prompt": "question"},
            'never shows the column "question"',
        ),
        (
            "Plan: {{plan}}",
            [row | {"prompt": row["question"]} for row in ROWS],
            'never shows the column "prompt"',
        ),
        ("No braces.", ROWS, 'never shows the column "prompt"'),
        ("{{question}} {{answer}}", ROWS, "names no public field"),
    ],
)
def test_a_template_that_drops_the_task_or_shows_its_key_is_refused(template, data, message):
    with pytest.raises(InputError, match=message):
        planned(template=template, data=data)


@pytest.mark.parametrize("as_cell", [list, json.dumps])
def test_a_template_lays_out_the_last_turn_of_a_chat_and_keeps_its_image(as_cell):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    chat = [
        {"role": "user", "content": "Hi"},
        {"role": "user", "content": [{"type": "text", "text": "This?"}, image]},
    ]
    sent = directives.Directive("a", {"template": "Q: {{prompt}}"}).messages(
        chat, {"prompt": as_cell(chat)}
    )
    assert sent == [
        chat[0],
        {"role": "user", "content": [{"type": "text", "text": "Q: This?"}, image]},
    ]
