"""MLflow's own scorer objects, as checks and judges."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow.entities import AssessmentSource, Feedback
from mlflow.genai import make_judge, scorer
from mlflow.genai.judges import CategoricalRating
from mlflow.genai.scorers import (
    Correctness,
    Equivalence,
    Guidelines,
    RegexMatch,
    ToolCallEfficiency,
    UserFrustration,
)

import evaluators
import optimize
from directives.errors import BeatblindError, InputError
from evaluators import Attempt, Key, Task
from evaluators.measure.judging.judges import JudgeConfig, build_judge
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Budget, BudgetError, Meter
from evaluators.scoring.checks import CheckConfig, build_check
from evaluators.scoring.functions import UserCodeError, source_digest
from evaluators.scoring.graders import grader_notes
from evaluators.tasks.task import to_messages
from optimize.job.config import Config, validate
from optimize.job.inputs.data import read_examples
from tests.support.planted import EASY, scripted, serving
from tests.support.planted_endpoint import SEED_DIRECTIVE
from tests.support.scripted import ScriptedServer, completion

TASK = Task("T-1", to_messages("Capital of France?"), {"question": "Capital of France?"})
KEY = Key("Paris", {"answer": "Paris"})
SCORERS = """
from mlflow.genai import scorer

@scorer
def right(outputs, expectations):
    return expectations["expected_response"] in outputs

@scorer
def brief(outputs):
    return "yes" if len(outputs) < 8 else "no"

