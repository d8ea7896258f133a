"""From a run that awaits labels to its verdict, by the commands. The endpoint is simulated."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import optimize
from directives.store import Store
from optimize.cli.overrides import merged
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.helpdesk import NEW_TEXT, answered, helpdesk, read_sheet, write_sheet

SHEET = Path("run/labels.csv")
GATE = ("gate", "directive=new.md")
SWEEP = ("optimize", "-m", "seeds=[new.md]", "search.max_calls=120", "seed=0,1")
OPEN = ("judge=python", "judge.function=level.py:grade", "gate.labels=80")


@pytest.fixture
def untracked():
    with without_tracking():
        yield


def start(command, *settings, status=0):
    """Run a job, and then take away its server and its data."""
    Path("level.py").write_text("def grade(task, attempt, key):\n    return 0.5\n")
    with helpdesk() as job:
        changed = {setting.partition("=")[0]: setting for setting in (*job, *settings)}
        done = beatblind(command, *changed.values())
    assert done.returncode == status, done.stderr
    for name in ("keyed.csv", "logs.csv", "old.md", "new.md", "level.py"):
        Path(name).unlink()
    return done.stdout


def label(*arguments, status=0):
    done = beatblind("label", *map(str, arguments))
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def pasted(output):
    *_, command = re.findall(r"^ +beatblind (.*)", output, re.MULTILINE)
    return beatblind(*shlex.split(command))


def stored(path):
    return json.loads(Path(path).read_text())


def test_labels_end_the_look_and_no_view_shows_a_score(mlruns):
    said = start(*GATE, "gate.require=true", "gate.protect=[]", "out=my run", status=3)
    assert "Verdict: awaiting_labels" in said and Store().versions("desk") == []
    sheet = Path("my run/labels.csv")
    assert list(read_sheet(sheet)[0]) == ["id", "prompt", "answer"]
    assert "holds no answer" in pasted(said).stderr
    write_sheet(sheet, answered(sheet))

    done = pasted(said)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Accuracy +50.0 points" in done.stdout and "Promoted as desk v1" in done.stdout
    assert "score" not in done.stdout and Store().load("desk").text == NEW_TEXT
    result = stored("my run/result.json")
    change = result["change"]
    assert [result["by_class"], change["before"]["score"], change["after"]["score"]] == [None] * 3
    report = Path("my run/report.html").read_text()
    assert "+50.0 points" in report and "30 labels" in report
    assert not re.search(r"it scores|By class|won and lost|against cost|-50%|[ >]0%", report)
    logged = open_client().get_run(result["mlflow_run_id"]).data
    assert (logged.tags["verdict"], logged.tags["lift"]) == ("promoted", "+0.50")
    assert not [name for name in logged.metrics if name.endswith("score")]
    assert "decided by 30 labels" in open_client().get_prompt_version("desk", 1).commit_message
    shown = beatblind("promoted", "show", "desk").stdout
    assert "30 labels" in shown and "score" not in shown.replace("no score", "")
    assert "+0.500" in beatblind("promoted", "list").stdout


def test_an_unfinished_sheet_shows_no_figure_until_it_is_final_and_then_stands(untracked):
    start(*GATE)
    whole = answered(SHEET)
    said = label("run", write_sheet("part.csv", answered(SHEET, 20)))
    assert "10 still need an answer" in said and "--final" in said and "points" not in said
    assert [row["id"] for row in read_sheet(SHEET)] == [row["id"] for row in whole[20:]]
    assert stored("run/result.json")["gate"] is None

    assert optimize.label("run", "part.csv", final=True, quiet=True).verdict == "promoted"
    before = stored("run/result.json")
    assert before["gate"]["labelled"]["labels"] == 20
    assert "its result stands" in label("run", write_sheet("whole.csv", whole))
    whole[0]["answer"] = "?"
    assert "would not be blind" in label("run", write_sheet("whole.csv", whole), status=2)
    assert stored("run/result.json") == before and Store().versions("desk") == [1]


def test_a_rerun_keeps_a_sheet_that_holds_answers(untracked):
    with helpdesk() as job:
        beatblind(*GATE, *job)
        begun = write_sheet(SHEET, answered(SHEET, 5), delimiter=";").read_bytes()
        assert "awaiting_labels" in beatblind(*GATE, *job).stdout
    assert SHEET.read_bytes() == begun


def test_open_answers_and_a_text_that_is_proven_but_not_promoted(untracked):
    start(*GATE, *OPEN, "gate.promote=false")
    assert list(read_sheet(SHEET)[0]) == ["id", "prompt", "left", "right", "better"]
    said = label("run", write_sheet("done.csv", answered(SHEET)))
    assert "Verdict: proven" in said and "v1 is now in use" in pasted(said).stdout


def test_labels_that_prove_nothing_fail_a_required_gate(untracked):
    start(*GATE, "gate.require=true", status=3)
    unsure = [{**row, "answer": "?"} for row in read_sheet(SHEET)]
    assert "not_proven" in label("run", write_sheet("done.csv", unsure), status=3)


def test_another_folder_is_not_promoted_into(untracked, monkeypatch):
    start(*GATE)
    write_sheet(SHEET, answered(SHEET))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "has no record of the run" in label("../run", ".." / SHEET, status=2)
    assert not list(Path().iterdir())


def test_an_audit_ends_by_its_labels(untracked):
    said = start(
        "audit",
        "directive=new.md",
        "data.path=logs.csv",
        "data.test=null",
        "data.answer=null",
        "data.labels=[billing,delivery,technical]",
        "gate.require=true",
        status=3,
    )
    assert stored("run/audit.json")["outcome"] == "awaiting_labels"
    write_sheet(SHEET, answered(SHEET))
    done = pasted(said)
    assert done.returncode == 0 and stored("run/audit.json")["outcome"] == "better"
    summary = Path("run/summary.md").read_text()
    assert re.search(r"Score \+\d+\.\d points", summary) and "| score" not in summary
    assert "its result stands" in label("run", SHEET, status=2)


@pytest.mark.parametrize("command", ["gate", "audit"])
def test_the_plan_says_how_many_labels_may_be_asked_for(command):
    no_keys = (
        "data.path=logs.csv",
        "data.test=null",
        "data.answer=null",
        "data.labels=[billing,delivery,technical]",
    )
    said = start(command, "directive=new.md", *no_keys, "gate.labels=40", "dry_run=true")
    assert "at most 40 labels" in said


def test_a_protected_slice_has_a_change_and_no_score(untracked):
    start(*GATE, "gate.protect=desk")
    label("run", write_sheet("done.csv", answered(SHEET)))
    gate = stored("run/result.json")["gate"]
    assert len(gate["slices"]) == 2
    for change in (gate["in_use"], *gate["slices"].values()):
        assert change["change"] > 0 and (change["score"], change["before"]) == (None, None)
    assert "unknown" in Path("run/report.html").read_text()


def test_an_audit_that_was_stopped_early_does_not_ask_again(untracked):
    no_keys = ("data.path=logs.csv", "data.test=null", "data.answer=null")
    with helpdesk() as job:
        command = ("audit", "directive=new.md", *merged(job, no_keys))
        command += ("data.labels=[billing,delivery,technical]",)
        beatblind(*command)
        label("run", write_sheet("part.csv", answered(SHEET, 10)), "--final")
        before = stored("run/audit.json")["figures"]
        assert "Outcome: better" in beatblind(*command).stdout
    assert stored("run/audit.json")["figures"] == before


def test_a_sweep_and_its_winning_job_get_the_verdict(mlruns):
    said = start(*SWEEP)
    (question,) = stored("run/sweep.json")["questions"]
    (job,) = (job for job in question["jobs"] if job["status"] == "winner")
    assert question["verdict"] == "awaiting_labels"
    assert said.strip().splitlines()[-1].strip() == "beatblind label run run/labels.csv"
    assert "label run run/labels.csv" in stored(Path(job["out"], "result.json"))["next_step"]
    label(job["out"], write_sheet("done.csv", answered(SHEET)))
    assert stored("run/sweep.json")["questions"] == [{**question, "verdict": "promoted"}]
    for folder in map(Path, ("run", job["out"])):
        result = stored(folder / "result.json")
        assert "Promoted as desk v1" in (folder / "report.html").read_text()
        assert open_client().get_run(result["mlflow_run_id"]).data.tags["verdict"] == "promoted"


def test_a_sweep_of_two_questions_is_labelled_one_at_a_time(untracked):
    start(*SWEEP, "seed=0", "name=desk,other")
    assert "holds several runs" in label("run", SHEET, status=2)
    second = Path(stored("run/sweep.json")["questions"][1]["out"])
    shutil.copy(second / SHEET.name, "done.csv")
    label(second, write_sheet("done.csv", answered("done.csv")))
    for name in ("run/sweep.json", "run/result.json"):
        verdicts = [question["verdict"] for question in stored(name)["questions"]]
        assert verdicts == ["awaiting_labels", "promoted"]
