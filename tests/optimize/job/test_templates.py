"""A template is filled rightly, or refused before any call."""

import json
import re
from pathlib import Path

import pytest

from directives.compose import compose_opening
from directives.errors import InputError
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer

FILES = Path(__file__).parents[2] / "fixtures" / "files"
PERU = "What is the capital of Peru?"


def sent(**settings):
    """The messages of the task about Peru, under the base."""
    model = {"base_url": "http://127.0.0.1:9/v1", "name": "worker"}
    given = {"data": {"path": FILES / "capitals.csv"}, "model": model, **settings}
    experiment = prepare(validate(Config, given))
    task = next(example.task for example in experiment.examples if "Peru" in example.task.prompt)
    messages = compose_opening(experiment.base.texts, task.messages, task.fields)
    return [(message["role"], message["content"]) for message in messages]


@pytest.mark.parametrize(
    ("setting", "name", "remedy"),
    [
        ("template", "template_single_braces.md", "Write {{country}}"),
        ("base", "base_single_braces.md", "Write {{country}}"),
        ("judge.rubric", "rubric_single_braces.md", "Write {{country}}"),
        ("template", "template_filter.md", "{{ country | trim }} is an expression"),
        ("judge.rubric", "template_jinja_if.md", "{% if country %} is a Jinja statement"),
    ],
)
def test_the_command_stops_before_any_call(setting, name, remedy):
    judge = ["judge=rubric"] * (setting == "judge.rubric")
    with ScriptedServer(lambda body: "Lima") as server:
        model = ["model=openai", f"model.base_url={server.url}", "model.name=worker"]
        data = f"data.path={FILES / 'capitals.csv'}"
        done = beatblind("optimize", data, *model, *judge, f"{setting}={FILES / name}")
    assert (done.returncode, server.requests) == (2, [])
    assert f"{setting}: line 1" in done.stderr and remedy in done.stderr


@pytest.mark.parametrize("setting", ["base", "template"])
@pytest.mark.parametrize(
    "tag",
    [
        *("{country}", "{ Country }", "{country!r}", "{country:>10}", "${country}", "$country"),
        *("%(country)s", "{%- for name in names %}", "{{ country|upper }}"),
        *("{{ country[0] }}", "{{ country.upper() }}", "{{- country -}}", "{{ .Country }}"),
        *("{{ 'a' if country else 'b' }}", "{{ country or 'none' }}", "{{$country}}"),
        *("{{#country}}", "{{^country}}", "{{#if country}}", "{{> footer}}", "{{{country}}}"),
        *("{{! a note }}", "{{\ncountry\n}}", "{{ 1 + country }}", "{{country:Peru}}"),
        *("{country:,.2f}", "{row['country']}", "{country[0]}", "${country:-Peru}"),
        *("%(country)10s", "{retry.feedback}"),
    ],
)
def test_what_would_not_be_filled_is_refused(setting, tag):
    with pytest.raises(InputError, match=f"{setting}: line 2: {re.escape(tag)}"):
        sent(**{setting: {"text": "{{prompt}}\nAbout " + tag}})


@pytest.mark.parametrize(
    "text", ["国家是{country}。", "file_{country}", '{"in": {country}}', "in{{ country|trim }}"]
)
def test_a_variable_is_found_whatever_touches_it(text):
    with pytest.raises(InputError, match=re.escape("Write {{country}}")):
        sent(base={"text": text})


@pytest.mark.parametrize(
    "text",
    [
        'Reply as {"country": {"name": "..."}} or {country: ...}.',
        r"End with \boxed{country}, \frac{{a+b}}{2} or Answer: {answer}.",
        r"Write P_{country} and \frac{1}{country}.",
        "It costs $5, or 10% {at most}. Keep ${x} and {# this #}.",
    ],
)
def test_other_braces_are_text(text):
    assert sent(base={"text": text}) == [("system", text), ("user", PERU)]


def test_a_backslash_keeps_a_tag_as_text():
    (system, _) = sent(base={"text": r"In {{country}}, teach \{% if x %} and \{{ x | e }}."})
    assert system[1] == "In Peru, teach {% if x %} and {{ x | e }}."


def test_a_pipelines_own_variables_stay():
    Path("agent.py").write_text("def run(task, prompts):\n    return prompts['draft']\n")
    given = {
        "data": {"path": FILES / "capitals.csv"},
        "worker": {"function": "agent.py:run"},
        "base": {"draft": {"text": "About {country}. {% if x %}"}},
        "reflector": {"base_url": "http://127.0.0.1:9/v1", "name": "writer"},
    }
    assert prepare(validate(Config, given)).base.texts["draft"] == "About {country}. {% if x %}"


def test_a_chat_in_a_file_is_read_as_a_chat():
    system, task = ("system", "Be brief."), ("user", "Name the capital of Peru.")
    data = {"path": FILES / "capitals.csv", "prompt": "country"}
    assert sent(base=str(FILES / "base_chat.json"), data=data) == [system, task]
    turns = [system, ("user", "Mali?"), ("assistant", "Bamako"), ("user", "{{prompt}}")]
    chat = [{"role": role, "content": content} for role, content in turns]
    Path("chat.json").write_text(json.dumps({"messages": chat}))
    assert sent(base="chat.json") == [*turns[:3], ("user", PERU)]


@pytest.mark.parametrize(
    "chat",
    [
        '[{"role": "system", "content": "Be brief."},]',
        '```json\n[{"role": "system", "content": "Be brief."}]\n```',
        "[{'role': 'system', 'content': 'Be brief.'}]",
        '[{"role": "system"}]',
    ],
)
def test_a_broken_chat_is_not_sent_as_text(chat):
    Path("chat.json").write_text(chat)
    with pytest.raises(InputError, match="looks like a chat"):
        sent(base="chat.json")
