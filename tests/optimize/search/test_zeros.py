"""A search in which nothing scores ends early and shows why."""

import json
from itertools import count
from pathlib import Path

import pytest

from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer


def search(reply, *settings):
    """The reflector writes rule 1, rule 2 and so on.

    `reply` gets the worker's system text and the task's number.
    """
    rows = [{"prompt": f"Name city {n}.", "answer": f"id-{n}"} for n in range(80)]
    Path("tasks.json").write_text(json.dumps(rows))
    rules = count(1)

    def answer(body):
        if body["model"] == "reflector":
            return f"```\nFollow rule {next(rules)}.\n```"
        return reply(
            body["messages"][0]["content"], body["messages"][-1]["content"].split()[-1].strip(".")
        )

    with ScriptedServer(answer) as server:
        model = (
            "model=openai",
            f"model.base_url={server.url}",
            "model.name=worker",
            "reflector.name=reflector",
        )
        done = beatblind(
            "optimize",
            "data.path=tasks.json",
            "search.max_calls=400",
            "concurrency=2",
            *model,
            *settings,
        )
    assert done.returncode == 0, done.stderr
    return done.stdout, len(server.requests)


def test_it_shows_a_reply_its_reading_and_the_key(mlruns):
    said, calls = search(lambda system, number: f"The answer is City {number}.")
    assert calls < 400 / 2
    for part in (
        "replies so far scored 0",
        "'The answer is City ",
        "Read as: City ",
        "key:    'id-",
    ):
        assert part in said
    assert "Raise search.max_calls" not in said


@pytest.mark.parametrize(("rule", "settings"), [(2, ()), (12, ["search.patience=400"])])
def test_a_base_that_is_truly_weak_goes_on(mlruns, rule, settings):
    said, _ = search(
        lambda system, number: f"id-{number}" if f"rule {rule}." in system else "No idea.",
        *settings,
    )
    assert "Verdict: promoted" in said
