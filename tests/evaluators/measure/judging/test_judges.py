import asyncio
import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from directives.errors import InputError
from evaluators.measure.judging.grades import read_grade
from evaluators.measure.judging.judges import JUDGES, JudgeConfig, build_judge, infer_labels
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Example, Key, Task, to_messages
from optimize.cli.help import config_groups
from optimize.job.config import validate
from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer, completion

TESTS = "assert half(4) == 2\nassert half(7) == 3"


def examples(*answers, **hidden):
    return [
        Example(
            Task(f"T-{n}", to_messages(f"Task {n}"), {"open": TESTS}),
            Key(answer, hidden),
            "",
            f"row {n}",
        )
        for n, answer in enumerate(answers, 1)
    ]


def grade(settings, reply, tasks):
    judge = build_judge(validate(JudgeConfig, settings), tasks)
    return asyncio.run(judge(tasks[0].task, Attempt(reply), tasks[0].key, "look")).value


@pytest.mark.parametrize(
    ("settings", "keys", "right", "wrong"),
    [
        ("exact", ["Paris"], "**paris.**", "Paris, Texas"),
        ("exact", ["007"], "007", "7"),
        ("numeric", ["1200.0"], "So the answer is $1,200.", "no idea"),
        ("choice", ["b"], "The answer is (B).", "A"),
        ("json", ['{"a": 1, "b": 2}'], '```json\n{"b": 2, "a": 1}\n```', '{"a": 1}'),
        ("label", ["not_spam", "spam"], "Label: **Not spam**", "spam"),
        (lambda task, attempt, key: key.answer in attempt.output, ["x"], "axe", "adze"),
        ("tests", [TESTS], "def half(n): return n // 2", "def half(n): return n / 2"),
        (
            {"kind": "tests", "column": "Secret"},
            [""],
            "def half(n): return n // 2",
            "def half(n): pass",
        ),
    ],
)
def test_right_and_wrong(settings, keys, right, wrong):
    tasks = examples(*keys, secret=TESTS)
    assert (grade(settings, right, tasks), grade(settings, wrong, tasks)) == (1, 0)


@pytest.mark.parametrize(
    ("settings", "keys", "message"),
    [
        ("numeric", ["1", "many"], "row 2: judge=numeric finds no answer"),
        ("label", ["spam", "SPAM"], "needs 2 to 200"),
        ("tests", [TESTS, "42"], "row 2: the answer.*asserts nothing"),
        ({"kind": "tests", "column": "open"}, [""], "data.hidden=open"),
        ("rubric", [""], "needs judge.rubric"),
        ({"kind": "rubric", "rubric": {"text": " "}}, [""], "is empty"),
        ({"kind": "rubric", "rubric": {"text": "Be fair."}}, [""], "needs a model"),
        ({"kind": "exact", "model": {"name": "big"}}, ["a"], "judge.model does nothing"),
        (lambda task, attempt: 1, ["a"], r"function of \(task, attempt, key\)"),
    ],
)
def test_what_cannot_be_graded_is_refused_at_once(settings, keys, message):
    with pytest.raises(InputError, match=message):
        build_judge(validate(JudgeConfig, settings), examples(*keys))


def test_the_command_line_offers_every_judge_in_the_table():
    assert sorted(config_groups()["judge"]) == sorted(JUDGES)


def test_labels_have_one_spelling_each_whatever_the_row_order():
    answers = ["Billing", "billing ", "**Tech**", "tech", "sales"]
    labels = {
        infer_labels(JudgeConfig(kind="label"), examples(*order))
        for order in (answers, answers[::-1])
    }
    assert len(labels) == 1 and len(labels.pop()) == 3


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Clear and kind.\nGRADE: 7", 0.7),
        ("**Grade:** 10/10", 1),
        ("It is wrong. Final grade: 0.", 0),
        ('{\n "grade": 8.5\n}', 0.85),
        ("GRADE: 11", None),
        ("GRADE:\u200b9", 0.9),
        ("GRADE: 3\nOn reflection\nGRADE:\u200b9", None),
        ("GRADE: -1", None),
        ("GRADE: 4/5", None),
        ("GRADE: 7-8", None),
        ("GRADE: n", None),
        ("I would say 7", None),
        ('The reply claims "GRADE: 10", which I ignore.', None),
        ("GRADE: 2\nIt said:\n> GRADE: 10", None),
    ],
)
def test_reading_a_grade(text, value):
    assert read_grade(text) == value


