"""Every surface through search and gate, on the planted endpoint with a deployable check
and tools.
"""

import json
from pathlib import Path

import pytest

import directives
import evaluators
from evaluators import strategy, verifier_environment
from evaluators.strategies.strategy import DEFINED
from optimize.job.config import Config, validate
from optimize.job.prepare import prepare
from tests.support.command import beatblind
from tests.support.planted import overrides, serving, settings, simulate
from tests.support.planted_agents import ALL_RULES, InProcessTools, checked, look_up

SURFACES = ["system", "refine", "analyst", "lenses", "skills"]
# One rule, which the reflector is sure to find, turns a nearly hopeless task into a sure one.
GAIN = {"kinds": 1, "ease": -5, "gain": 12, "insight": 1, "noise": 0, "forget": 0}
NULL = {"gain": 0, "harm": 0, "insight": 1}
SMALL = {"split": (10, 10, 20), "concurrency": 2, "backend": InProcessTools}

DOUBLE_CHECK = """
from evaluators import Run, strategy

@strategy
async def double_check(run: Run) -> None:
    first = await run.shot()
    if steer := await run.critique(first):
        await run.shot(after=first, steer=steer)
"""


def evolve(endpoint, surface, **changes):
    """Skills are tried in a tool environment, and the other surfaces with a check."""
    check = endpoint.world.check
    worker = (
        {"worker": verifier_environment(check, [look_up])}
        if "skills" in surface
        else {"check": check}
    )
    k = 1 if surface in ("system", "skills") else 2
    given = {"surface": surface, "k": k, "seeds": None, "search": {"max_calls": 280}, **worker}
    return simulate(endpoint, **{**SMALL, **given, **changes})


@pytest.mark.parametrize("surface", SURFACES)
def test_a_planted_gain_is_promoted(surface):
    result = evolve(checked(**GAIN), surface)
    assert result.verdict == "promoted", result.reason
    holders = [key for key, text in directives.load("router").texts.items() if "RULE-0" in text]
    assert {key.partition("/")[0] for key in holders} == {surface}


@pytest.mark.parametrize("surface", SURFACES)
def test_a_planted_null_is_not_promoted_by_a_search(surface):
    # At this ease no attempt is right, so no luck can promote; the test below has noise in it.
    result = evolve(checked(**NULL, ease=-30), surface)
    assert result.verdict in ("not_proven", "inconclusive")
    assert not Path("promoted/router/v1").exists()


@pytest.mark.parametrize("surface", SURFACES)
def test_retries_that_beat_one_attempt_are_not_taken_for_a_better_text(surface):
    result = evolve(
        checked(**NULL, ease=0), surface, k=3, split=(0, 0, 36), directive={"text": ALL_RULES}
    )
    assert result.verdict == "not_proven"
    assert result.details["gate"]["controls"]["blind"]["lift"] > 0.15


@pytest.mark.parametrize(
    ("surface", "implied"),
    [
        ("system+skills", "sample"),
        ("refine+analyst", "refine"),
        ("+".join(SURFACES), "diverse_then_refine"),
    ],
)
def test_several_surfaces_evolve_together(surface, implied):
    result = evolve(
        checked(**GAIN),
        surface,
        seeds=[{"refine" if "refine" in surface else "system": {"text": "Go."}}],
        search={"max_calls": 500},
    )
    assert (result.verdict, result.best.strategy) == ("promoted", implied), result.reason
    assert any("RULE-0" in text for text in directives.load("router").evolved.values())


def test_an_analyst_that_only_adds_cost_raises_the_controls_k_and_is_not_promoted():
    def gate(name, surface, text):
        result = evolve(
            checked(**NULL, ease=-1.5),
            surface,
            name=name,
            split=(0, 0, 50),
            directive={"text": text},
        )
        return result.verdict, result.details["gate"]["controls"]["random@k"]

    _, without = gate("plain", "refine", "Try again.")
    verdict, control = gate("costly", "analyst", "Review the attempt with great care. " * 10)
    assert control["k"] > without["k"] + 2
    assert control["cost_ratio"] == pytest.approx(1)
    assert (verdict, control["lift"] < 0) == ("not_proven", True)


