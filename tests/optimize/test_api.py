import asyncio
import re
from pathlib import Path

import pandas as pd
import pytest

import directives
import optimize
from tests.support.planted import EASY, planted, serving
from tests.support.planted_endpoint import SEED_DIRECTIVE

README = Path(__file__).parents[2] / "README.md"


def frame(endpoint, count=120):
    return pd.DataFrame([endpoint.world.task(number) for number in range(count)])


@pytest.mark.usefixtures("mlruns")
def test_the_readme_example_runs_inside_a_running_event_loop(capsys):
    (example,) = [
        block
        for block in re.findall(r"```python\n(.*?)```", README.read_text(), re.S)
        if "optimize.run" in block
    ]
    assert len(example.splitlines()) <= 10
    endpoint = planted(**EASY)
    frame(endpoint).to_csv("tickets.csv", index=False)
    names = {}

    async def notebook(url):
        local = example.replace("http://127.0.0.1:8000/v1", url).replace("my-model", "worker")
        exec(local.replace("my-larger-model", "reflector"), names)

    with serving(endpoint) as url:
        asyncio.run(notebook(url))
    result = names["result"]
    assert (result.verdict, directives.load("router").text) == ("promoted", result.best.text)
    assert "Verdict: promoted" in capsys.readouterr().out
    assert {"id", "text", "heldout_score", "heldout_ci_low", "cost_tokens"} <= set(
        result.candidates.columns
    )


@pytest.mark.usefixtures("mlruns")
def test_a_frame_and_functions_gate_a_text_and_only_the_judge_gets_the_key(capsys):
    endpoint, seen = planted(), []

    def check(task, attempt):
        seen.append(repr(task))
        return "FINAL ANSWER" in attempt.output, "End with the final answer."

    async def judge(task, attempt, key):
        return attempt.output.endswith(key.answer)

    rules = " ".join(f"RULE-{kind}" for kind in range(8))
    with serving(endpoint) as url:
        model = {"base_url": url, "name": "worker"}
        given = {
            "base": SEED_DIRECTIVE,
            "directive": rules,
            "data": frame(endpoint, 200),
            "model": model,
        }
        result = optimize.run(name="router", check=check, judge=judge, quiet=True, **given)
    assert (result.verdict, result.best.text, result.best.version, result.gate["n"]) == (
        "promoted",
        rules,
        1,
        100,
    )
    assert seen
    assert not [answer for answer in frame(endpoint, 200)["answer"] if answer in "".join(seen)]
    assert capsys.readouterr() == ("", "")


def test_a_file_name_is_never_taken_for_the_prompt_itself():
    with pytest.raises(directives.InputError, match=r"base: .*absent\.md"):
        optimize.run(base="absent.md", dry_run=True)


def test_a_dry_run_returns_the_plan():
    result = optimize.run(dry_run=True, quiet=True)
    assert result.details["plan"]["parts"].keys() == {"search", "controls", "gate"}
    assert (result.verdict, result.candidates.empty, list(Path().iterdir())) == (
        "ungated",
        True,
        [],
    )