BOTH = [right, brief]
"""


@scorer
def right(outputs, expectations):
    return Feedback(
        value=expectations["expected_response"] in outputs, rationale="Looked for the city."
    )


@scorer
def words(outputs):
    return len(outputs.split())


def returning(value, **options):
    return scorer(lambda outputs: value, name="own", **options)


def judged(settings, reply="It is Paris", task=TASK, key=KEY):
    return asyncio.run(
        build_judge(validate(JudgeConfig, settings), [])(task, Attempt(reply), key, "search")
    )


def checked(settings, reply="It is Paris", task=TASK):
    return asyncio.run(build_check(validate(CheckConfig, settings))(task, Attempt(reply)))


def test_each_scorer_is_a_metric_their_mean_decides_and_rationales_are_feedback():
    score = judged([right, RegexMatch(name="bare", pattern=r"^\w+$")])
    assert (score.value, score.metrics) == (0.5, {"right": 1, "bare": 0})
    assert score.feedback.startswith(
        "right: True. Looked for the city.\nbare: no. Output does not match"
    )


def test_one_scorer_may_decide_while_others_count_or_describe():
    score = judged({"function": [words, returning("formal"), right], "metric": "right"})
    assert (score.value, score.metrics) == (1, {"words": 3, "right": 1})
    assert "own: formal" in score.feedback


@pytest.mark.parametrize(
    ("given", "metrics"),
    [
        (returning(0.25), {"own": 0.25}),
        (returning("Yes"), {"own": 1}),
        (returning(CategoricalRating.NO), {"own": 0}),
        (returning(4, pass_if=lambda grade: grade > 3), {"own": 1}),
        (
            returning([Feedback(name="a", value=1), Feedback(name="b", value="no")]),
            {"a": 1, "b": 0},
        ),
        (returning([Feedback(value=1), Feedback(value=0)]), {"own": 0.5}),
        ([returning(None), right], {"right": 1}),
    ],
)
def test_what_a_scorer_may_return(given, metrics):
    assert judged(given).metrics == metrics


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (words, '"words" gave 3.*judge.metric'),
        (returning("unknown"), "gave 'unknown'"),
        (returning(None), "no scorer gave a value"),
        ([right, returning(Feedback(error=OSError("no route")))], '"own" failed: no route'),
    ],
)
def test_what_is_no_score_stops_the_run(given, message):
    with pytest.raises(UserCodeError, match=f"on task T-1.*{message}"):
        judged(given)


def test_a_judge_gets_a_datasets_row_and_a_check_gets_none_of_the_key():
    seen = []

    @scorer
    def looking(inputs, outputs, expectations=None, trace=None):
        seen.append((inputs, outputs, expectations, trace))
        return True

    task = Task("T-1", TASK.messages, {"inputs": {"country": "France"}, "tags": {}})
    judged(looking, "Paris", task, Key("Paris", {"expectations": {"expected_facts": ["Paris"]}}))
    judged(looking, "Paris")
    checked(looking, "Paris")
    assert seen == [
        ({"country": "France"}, "Paris", {"expected_facts": ["Paris"]}, None),
        (TASK.fields, "Paris", {"expected_response": "Paris", "answer": "Paris"}, None),
        (TASK.fields, "Paris", None, None),
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (right, "never sees the key"),
        (Equivalence(), "never sees the key"),
        (
            make_judge("same", "Is {{ outputs }} like {{ expectations }}?", model="openai:/m"),
            "never sees the key",
        ),
        (ToolCallEfficiency(), "reads MLflow traces"),
        (UserFrustration(), "reads MLflow traces"),
        (make_judge("tidy", "Is {{ trace }} tidy?", model="openai:/m"), "reads MLflow traces"),
        ([words, words], 'two scorers are named "words"'),
        ([words, lambda task, attempt: 1], "a list holds MLflow scorers"),
        ([], "empty list"),
        ({"function": "mlflow.genai.scorers:Guidelines"}, "Guidelines needs arguments"),
    ],
)
def test_a_scorer_that_cannot_be_a_check_is_refused_before_any_call(given, message):
    with pytest.raises(InputError, match=message):
        build_check(validate(CheckConfig, given))


@pytest.mark.parametrize("reference", ["mine.py:BOTH", ["mine.py:right", "mine.py:brief"]])
def test_scorers_by_reference_also_once_stored(reference):
    Path("mine.py").write_text(SCORERS)
    stored = json.loads(
        validate(JudgeConfig, {"function": reference}).model_dump_json(exclude_defaults=True)
    )
    assert judged(stored).metrics == {"right": 1, "brief": 0}


def test_a_scorer_runs_on_the_callers_thread():
    with closing(sqlite3.connect(":memory:")) as database:
        assert (
            checked(
                scorer(lambda outputs: database.execute("select 1").fetchone()[0], name="sql")
            ).value
            == 1
        )


def test_a_change_of_scorer_is_noticed_and_nothing_else_is():
    def several():
        judges = [
            make_judge("tone", f"Is {{{{ outputs }}}} {tone}?", model="openai:/m")
            for tone in ("kind", "curt")
        ]
        rules = [Guidelines(guidelines=rule) for rule in ("Be kind.", "Be curt.")]
        return [
            right,
            words,
            [right, words],
            *judges,
            *rules,
            Correctness(),
            Correctness(model="openai:/m"),
        ]

    digests = [source_digest(grader) for grader in several()]
    assert digests == [source_digest(grader) for grader in several()] and len(set(digests)) == len(
        digests
    )


def test_the_plan_names_the_scorers_that_call_a_model():
    config = validate(JudgeConfig, [right, Correctness(), RegexMatch(pattern="a")])
    (note,) = grader_notes(config, "judge")
    assert "(correctness)" in note and "budget" in note
    assert (
        grader_notes(validate(JudgeConfig, right), "judge")
        == grader_notes(JudgeConfig(), "judge")
        == []
    )


def test_a_judge_that_calls_its_own_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    reply = completion(json.dumps({"result": "no", "rationale": "It is curt."}))
    with ScriptedServer(
        [reply | {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}]
    ) as server:
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        kind = make_judge(
            "kind",
            "Is {{ outputs }} kind?",
            model="openai:/m",
            base_url=f"{server.url}/chat/completions",
        )
        score = judged(kind)
    assert (score.value, score.feedback) == (0, "kind: no. It is curt.")
    assert score.usage.tokens == 15


def test_rows_in_mlflows_shape_give_the_judge_every_expectation_and_the_check_none():
    expectations = {"expected_response": "Paris", "expected_facts": ["on the Seine"]}
    rows = [{"inputs": {"question": "Capital of France?"}, "expectations": expectations}]
    seen = []
    looking = scorer(
        lambda inputs, expectations=None: not seen.append((inputs, expectations)), name="looking"
    )
    ((example,), _) = read_examples(validate(Config, {"data": rows, "judge": looking}))
    judged(looking, "?", example.task, example.key)
    checked(looking, "?", example.task)
    assert seen == [(rows[0]["inputs"], expectations), (rows[0]["inputs"], None)]


@pytest.mark.usefixtures("mlruns")
def test_scorers_go_through_a_whole_run_and_their_rationales_reach_the_reflector():
    endpoint = scripted(lambda request, number: f"```\nRULE-0, take {number}\n```", **EASY)
    rows = [endpoint.world.task(number) for number in range(80)]

    @scorer
    def stated(outputs):
        return "FINAL ANSWER" in outputs

    with serving(endpoint) as url:
        models = {"model": {"base_url": url, "name": "worker"}, "reflector": {"name": "reflector"}}
        given = {
            "base": SEED_DIRECTIVE,
            "seeds": [],
            "data": rows,
            "search": {"max_calls": 200},
            **models,
        }
        result = optimize.run(
            name="router", check=stated, judge=[right, returning("yes")], quiet=True, **given
        )
        assert result.verdict == "promoted"
        assert evaluators.run("router", rows[0]["prompt"], check=stated).kept.check.metrics == {
            "stated": 1
        }
    assert "right: False. Looked for the city." in endpoint.world.requests[0]


def spending(seen, metadata):
    def paid(outputs):
        seen.append(outputs)
        source = AssessmentSource("LLM_JUDGE", "openai:/m")
        return Feedback(value=True, source=source, metadata=metadata)

    return scorer(paid)


SPENT = {"mlflow.assessment.judgeCost": "0.01", "mlflow.assessment.judgeInputTokens": 70}


@pytest.mark.parametrize("role", ["judge", "check"])
def test_what_mlflows_judges_spend_is_counted_and_held_by_the_budget(role):
    seen, gateway = [], Gateway(Meter(Budget(usd=0.055)), None, 4)
    paid = spending(seen, SPENT)
    judge = build_judge(validate(JudgeConfig, paid), [], gateway=gateway)
    check = build_check(validate(CheckConfig, paid), gateway=gateway)

    async def grade_many():
        for _ in range(20):
            attempt = Attempt("Paris")
            await (judge(TASK, attempt, KEY, "look") if role == "judge" else check(TASK, attempt))

    with pytest.raises(BudgetError):
        asyncio.run(grade_many())
    spent = gateway.meter.accounts.by_role[role]
    assert (len(seen), spent.usd, spent.tokens) == (5, pytest.approx(0.05), 350)


def test_a_budget_in_dollars_is_refused_for_a_judge_that_reports_no_cost():
    gateway = Gateway(Meter(Budget(usd=1)), None, 4)
    judge = build_judge(validate(JudgeConfig, spending([], None)), [], gateway=gateway)
    with pytest.raises(BeatblindError, match=r"budget\.usd cannot be kept"):
        asyncio.run(judge(TASK, Attempt("Paris"), KEY, "look"))