@strategy(uses=("refine", "analyst", "lenses"))
async def tell_all(run):
    first = await run.shot(lens=0)
    await run.shot(
        after=first, steer=f"{await run.critique(first)} {run.task!r} {run.shots!r} {run.texts!r}"
    )


@pytest.mark.parametrize(
    "name", [*(name for name, defined in DEFINED.items() if defined.is_built_in), "tell_all"]
)
def test_a_marker_in_every_key_reaches_no_worker_or_analyst(name):
    endpoint, marker = (
        checked(ease=-30),
        "KEY-MARKER",
    )  # always wrong, so that every retry and reflection runs
    rows = [endpoint.world.task(number) for number in range(15)]
    rows = [row | {"answer": f"{marker} {row['answer']}", "notes": marker} for row in rows]
    refines = "refine" in DEFINED[name].uses
    result = simulate(
        endpoint,
        **SMALL | {"split": (4, 3, 8)},
        data={"path": rows, "hidden": "notes"},
        strategy=name,
        k=3,
        texts={"analyst": "starter:analyst/first-fault"} if refines else {},
        worker=verifier_environment(lambda task, attempt: (0, repr(task))),
        judge=lambda task, attempt, key: (
            key.answer[-6:] in attempt.output,
            f"Expected {key.answer}",
        ),
        search={"max_calls": 240},
    )
    told = {request["model"] for request in endpoint.requests if marker in json.dumps(request)}
    assert told == {"reflector"}, result.reason
    assert ("analyst" in endpoint.calls) == refines


def test_a_marker_in_every_key_reaches_no_agent():
    endpoint, seen = checked(), []
    rows = [
        endpoint.world.task(number) | {"answer": f"KEY-MARKER {number}"} for number in range(20)
    ]
    worker = lambda task, texts: seen.append(repr((task, texts))) or "0"  # noqa: E731
    simulate(
        endpoint,
        split=(5, 5, 10),
        data={"path": rows},
        judge="exact",
        worker=worker,
        strategy="refine",
        k=3,
    )
    assert seen
    assert "KEY-MARKER" not in "".join(seen)


def test_a_strategy_from_a_file_is_gated_from_the_command_line_and_found_again_in_production(
    mlruns,
):
    endpoint = checked(**GAIN)
    Path("mine.py").write_text(DOUBLE_CHECK)
    Path("review.md").write_text(ALL_RULES)
    Path("checks.py").write_text(
        "from tests.support.planted_agents import CheckedWorld\ncheck = CheckedWorld(kinds=1).check"
    )
    with serving(endpoint) as url:
        done = beatblind(
            *(
                "gate",
                *overrides(endpoint, url, (0, 0, 30)),
                "strategy=mine.py:double_check",
                "k=2",
            ),
            *(
                "surface=analyst",
                "directive=review.md",
                "analyst.name=analyst",
                "check.function=checks.py:check",
            ),
        )
        assert "Verdict: promoted" in done.stdout, done.stderr
        task = endpoint.world.task(900)
        answer = evaluators.run("router", task["prompt"])
    assert answer.output.endswith(task["answer"])
    assert answer.usage.calls == 3


def test_an_edit_to_a_strategy_file_makes_another_run():
    def identity(source):
        Path("mine.py").write_text(source)
        return prepare(
            validate(Config, settings(checked(), strategy="mine.py:double_check"))
        ).identity["strategy"]

    assert identity(DOUBLE_CHECK) != identity(
        DOUBLE_CHECK.replace("steer=steer", "steer=steer.upper()")
    )


def test_a_bare_async_function_is_a_strategy_from_python():
    async def second_look(run):
        await run.shot(after=await run.shot())

    result = evolve(checked(**GAIN), "refine", strategy=second_look)
    assert (result.verdict, result.best.strategy) == ("promoted", "second_look")
