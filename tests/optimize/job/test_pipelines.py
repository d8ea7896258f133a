"""A pipeline's own prompts and tool descriptions, from `base` to production.

The endpoint is simulated.
"""

import ast
import json
import re
from pathlib import Path

import pytest

import directives
import optimize
from directives import InputError
from optimize.job.config import Config, validate
from optimize.job.planning.reading import reading_notes
from optimize.job.prepare import prepare
from tests.support.command import beatblind
from tests.support.planted import UNUSED_URL, scripted, settings, simulate
from tests.support.planted_agents import InProcessTools, checked, look_up
from tests.support.planted_pipeline import LOOK_UP_SCHEMA, RULES, PipelineWorld, tasks
from tests.support.planted_pipeline import look_up as look_up_order
from tests.support.scripted import ScriptedServer

PAGE = Path(__file__).parents[3] / "docs" / "pipelines.md"
PIPELINE, GLUE = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[:2]
BASE = {
    "route": "Name the team.",
    "answer": "Answer {question}.",
    "tools/look_up": "Finds an order.",
}


def run_the_guide(world, monkeypatch, **smaller):
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks(120))))
    run = optimize.run
    monkeypatch.setattr(
        optimize, "run", lambda **given: run(**given, **smaller, quiet=True), raising=False
    )
    with ScriptedServer(world) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused-by-the-endpoint")
        exec(PIPELINE + GLUE, names := {"look_up": look_up_order, "LOOK_UP_SCHEMA": LOOK_UP_SCHEMA})
    return names["result"]


@pytest.mark.usefixtures("mlruns")
def test_the_guide_promotes_a_gain_in_each_of_three_texts_from_ten_statements(monkeypatch):
    result = run_the_guide(PipelineWorld(before=0.5), monkeypatch, search={"max_calls": 1200})
    assert sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(GLUE))) <= 10
    assert (result.verdict, result.gate["matched_on"]) == ("promoted", "tokens"), result.reason
    for texts in (directives.load("support").texts, directives.load("prompts:/support").texts):
        assert {key: [rule for rule in RULES.values() if rule in texts[key]] for key in RULES} == {
            key: [rule] for key, rule in RULES.items()
        }


@pytest.mark.usefixtures("mlruns")
def test_the_guide_refuses_a_null(monkeypatch):
    result = run_the_guide(
        PipelineWorld(after=None, noisy=False), monkeypatch, search={"max_calls": 300}
    )
    assert result.verdict in ("not_proven", "inconclusive")
    assert len(result.details["candidates"]) > 2
    assert not Path("promoted/support/v1").exists()


@pytest.mark.usefixtures("mlruns")
def test_the_controls_retry_the_unchanged_pipeline_at_the_cost_of_texts_that_only_add_words(
    monkeypatch,
):
    wordy = {key: f"{rule} " + "Take great care. " * 20 for key, rule in RULES.items()}
    world = PipelineWorld(before=0.8, after=None)
    result = run_the_guide(world, monkeypatch, directive=wordy, gate={"repeats": 1})
    votes = result.gate["controls"]["vote@cost"]
    assert (result.verdict, votes["k"] > 2, votes["cost_ratio"]) == (
        "not_proven",
        True,
        pytest.approx(1),
    )


def given(texts):
    return {key: {"text": text} for key, text in texts.items()}


def prepared(**changes):
    defaults = settings(checked(), split=(4, 4, 8), worker=lambda task, texts: "1") | {
        "base": given(BASE),
        "seeds": None,
    }
    return prepare(validate(Config, defaults | changes))


def write_folder(folder, texts):
    for key, text in texts.items():
        Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, key).write_text(text)


