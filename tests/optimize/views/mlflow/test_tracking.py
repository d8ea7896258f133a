import json
import math
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from sqlalchemy import event
from sqlalchemy.orm import Session

import directives
from optimize.state.journal import read_record
from optimize.views.mlflow.saved_views import ORDER
from optimize.views.mlflow.store import open_client, open_experiment
from optimize.views.mlflow.tracking import CANDIDATE, PARENT, Tracker, log_datasets
from tests.support.command import BEATBLIND, beatblind
from tests.support.planted import overrides, planted, scripted, serving

pytestmark = pytest.mark.usefixtures("mlruns")

EASY = {"kinds": 2, "gain": 5, "insight": 0.9, "noise": 0, "forget": 0}
METRICS = {
    *(
        "heldout_score",
        "heldout_ci_low",
        "heldout_ci_high",
        "heldout_n",
        "heldout_lift",
        "lift_ci_low",
        "lift_ci_high",
    ),
    *("cost_tokens", "cost_usd", "seconds_median", "seconds_p95"),
}


@pytest.fixture
def command():
    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        yield [
            "optimize",
            *overrides(endpoint, url, (20, 20, 50)),
            "search.max_calls=220",
            "concurrency=4",
        ]


def runs():
    """In the order of the saved view."""
    client = open_client()
    experiment = client.get_experiment_by_name("router").experiment_id
    return client.search_runs([experiment], order_by=[f"tags.`{ORDER}` DESC"])


def traces(run):
    return open_client().search_traces(locations=[run.info.experiment_id], run_id=run.info.run_id)


def artifact(run, name):
    return Path(run.info.artifact_uri.removeprefix("file://"), name).read_text()


def result():
    return json.loads(Path("run1/result.json").read_text())


