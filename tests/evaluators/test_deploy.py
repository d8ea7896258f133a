"""`evaluators.run`: a promoted directive, played as it was measured."""

import asyncio
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import directives
import evaluators
from directives import InputError
from evaluators import verifier_environment
from tests.support.planted import simulate
from tests.support.planted_agents import ALL_RULES, InProcessTools, checked, look_up
from tests.support.scripted import ScriptedServer


def promote(**changes):
    given = {
        "split": (0, 0, 20),
        "directive": {"text": ALL_RULES},
        "backend": InProcessTools,
        **changes,
    }
    result = simulate(checked(ease=-30, gain=60), **given)
    assert result.verdict == "promoted", result.reason


def test_it_plays_the_stored_k_selector_normalizer_and_model_and_writes_nothing():
    promote(
        k=3, selector="vote", model={"temperature": 0.9, "max_tokens": 77, "params": {"top_p": 0.5}}
    )
    before = sorted(Path().rglob("*"))
    with ScriptedServer(["It is 5", "7.0", "Seven: 7", "1", "1", "2"]) as server:
        answer = evaluators.run("router", "Route it.", model={"base_url": server.url})
        again = asyncio.run(
            evaluators.arun(directives.load("router"), "Route it.", model={"base_url": server.url})
        )
    assert (answer.output, answer.kept.answer, len(answer.shots), answer.usage.tokens) == (
        "7.0",
        "7",
        3,
        45,
    )
    assert again.output == "1"
    sent = server.requests[0].body
    assert [sent[key] for key in ("model", "temperature", "max_tokens", "top_p")] == [
        "worker",
        0.9,
        77,
        0.5,
    ]
    assert sent["messages"][0] == {"role": "system", "content": ALL_RULES}
    assert sorted(Path().rglob("*")) == before


def test_the_stored_check_and_analyst_steer_and_it_works_inside_a_running_loop():
    promote(
        strategy="refine",
        k=2,
        texts={"analyst": {"text": "Review."}},
        check={"kind": "regex", "pattern": "ANSWER"},
    )

    async def notebook_cell():
        return evaluators.run("router", "Route it.", model={"base_url": server.url})

    with ScriptedServer(["no", "Mark it.", "ANSWER: 1"]) as server:
        assert asyncio.run(notebook_cell()).output == "ANSWER: 1"
    assert [request.body["model"] for request in server.requests] == ["worker", "analyst", "worker"]
    with ScriptedServer(["no"]) as server:
        assert (
            evaluators.run(
                "router", "Route it.", model={"base_url": server.url}, check=passing
            ).output
            == "no"
        )


def passing(task, attempt, always=True):
    return always


@pytest.mark.parametrize(
    ("setting", "given", "remedy"),
    [
        ("check", lambda task, attempt: True, "check=<it>"),
        ("check", partial(passing, always=True), "check=<it>"),
        ("worker", verifier_environment(passing), "worker=<it>"),
        ("worker", {"tools": [look_up, Path("x").is_symlink]}, 'worker={"tools": '),
    ],
)
def test_code_that_cannot_be_found_again_is_asked_for(setting, given, remedy):
    promote(**{setting: given})
    with pytest.raises(
        InputError,
        match=f'cannot be found from here. Pass it: evaluators.run."router", prompt, {remedy}',
    ):
        evaluators.run("router", "Route it.")
    with ScriptedServer(["7"]) as server:
        assert (
            evaluators.run(
                "router", "Route it.", model={"base_url": server.url}, **{setting: given}
            ).output
            == "7"
        )


def test_a_missing_strategy_file_field_or_model_says_what_to_pass():
    plain = directives.Directive("d", {"system": "Be {{tone}}."})
    echo = lambda task, texts: texts["system"]  # noqa: E731
    assert evaluators.run(plain, "Hi.", worker=echo, fields={"tone": "dry"}).output == "Be dry."
    for directive, options, said in (
        (plain, {"worker": echo}, "names no public field"),
        (plain, {}, "stores no model. Pass model="),
        (replace(plain, strategy="unheard_of"), {}, "strategy=<it>"),
        (
            replace(plain, settings={"check": {"function": "gone.py:check"}}),
            {},
            "there is no file gone.py.*check=<it>",
        ),
    ):
        with pytest.raises(InputError, match=said):
            evaluators.run(directive, "Hi.", **options)


def test_importing_evaluators_loads_nothing_heavy():
    heavy = (
        "{'numpy', 'pandas', 'scipy', 'mlflow', 'hydra', 'aiohttp', 'httpx', "
        "'jsonschema', 'optimize'}"
    )
    code = f"import evaluators, sys; print(callable(evaluators.run), *{heavy} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "True\n"
    )