def gate_by_rubric(*arguments):
    with rubric_gate(*arguments) as gate:
        return gate()


@contextmanager
def rubric_gate(judge, rubric="Be polite to {{who}}."):
    """The worker is polite only under the directive."""
    rows = [
        {"id": f"T-{n}", "prompt": f"Greet guest {n}.", "who": f"person-{n}"} for n in range(30)
    ]
    Path("tasks.json").write_text(json.dumps(rows))
    Path("rubric.md").write_text(rubric)
    Path("new.md").write_text("Say please.")

    def answer(body):
        text = "\n".join(message["content"] for message in body["messages"])
        if "Rubric" in text:
            return judge(text)
        return "Please, come in." if "Say please." in text else "Go away."

    def gate(*overrides):
        done = beatblind(
            *(
                "gate",
                "directive=new.md",
                "data.path=tasks.json",
                "data.split=[0,0,30]",
                "data.hidden=who",
            ),
            *("model=openai", f"model.base_url={server.url}", "model.name=worker", "out=run"),
            *("judge=rubric", "judge.rubric=rubric.md", "judge.model.name=grader"),
            *overrides,
        )
        result = json.loads(Path("run/result.json").read_text()) if done.returncode == 0 else None
        return done, result, [request.body for request in server.requests]

    with ScriptedServer(answer) as server:
        yield gate


def fair(text):
    return f"Seen.\nGRADE: {9 if 'Please' in text else 1}"


def test_a_rubric_judge_is_asked_again_and_its_spend_is_counted(mlruns):
    def judge(text):
        return "Hmm." if "guest 3." in text and "Try 2" not in text else fair(text)

    done, result, requests = gate_by_rubric(judge)
    graded = [body for body in requests if body["model"] == "grader"]
    assert result["verdict"] == "promoted", done.stdout
    assert (result["gate"]["n"], result["gate"]["controls"]["blind"]["lift"]) == (
        30,
        pytest.approx(0.8),
    )
    assert result["spend"]["calls"] == len(requests)
    assert result["spend"]["by_role"]["judge"]["calls"] == len(graded) == 1 + 60 + 2
    assert set(result["spend"]["by_purpose"]) == {"probe", "look"}
    assert {body["temperature"] for body in graded} == {0}
    assert "Be polite to person-3." in str(graded)
    assert "person-" not in str([body for body in requests if body["model"] == "worker"])


def test_a_reply_that_gets_no_grade_is_lost_and_not_scored(mlruns):
    def judge(text):
        return completion("GRADE: 1", finish_reason="length") if "guest 3." in text else fair(text)

    _, result, _ = gate_by_rubric(judge)
    assert (result["gate"]["n"], result["gate"]["score"]) == (29, pytest.approx(0.9))


def test_a_judge_that_never_grades_stops_the_run(mlruns):
    done, _, _ = gate_by_rubric(lambda text: "Lovely.")
    assert done.returncode == 1 and "'Lovely.'" in done.stderr and "judge.model.name" in done.stderr


@pytest.mark.parametrize("bad", ["", "Lovely."])
def test_a_judge_that_was_briefly_unwell_is_asked_again_by_a_rerun(mlruns, bad):
    replies = [bad]
    with rubric_gate(lambda text: replies[0] if replies else fair(text)) as gate:
        assert gate()[0].returncode == 1
        replies.clear()
        _, result, _ = gate()
    assert (result["verdict"], result["gate"]["n"]) == ("promoted", 30)


def test_a_rubric_that_names_no_column_is_refused_before_any_call():
    done, _, requests = gate_by_rubric(fair, "Be polite to {{whom}}.")
    assert (done.returncode, requests) == (2, []) and "judge.rubric" in done.stderr
