"""`beatblind calibrate`, on graders whose faults are planted."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from optimize.commands.calibrate.inputs import CalibrateConfig, prepare_calibration
from optimize.commands.calibrate.quotes import quoted
from optimize.job.config import validate
from optimize.state.journal import read_record
from tests.support.command import beatblind
from tests.support.scripted import ScriptedServer

FORMATS = Path(__file__).parents[3] / "fixtures" / "formats"
EVIDENCE = (
    "The seal of pump two cracked during the long frost of early March, and the cellar flooded."
)
CHECKLIST = ("data.path=tasks.csv", "judge=checklist", "out=out")


def task(name, **changes):
    facts = [
        {
            "name": "cause",
            "keywords": ["seal", "cracked"],
            "evidence": EVIDENCE,
            "sources": "log.md",
        },
        *({"name": word, "keywords": word} for word in ("frost", "cellar", "March")),
    ]
    return {
        "id": name,
        "prompt": f"Why did {name} fail?",
        "answer": json.dumps({"facts": facts}),
        "shallow": "Wear and poor upkeep are the usual causes.",
        "deep": "Frost in March left a cracked seal, so water reached the cellar [log.md].",
        "sources": "memo.md; log.md",
        **changes,
    }


def calibrate(rows, *settings):
    with Path("tasks.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return beatblind("calibrate", *settings)


def result(out="out"):
    return json.loads(Path(out, "calibration.json").read_text(encoding="utf-8"))


def test_the_research_preset_calibrates():
    done = beatblind("calibrate", "preset=research", "gate.require=true", "out=out")
    assert done.returncode == 0, done.stdout + done.stderr
    assert result()["passed"] and not result()["notes"]


def test_it_names_the_tasks_that_fail_and_the_facts_that_leak():
    rows = [
        task("sound"),
        task("leaky", shallow="A cellar may flood."),
        task("guessed", shallow="Frost is common in March."),
        task("unread", sources="memo.md"),
    ]
    done = calibrate(rows, *CHECKLIST)
    assert done.returncode == 0 and "Not calibrated: 2 of 4 tasks fail" in done.stdout
    assert "guessed (tasks.csv, row 4) fails" in done.stdout and '"March" in guessed' in done.stdout
    assert '"cellar" in leaky' in done.stdout and "never read: log.md" in done.stdout
    figures = [
        (task["shallow"]["score"], task["deep"]["score"], task["leaks"])
        for task in result()["tasks"]
    ]
    assert figures == [(0, 1, []), (0.25, 1, ["cellar"]), (0.5, 1, ["frost", "March"]), (0, 0, [])]
    assert not result()["passed"] and sorted(path.name for path in Path().iterdir()) == [
        "out",
        "tasks.csv",
    ]


@pytest.mark.parametrize(
    ("bar", "status"),
    [("shallow_below=0.26", 0), ("shallow_below=0.25", 3), ("deep_above=0.75", 3)],
)
def test_a_score_on_its_bar_fails(bar, status):
    row = task("T", shallow="A cellar may flood.", deep="Frost cracked a seal in March [log.md].")
    assert (
        calibrate([row], *CHECKLIST, "gate.require=true", f"calibrate.{bar}").returncode == status
    )


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        (
            {"deep": f"In short: {EVIDENCE.upper()}"},
            [],
            "row 2: the deep answer quotes the key's evidence",
        ),
        (
            {"why": "Frost in March left a cracked seal"},
            ["judge=exact", "calibrate.evidence=why"],
            "quotes the key",
        ),
        ({"shallow": " "}, [], 'row 2: the column "shallow" is empty'),
        ({"answer": "{"}, [], "row 2: the checklist is not JSON"),
        ({}, ["calibrate.deep=good"], "in calibrate.deep"),
        ({}, ["calibrate.shallow=prompt"], "is shown with the task"),
        ({}, ["calibrate.shallow_below=0.8"], "one score could meet both"),
        ({}, ["out=tasks.csv"], "is a file"),
        ({}, ["calibrate.run=run"], "run holds no journal.jsonl"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(changes, settings, message):
    done = calibrate([task("T", **changes)], *CHECKLIST, *settings)
    assert done.returncode == 2 and message in done.stderr and not Path("out").exists()


@pytest.mark.parametrize(
    ("answer", "passage", "is_quote"),
    [
        ("As logged, pump two **cracked** during the long frost of\nearly March.", EVIDENCE, True),
        ("Its pump two cracked during the long frost of early spring.", EVIDENCE, False),
        ("It was on 3 March 2021.", "3 March 2021", False),
        (
            "原因是二号泵的密封圈在三月初的长时间霜冻中开裂导致地下室被淹。",
            "二号泵的密封圈在三月初的长时间霜冻中开裂导致地下室被淹",
            True,
        ),
    ],
)
def test_a_quotation_is_a_whole_passage_or_ten_words_of_one(answer, passage, is_quote):
    assert bool(quoted(answer, [passage])) == is_quote


def test_a_check_is_held_against_the_judge_and_never_sees_the_references():
    Path("check.py").write_text(
        "def check(task, attempt):\n"
        "    assert set(task.fields) == {'prompt'}\n"
        "    return attempt.output.isdigit(), 'Digits only.'\n"
    )
    answers = [("5", "4"), ("5", "It is 4"), ("many", "4"), ("3", "4"), ("4", "4")]
    rows = [
        {"prompt": f"Sum {n}", "answer": 4, "Shallow": shallow, "deep": deep}
        for n, (shallow, deep) in enumerate(answers)
    ]
    settings = ("data.path=tasks.csv", "check.function=check.py:check", "out=out")
    said = calibrate(rows, *settings, "judge=numeric").stdout
    assert (
        "3 of 4 (75%)" in said and "1 of 6 (17%)" in said and "data.hidden=[shallow,deep]" in said
    )

    assert (
        "The deep answer scores 0.00. Digits only."
        in calibrate(rows, *settings, "judge=none").stdout
    )
    assert result()["check"] == {}


def test_a_runs_first_attempts_are_graded_again_and_its_test_split_stays_sealed():
    lines = (FORMATS / "1" / "tickets.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [{**row, "shallow": "No idea.", "deep": row["answer"]} for row in map(json.loads, lines)]
    run = FORMATS / "1" / "search"
    settings = ("data.path=tasks.csv", "judge=numeric", "check=regex", "check.pattern=.", "out=out")
    done = calibrate(rows, *settings, f"calibrate.run='{run}'")
    assert done.returncode == 0, done.stderr
    record = read_record(run)
    sealed = record.started.splits["test"]
    grades = {
        (rollout.task, rollout.chosen.attempt.output): rollout.score
        for rollout in record.rollouts.values()
    }
    kept = [grade for (name, _), grade in grades.items() if name not in sealed]
    assert len(kept) < len(grades) and 0 < sum(kept) < len(kept)
    wrong, right = kept.count(0), kept.count(1)
    assert list(result()["check"]["run"].values()) == [wrong, wrong, right, 0, 0]
    assert "Set both" in calibrate(rows, *settings[:2], f"calibrate.run='{run}'").stderr

    other = {
        "data": {"path": [task("T")]},
        "check": {"kind": "regex", "pattern": "."},
        "calibrate": {"run": run},
    }
    with pytest.raises(ValueError, match="the data has none"):
        prepare_calibration(validate(CalibrateConfig, other))


def test_a_model_judge_is_capped_across_resumes_and_cached():
    Path("rubric.md").write_text("Reward the real cause.")
    rows = [task(f"T-{n}", answer="") for n in range(3)]
    with ScriptedServer(lambda body: f"GRADE: {9 if 'seal' in str(body) else 1}") as server:
        model = ("model=openai", f"model.base_url={server.url}", "model.name=grader")
        settings = (
            "data.path=tasks.csv",
            "judge=rubric",
            "judge.rubric=rubric.md",
            "out=out",
            *model,
        )
        assert (
            "about 6 calls" in calibrate(rows, *settings, "dry_run=true").stdout
            and not server.requests
        )
        for _ in range(2):
            done = calibrate(rows, *settings, "budget.calls=4")
            assert (done.returncode, len(server.requests)) == (
                1,
                4,
            ) and "budget.calls=4" in done.stderr
        assert calibrate(rows, *settings).returncode == 0
        assert (
            result()["passed"] and result()["spend"]["calls"] == len(server.requests) == 8
        )  # with two probes


def test_a_reference_that_gets_no_grade_is_no_pass():
    Path("rubric.md").write_text("Reward the real cause.")
    assert calibrate([task("T")], *CHECKLIST).returncode == 0
    with ScriptedServer(
        lambda body: "GRADE: 9" if "Frost in" in str(body) else "Hard to say."
    ) as server:
        model = ("model=openai", f"model.base_url={server.url}", "model.name=grader")
        done = calibrate([task("T")], *CHECKLIST, "judge=rubric", "judge.rubric=rubric.md", *model)
    assert done.returncode == 1 and "row 2: a reference answer got no grade" in done.stderr
    assert not Path("out/calibration.json").exists()


@pytest.mark.parametrize(
    "sample", sorted(FORMATS.glob("*/calibrate")), ids=lambda folder: folder.parent.name
)
def test_a_stored_result_keeps_its_keys_and_figures(sample):
    shutil.copy(sample / "tasks.csv", "tasks.csv")
    assert beatblind("calibrate", *CHECKLIST, "check=regex", "check.pattern=seal").returncode == 0
    before, now = result(sample), result()
    for figures in (before, now):
        del figures["notes"]  # prose may be reworded
        for task in figures["tasks"]:
            del task["shallow"]["feedback"], task["deep"]["feedback"]
    assert {key: now[key] for key in before} == before


PAID_SCORER = """
from mlflow.entities import Feedback
from mlflow.genai.scorers import Scorer

class Paid(Scorer):
    name: str = "paid"
    model: str = "openai:/m"

    def __call__(self, outputs):
        with open("calls.txt", "a") as calls:
            calls.write("x")
        return Feedback(value="seal" in outputs, metadata={"mlflow.assessment.judgeCost": "1"})
"""


def test_a_budget_holds_mlflows_judges():
    Path("paid.py").write_text(PAID_SCORER)
    rows = [task(f"pump-{number}") for number in range(4)]
    judge = ("judge=python", "judge.function=paid.py:Paid")
    done = calibrate(rows, "data.path=tasks.csv", *judge, "budget.usd=2.5", "out=out")
    assert "budget.usd=2.5 is used up" in done.stderr
    assert Path("calls.txt").read_text() == "xx"
