import json
import re
from pathlib import Path

import pytest

import directives
from optimize.views.mlflow.saved_views import JOB_ORDER, KIND
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind
from tests.support.format_samples import without_tracking
from tests.support.planted import EASY, overrides, planted, scripted, serving


@pytest.mark.usefixtures("mlruns")
def test_the_report_and_mlflow_show_every_job_with_the_winner_first():
    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        settings = [
            argument
            for argument in overrides(endpoint, url, (4, 20, 30))
            if not argument.startswith("seeds")
        ]
        Path("idle.md").write_text("PLAYBOOK: <b>be idle</b>")
        Path("rule.md").write_text("PLAYBOOK: RULE-0")
        done = beatblind(
            "optimize", "-m", *settings, "seeds=idle.md,rule.md", "reflector.name=worker"
        )
    assert done.returncode == 0, done.stderr
    idle, rule = json.loads(Path("run1/sweep.json").read_text())["questions"][0]["jobs"]
    html = Path("run1/report.html").read_text()
    page = " ".join(re.sub("<[^>]*>", " ", html).split()).partition("Every job of the sweep")[2]
    rows = [f"{job['label']} 20 {job['heldout']['score']:.0%}" for job in (rule, idle)]
    assert (rule["status"], page.index(rows[0]) < page.index(rows[1])) == ("winner", True)
    assert all("over that job's own control" in view for view in (page, done.stdout))
    assert "+PLAYBOOK: RULE-0" in page.partition("What changed")[0] and "<b>" not in html
    assert beatblind("report", "run1", "--no-mlflow").returncode == 0
    assert Path("run1/report.html").read_text() == html

    client = open_client()
    experiment, condition = (
        client.get_experiment_by_name("router").experiment_id,
        f"tags.`{KIND}` != 'candidate'",
    )
    sweep, *jobs = client.search_runs(
        [experiment], condition, order_by=[f"tags.`{JOB_ORDER}` DESC"]
    )
    assert (sweep.data.tags["verdict"], sweep.data.tags["n"]) == ("promoted", "30 test")
    assert [
        (run.info.run_name.removeprefix("winner: "), run.data.tags["score"]) for run in jobs
    ] == [(job["label"], f"{job['heldout']['score']:.2f}") for job in (rule, idle)]
    assert Path(sweep.info.artifact_uri.removeprefix("file://"), "report.html").read_text() == html


def page_text(path):
    return " ".join(re.sub("<[^>]*>", " ", Path(path).read_text()).split())


@pytest.mark.usefixtures("mlruns")
def test_the_winning_job_carries_the_verdict_and_compare_shows_each_jobs_text():
    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        settings = [word for word in overrides(endpoint, url, (4, 20, 30)) if "seeds" not in word]
        Path("idle.md").write_text("PLAYBOOK: be idle")
        Path("rule.md").write_text("PLAYBOOK: RULE-0")
        sweep = ("optimize", "-m", *settings, "seeds=idle.md,rule.md", "reflector.name=worker")
        for _ in range(2):  # a repeat writes every view again
            assert beatblind(*sweep).returncode == 0
            idle, rule = json.loads(Path("run1/sweep.json").read_text())["questions"][0]["jobs"]
            loser, winner = (open_client().get_run(job["mlflow_run_id"]) for job in (idle, rule))
            assert [run.data.tags["verdict"] for run in (loser, winner)] == ["ungated", "promoted"]
    assert beatblind("report", rule["out"]).returncode == 0
    assert "Promoted as router v1" in page_text(Path(rule["out"], "report.html"))
    assert "Not tested" not in page_text(Path(rule["out"], "report.html"))
    assert "Not tested" in page_text(Path(idle["out"], "report.html"))
    assert json.loads(Path(rule["out"], "result.json").read_text())["verdict"] == "promoted"
    assert winner.data.tags["n"] == "20 held-out"
    for run, job in ((loser, idle), (winner, rule)):
        assert run.data.params["best.system"] == job["texts"]["system"]
        assert job["label"].removeprefix("seeds=") in run.data.params["seeds"]
    parent = open_client().get_run(winner.data.tags["mlflow.parentRunId"])
    assert rule["label"] in parent.info.run_name
    assert winner.info.run_name == f"winner: {rule['label']}"


def test_a_resumed_sweep_marks_as_winner_the_text_that_was_tested():
    """At first the reflector writes one rule of two.

    Once the sweep has its verdict, it writes both.
    """
    rules = ["RULE-0"]
    world = {**EASY, "kinds": 2, "ease": -12, "gain": 24}
    endpoint = scripted(lambda request, number: f"```\nPLAYBOOK: {' '.join(rules)}\n```", **world)
    with serving(endpoint) as url, without_tracking():
        settings = [word for word in overrides(endpoint, url, (12, 20, 40)) if "max_c" not in word]
        first = beatblind("optimize", "-m", *settings, "seed=0,1", "search.max_calls=110")
        rules.append("RULE-1")
        second = beatblind("optimize", "-m", *settings, "seed=0,1,2", "search.max_calls=400")
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    promoted = directives.load("router").texts
    jobs = json.loads(Path("run1/sweep.json").read_text())["questions"][0]["jobs"]
    (winner,) = [job for job in jobs if job["status"] == "winner"]
    assert "RULE-1" not in promoted["system"]
    assert "RULE-1" in Path(winner["out"], "journal.jsonl").read_text()
    assert winner["texts"] == promoted
    assert winner["heldout"]["score"] < 0.9
    assert Path(winner["out"], "best/system.md").read_text() == promoted["system"]
    for view in (second.stdout, page_text("run1/report.html")):
        assert f"has since found {winner['untested']}, which was not" in view
