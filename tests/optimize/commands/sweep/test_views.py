import json
import re
from pathlib import Path

import pytest

from optimize.views.mlflow.saved_views import JOB_ORDER, KIND
from optimize.views.mlflow.store import open_client
from tests.support.command import beatblind
from tests.support.planted import EASY, overrides, planted, serving


@pytest.mark.usefixtures("mlruns")
def test_the_report_and_mlflow_show_every_job_with_the_winner_first():
    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        settings = [
            one for one in overrides(endpoint, url, (4, 20, 30)) if not one.startswith("seeds")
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
    assert [(run.info.run_name, run.data.tags["score"]) for run in jobs] == [
        (job["label"], f"{job['heldout']['score']:.2f}") for job in (rule, idle)
    ]
    assert Path(sweep.info.artifact_uri.removeprefix("file://"), "report.html").read_text() == html