def test_a_run_is_a_parent_with_a_child_for_each_candidate_and_logging_again_adds_nothing(
    command, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-never-to-be-logged")
    Path("current.md").write_text("=PLAYBOOK(1)")
    done = beatblind(*command, "model.price=[1,2]")
    assert (done.returncode, "Warning" in done.stderr) == (0, False)
    (parent, *children), details = runs(), result()
    by_id = {child.data.tags[CANDIDATE]: child for child in children}
    assert (parent.info.run_id, len(children)) == (
        details["mlflow_run_id"],
        len(details["candidates"]),
    )
    for candidate in details["candidates"]:
        child, heldout = by_id[candidate["id"]], candidate["heldout"]
        assert (child.data.tags[PARENT], child.data.metrics.keys()) == (parent.info.run_id, METRICS)
        logged = [
            child.data.metrics[f"heldout_{key}"]
            for key in ("score", "ci_low", "ci_high", "n", "lift")
        ]
        assert logged == [heldout["score"], *heldout["ci"], heldout["n"], heldout["lift"]]
        assert child.data.tags["beatblind.partial"] == str(heldout["n"] < 20).lower()
        assert artifact(child, "texts/system.md") == candidate["texts"]["system"]
    partial = [child.data.tags["beatblind.partial"] for child in children]
    assert (children[0].data.tags[CANDIDATE], partial) == (details["best"]["id"], sorted(partial))
    assert f"+{details['best']['texts']['system']}" in artifact(children[0], "diff.txt")
    assert (
        by_id["c0"].data.params["text.system"] == "'=PLAYBOOK(1)"
    )  # the table can be saved as CSV

    record = read_record(Path("run1"))
    assert (parent.data.tags["verdict"], parent.data.metrics["test_score"]) == (
        "promoted",
        details["gate"]["score"],
    )
    gate, (low, high) = details["gate"], details["gate"]["controls"]["random@k"]["ci"]
    assert [parent.data.tags[name] for name in ("score", "lift", "interval", "n", "cost")] == [
        *(
            f"{gate['score']:.2f}",
            f"{parent.data.metrics['test_lift']:+.2f}",
            f"[{low:+.2f}, {high:+.2f}]",
        ),
        *("50 test", f"${gate['cost'] * 1000:.3f} per 1,000"),
    ]
    assert children[0].data.tags["n"] == "20 held-out"
    assert {
        used.dataset.name: used.dataset.digest for used in parent.inputs.dataset_inputs
    } == record.started.digests
    assert artifact(parent, "report.html") == Path("run1/report.html").read_text()
    assert directives.load("prompts:/router@promoted") == directives.load("router")
    sampled = traces(parent)
    assert all([span.name for span in trace.data.spans][1:] == ["attempt 1"] for trace in sampled)
    assert (
        set()
        < {trace.data.spans[0].inputs["task"] for trace in sampled}
        <= set(details["splits"]["heldout"])
    )

    before = [(run.info.run_id, run.data.to_dictionary()) for run in runs()]
    assert beatblind("report", "run1").returncode == 0
    assert [(run.info.run_id, run.data.to_dictionary()) for run in runs()] == before
    assert beatblind(*command, "model.price=[1,2]").returncode == 0
    assert [run.info.run_id for run in runs()] == [run_id for run_id, _ in before]
    assert (len(traces(parent)), len(open_client().search_prompt_versions("router"))) == (
        len(sampled),
        1,
    )
    curve = open_client().get_metric_history(parent.info.run_id, "best_heldout_score")
    assert sorted((point.step, point.value) for point in curve) == sorted(
        {(x.spend.calls, x.score) for x in record.leaders}
    )
    assert not any(b"sk-never" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_candidates_appear_while_the_run_goes_on_and_no_model_call_waits_for_mlflow(
    command, monkeypatch
):
    monkeypatch.setattr("optimize.views.mlflow.live.PAUSE_SECONDS", 0)
    monkeypatch.setattr("optimize.views.mlflow.live.REST", 0)
    log_progress, seen = Tracker.log_progress, []

    def log_then_hang(tracker, record, spend):
        if record.leaders and not seen:
            log_progress(tracker, record, spend)
            seen.extend(runs())
            for _ in range(1200):  # a job that waited for this could not reach its verdict
                if b'{"Decided"' in Path("run1/journal.jsonl").read_bytes():
                    seen.append("the job went on")
                    break
                time.sleep(0.05)
        raise OSError("the server is down")

    monkeypatch.setattr(Tracker, "log_progress", log_then_hang)
    done = beatblind(*command)
    parent, best, *_, last = seen
    assert (parent.info.status, "verdict" in parent.data.tags, last) == (
        "RUNNING",
        False,
        "the job went on",
    )
    assert 0 < parent.data.metrics["spend_calls"] < result()["spend"]["calls"]
    assert (
        parent.data.tags["score"]
        == best.data.tags["score"]
        == f"{best.data.metrics['heldout_score']:.2f}"
    )
    assert (done.returncode, "Warning" in done.stderr, len(runs())) == (
        0,
        False,
        1 + len(result()["candidates"]),
    )
    assert [run.data.tags["beatblind.best"] for run in runs()[1:]].count("true") == 1
    assert {run.data.tags[CANDIDATE]: run.data.metrics["heldout_score"] for run in runs()[1:]} == {
        candidate["id"]: candidate["heldout"]["score"] for candidate in result()["candidates"]
    }


def test_a_run_that_fails_shows_what_it_has_and_a_resume_completes_the_same_runs(command):
    Path("check.py").write_text(
        "import itertools, os\ncalls = itertools.count()\n"
        "def check(task, attempt):\n"
        "    return 1 / (os.path.exists('mended') or next(calls) < 130)\n"
    )
    command += ["check=python", "check.function=check.py:check"]
    assert beatblind(*command).returncode != 0
    parent, *children = runs()
    assert (parent.info.status, {child.info.status for child in children}) == (
        "FAILED",
        {"FINISHED"},
    )
    assert {"heldout_score", "heldout_ci_low", "cost_tokens"} <= children[0].data.metrics.keys()
    assert "Unfinished." in artifact(parent, "report.html")
    Path("mended").touch()
    assert beatblind(*command).returncode == 0
    assert {run.info.run_id for run in (parent, *children)} <= {run.info.run_id for run in runs()}
    assert ({run.info.status for run in runs()}, len(runs())) == (
        {"FINISHED"},
        1 + len(result()["candidates"]),
    )
    assert "heldout_lift" in runs()[1].data.metrics


def test_a_kill_in_the_middle_of_logging_leaves_no_twin_and_nothing_running(command, monkeypatch):
    class Killed(BaseException):
        """As with SIGKILL, no view gets to tidy up."""

    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(
            "optimize.views.mlflow.live.PAUSE_SECONDS", math.inf
        )  # so that it dies at the job's end
        patch.setattr("optimize.views.mlflow.tracking._log_files", die)
        beatblind(*command)
    assert [run.info.status for run in runs()] == ["RUNNING", "RUNNING"]
    assert beatblind(*command).returncode == 0
    assert ({run.info.status for run in runs()}, len(runs())) == (
        {"FINISHED"},
        1 + len(result()["candidates"]),
    )
    assert artifact(runs()[1], "texts/system.md") == result()["best"]["texts"]["system"]

    lines = Path("run1/journal.jsonl").read_bytes().splitlines(keepends=True)
    Path("run1/journal.jsonl").write_bytes(
        b"".join(lines[:3])
    )  # killed before it could note its MLflow run
    Tracker(read_record(Path("run1")))
    assert beatblind("report", "run1").returncode == 0
    assert [run.info.status for run in runs() if PARENT not in run.data.tags] == ["KILLED"]


def test_a_run_outlives_its_tracking_server_and_is_logged_to_the_one_that_ui_starts(
    command, monkeypatch
):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as deaf, monkeypatch.context() as patch:
        deaf.bind(("127.0.0.1", 0))
        patch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter22@127.0.0.1:{deaf.getsockname()[1]}")
        done, again = beatblind(*command), beatblind("report", "run1")
        with pytest.warns(UserWarning, match="did not answer"):
            assert directives.load("prompts:/router", default="plain").text == "plain"
    assert (done.returncode, again.returncode, result()["verdict"], result()["mlflow_run_id"]) == (
        0,
        1,
        "promoted",
        None,
    )
    assert "beatblind report" in done.stderr and "hunter22" not in done.stderr + again.stderr

    Tracker(read_record(Path("run1")))
    with subprocess.Popen(
        [BEATBLIND, "ui", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as ui:
        try:
            link = next(line.split()[1] for line in ui.stdout if line.startswith("router: "))
            server, view = link.partition("/#")[0], link.partition("viewStateShareKey=")[2]
            assert httpx.get(server, trust_env=False).is_success
            monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
            assert beatblind("report", "run1").returncode == 0
            assert (runs()[0].info.run_id, len(runs())) == (
                result()["mlflow_run_id"],
                1 + len(result()["candidates"]),
            )
            assert (
                "verdict"
                in open_client()
                .get_experiment_by_name("router")
                .tags[f"mlflow.sharedViewState.{view}"]
            )
            assert traces(runs()[0]) and directives.load("prompts:/router") == directives.load(
                "router"
            )
            assert link in beatblind("ui").stdout
        finally:
            ui.send_signal(signal.SIGTERM)
    assert ui.returncode == 0


def test_ui_makes_no_store_where_there_is_none():
    Path("mlruns/mlflow.db").unlink()
    done = beatblind("ui")
    assert (
        done.returncode,
        "does not exist yet" in done.stderr,
        Path("mlruns/mlflow.db").exists(),
    ) == (2, True, False)


def test_two_jobs_that_end_together_both_log_their_shared_rows():
    client, experiment = open_experiment("router")
    ours, theirs = (client.create_run(experiment).info.run_id for _ in range(2))
    digests, waiting = {"train": "abc"}, [theirs]

    def overtake(*_):
        if waiting:
            with ThreadPoolExecutor() as pool:
                pool.submit(log_datasets, client, waiting.pop(), digests).result()

    event.listen(Session, "before_flush", overtake)
    try:
        log_datasets(client, ours, digests)
    finally:
        event.remove(Session, "before_flush", overtake)
    for run_id in (ours, theirs):
        assert [used.dataset.digest for used in client.get_run(run_id).inputs.dataset_inputs] == [
            "abc"
        ]


def test_runs_are_named_for_their_folders_and_a_resume_logs_its_better_text_beside_the_first():
    rules = ["RULE-0"]
    endpoint = scripted(
        lambda *_: f"```\nPLAYBOOK: {' '.join(rules)}\n```", kinds=2, ease=-12, gain=24
    )
    with serving(endpoint) as url:
        command = ["optimize", *overrides(endpoint, url, (12, 20, 20)), "gate.enabled=false"]
        for out in ("run1", "run2"):
            assert beatblind(*command, "search.max_calls=110", f"out={out}").returncode == 0
        rules.append("RULE-1")
        assert beatblind(*command).returncode == 0
    jobs = {
        run.info.run_name.partition(":")[0]: run for run in runs() if PARENT not in run.data.tags
    }
    assert jobs.keys() == {"run1", "run2"}
    params = jobs["run1"].data.params
    assert (params["base"], params["best.system"]) == ("current.md", "PLAYBOOK: RULE-0")
    assert params["best.system after resume 1"] == result()["best"]["texts"]["system"]