def test_a_folder_and_a_dict_in_any_order_are_one_pipeline():
    files = {
        "route.md": BASE["route"],
        "answer.txt": BASE["answer"],
        "tools/look_up.md": BASE["tools/look_up"],
    }
    write_folder("prompts", files | {"README.md": "Notes.", "VERDICT.txt": "promoted"})
    experiments = [
        prepared(),
        prepared(base="prompts"),
        prepared(base=given(dict(reversed(BASE.items())))),
    ]
    assert {experiment.out for experiment in experiments} == {experiments[0].out}
    assert experiments[1].base.texts == {"system": "", **BASE}
    assert experiments[1].template.surfaces == ("tools/look_up", "answer", "route")


def test_steps_called_refine_and_analyst_stay_the_users_own():
    texts = {"refine": "Polish it.", "analyst": "Look it over."}
    experiment = prepared(base=given(texts))
    assert (experiment.template.strategy, experiment.template.k, list(experiment.models)) == (
        "sample",
        1,
        ["reflector"],
    )
    assert (
        [seed.texts for seed in experiment.seeds]
        == [experiment.base.texts]
        == [{"system": "", **texts}]
    )


def test_of_a_runs_best_folder_a_model_still_takes_only_the_system_text_as_its_base():
    write_folder("best", {"system.md": "Route.", "refine.md": "Again.", "notes.md": "Mine."})
    experiment = prepared(base="best", worker=None)
    assert (experiment.base.texts, experiment.template.surfaces) == (
        {"system": "Route."},
        ("system",),
    )


def test_beside_an_agents_system_prompt_files_are_notes_until_one_is_asked_for():
    write_folder("old", {"system.md": "Route.", "todo.txt": "Mine.", "to do later.md": "Mine too."})
    experiment = prepared(base="old")
    assert (experiment.base.texts, experiment.out) == (
        {"system": "Route."},
        prepared(base="old/system.md").out,
    )
    assert "to do later.md, todo.txt will not be read" in next(reading_notes(experiment))
    write_folder("new", {"system.md": "Route.", "polish.md": "Shine."})
    Path("agent.py").write_text("def blind(task, texts): return str(dict(texts))")
    Path("reader.py").write_text("def read(task, texts): return texts['polish']")
    blind = {"function": "agent.py:blind"}
    assert list(prepared(base="new", worker=blind).base.texts) == ["system"]
    for asked in (
        {"worker": blind, "surface": "polish"},
        {"worker": {"function": "reader.py:read"}},
    ):
        assert prepared(base="new", **asked).base.texts == {"system": "Route.", "polish": "Shine."}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"surface": "rout"}, 'no surface "rout". Did you mean "route"'),
        ({"worker": None}, "has no tool|nothing would read"),
        (
            {"worker": None, "base": given({"sytem": "Go."})},
            'nothing would read the prompt "sytem". Did you mean',
        ),
        ({"base": given({"../up": "Go."})}, "cannot name a text"),
        ({"base": given({"System": "Go."})}, "cannot name a text"),
        ({"base": given({"route": "A.", "Route": "B."})}, "only in case"),
        ({"base": given({"refine": "Go."}), "strategy": "refine"}, "would not get this one"),
        ({"directive": given({"rout": "Go."})}, 'base has none of that name.*Did you mean "route"'),
        ({"seeds": [given({"route": "Go.", "anser": "Go."})]}, 'seeds: it has a text "anser"'),
        ({"directive": {"text": "Go."}}, "one text cannot serve several"),
        ({"texts": given({"verify": "Go."})}, "the controls need this text too"),
        (
            {"worker": {"tools": [look_up]}, "base": None, "surface": "tools/lookup"},
            'Did you mean "look_up"',
        ),
        ({"worker": None, "base": None, "surface": "tools"}, "no tool of this worker is known"),
    ],
)
def test_a_text_that_could_not_work_is_refused_before_any_call(changes, message):
    with pytest.raises(InputError, match=message):
        prepared(**changes)


async def two_of_three(task, texts):
    """Only `answer` matters, and `spare` is on a branch that is never taken."""
    is_right = texts["route"] and "MENDED" in texts["answer"]
    return "1" if is_right or int(task.id[2:]) % 3 == 0 else "0"


def evolve(write, feedback="", **changes):
    """With the key of each text that the reflector was asked to change."""

    async def judge(task, attempt, key):
        return attempt.output == "1", feedback

    write_folder("prompts", {"route.md": "A.", "answer.md": "B.", "spare.md": "C."})
    endpoint, pipeline_settings = (
        scripted(write),
        {"worker": two_of_three, "search": {"max_calls": 700}, **changes},
    )
    result = simulate(
        endpoint,
        split=(30, 12, 30),
        base="prompts",
        judge=judge,
        concurrency=1,
        **pipeline_settings,
    )
    return result, [
        re.search(r'Above is "(\w+)"', request)[1] for request in endpoint.world.requests
    ]


def test_rewrites_go_to_the_step_that_feedback_names_and_never_to_a_branch_not_taken():
    _, unguided = evolve(lambda request, number: f"Text {number}.", name="unguided")
    _, guided = evolve(lambda request, number: f"Text {number}.", "answer: it is wrong.")
    assert set(unguided) == {"route", "answer"}
    assert guided.count("answer") > 3 * guided.count("route")


def test_the_reflector_may_point_to_another_step_and_its_line_never_becomes_a_prompt():
    def write(request, number):
        return f"Text {number}." if '"answer", the prompt' in request else "**FAULT: answer**"

    result, asked = evolve(write)
    texts = [candidate["texts"] for candidate in result.details["candidates"]]
    assert {step_texts["route"] for step_texts in texts} == {"A."}
    assert "route" in asked and len(texts) > 5
    assert "FAULT" not in str(texts)


def test_only_the_named_texts_evolve():
    result, asked = evolve(lambda request, number: f"MENDED {number}.", surface="answer")
    assert (result.verdict, set(asked)) == ("promoted", {"answer"})
    assert (directives.load("router").text[:6], directives.load("router").texts["route"]) == (
        "MENDED",
        "A.",
    )


def test_a_version_from_before_a_new_step_still_runs_as_the_incumbent():
    evolve(lambda request, number: f"MENDED {number}.", surface="answer")
    write_folder("prompts", {"verify.md": "D."})

    async def longer(task, texts):
        return texts["verify"] and await two_of_three(task, texts)

    result, _ = evolve(None, worker=longer, directive={"answer": {"text": "MENDED again."}})
    assert (result.verdict, result.gate["controls"]["incumbent"]["score"]) == ("not_proven", 1)


def test_reading_a_text_that_base_lacks_names_it():
    with pytest.raises(InputError, match=r'texts\["rout"\].*Did you mean "route"'):
        evolve(None, worker=lambda task, texts: texts["rout"])


def test_a_models_own_tool_starts_from_its_docstring_and_is_sent_the_new_description():
    endpoint = checked()
    simulate(
        endpoint,
        split=(0, 0, 12),
        backend=InProcessTools,
        worker={"tools": [look_up]},
        surface="tools",
        directive={"tools/look_up": {"text": "Call it first."}},
    )
    sent = {
        tool["function"]["description"]
        for request in endpoint.requests
        for tool in request["tools"]
    }
    assert {"Whether a ticket exists.", "Call it first."} <= sent


def test_the_command_line_takes_a_prompt_by_its_name():
    write_folder(
        ".",
        {"a.md": "A.", "b.md": "B.", "agent.py": "def solve(task, texts): return texts['route']"},
    )
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks(40))))
    done = beatblind(
        *(
            "optimize",
            "data.path=tasks.jsonl",
            "base.route=a.md",
            "base.answer=b.md",
            "worker.function=agent.py:solve",
        ),
        *(f"reflector.base_url={UNUSED_URL}", "reflector.name=r", "dry_run=true"),
    )
    assert (done.returncode, "surface=answer+route" in done.stdout) == (0, True), done.stderr
