import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import httpx
import pytest

import directives
from optimize.commands.sweep import launching, orphans
from optimize.state.journal import open_journal, read_record, record_in
from optimize.views.mlflow.store import open_client
from tests.support.command import BEATBLIND, beatblind
from tests.support.planted import UNUSED_URL, overrides, planted, serving
from tests.support.sweeps import GOOD, runs_under


@pytest.fixture
def endpoint():
    """The seed in good.md is always right, so a search ends as soon as it has measured that."""
    return planted(gain=20, ease=-3)


@pytest.fixture
def url(endpoint):
    with serving(endpoint) as served:
        yield served


@pytest.fixture
def sweep(endpoint, url):
    Path("good.md").write_text(GOOD)
    return [
        "optimize",
        "-m",
        *overrides(endpoint, url, (4, 8, 30)),
        "seeds=[good.md]",
        "search.max_calls=70",
    ]


@pytest.fixture
def untracked(monkeypatch):
    """MLflow takes most of a tiny job's time, so one test alone keeps it."""
    monkeypatch.setattr("optimize.views.viewing.track", lambda *arguments: None)


def read(path):
    return json.loads(Path(path).read_text())


def looks():
    return list(Path("promoted").glob("_ledger/*/look-*"))


def test_eight_jobs_take_one_look_after_the_last_has_ended(
    untracked, endpoint, url, sweep, monkeypatch
):
    run, seen = launching._run, []

    def watched(*job, **options):
        outcome = run(*job, **options)
        seen.append((httpx.get(f"{url}/stats").json()["tickets_shown"], looks()))
        return outcome

    monkeypatch.setattr(launching, "_run", watched)
    done = beatblind(*sweep, "k=1,3", "selector=vote,check_vote", "seed=0,1")

    assert done.returncode == 0, done.stderr
    result, ((shown, looked), *later) = read("run1/result.json"), seen[7:]
    test = set(result["splits"]["test"])
    assert not later and not looked
    assert shown["worker"] and test.isdisjoint(
        ticket for tickets in shown.values() for ticket in tickets
    )
    assert test <= {f"T-{number}" for number in endpoint.tickets_shown["worker"]}
    assert (len(looks()), result["verdict"], result["gate"]["look"]) == (1, "promoted", 1)
    assert directives.load("router").text == result["best"]["texts"]["system"]
    assert result["spend"]["calls"] == endpoint.calls.total()
    gates = [read(path)["gate"] for path in Path("run1").glob("*/result.json")]
    assert (len(gates), [gate for gate in gates if gate]) == (8, [result["gate"]])
    assert done.stdout.index("would usually be proven") < done.stdout.index(
        "k=3 selector=check_vote seed=1"
    )
    assert {path.name for path in Path().glob("*/")} == {"mlruns", "promoted", "run1"}


def test_a_failed_job_stops_no_other_and_a_repeat_takes_no_second_look(untracked, endpoint, sweep):
    Path("plays.py").write_text(
        "from pathlib import Path\nfrom evaluators import strategy\n\n"
        "@strategy\nasync def flaky(run):\n    Path('mended').read_text()\n    await run.shot()\n"
    )
    arguments = [*sweep, "strategy=plays.py:flaky,sample", "k=1", "budget.calls=600"]
    failed = beatblind(*arguments)
    assert failed.returncode == 1
    assert "The job strategy=plays.py:flaky failed" in failed.stdout
    result = read("run1/result.json")
    assert result["verdict"] == "promoted"

    Path("mended").touch()
    assert beatblind(*arguments).returncode == 0
    calls = endpoint.calls.total()
    assert beatblind(*arguments).returncode == 0
    again = read("run1/result.json")
    assert (endpoint.calls.total(), len(looks())) == (calls, 1)
    assert (again["gate"], again["spend"]["calls"]) == (result["gate"], calls)
    assert "holds another run: job was sweep" in beatblind(*sweep[:1], *sweep[2:]).stderr


def test_a_worker_is_told_the_mlflow_experiment_and_no_key(untracked, sweep, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "routing")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "secret")
    work, run, seen = launching._work, launching._run, []

    def on_another_machine(*arguments):
        monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
        monkeypatch.delenv("MLFLOW_TRACKING_TOKEN")
        return work(*arguments)

    def watched(job, **options):
        seen.append([os.getenv("MLFLOW_EXPERIMENT_NAME"), os.getenv("MLFLOW_TRACKING_TOKEN")])
        return run(job, **options)

    monkeypatch.setattr(launching, "_work", on_another_machine)
    monkeypatch.setattr(launching, "_run", watched)
    assert beatblind(*sweep, "gate.enabled=false").returncode == 0
    assert seen == [["routing", None]]


def test_a_sealed_sweep_can_be_extended_and_gated_with_another_winner(untracked, endpoint, sweep):
    assert beatblind(*sweep, "k=3,4", "sweep.max_cost=1", "gate.require=true").returncode == 3
    assert not looks()
    assert beatblind(*sweep, "k=1,3", "sweep.max_cost=60").returncode == 0
    result = read("run1/result.json")
    assert (result["verdict"], directives.load("router").k) == ("promoted", 1)
    assert result["spend"]["calls"] == endpoint.calls.total()


def test_each_split_has_its_own_winner_tested_on_tasks_that_no_job_used(untracked, sweep):
    assert beatblind(*sweep, "data.split_seed=0,1").returncode == 0
    results = read("run1/result.json")["questions"]
    assert [(result["name"], result["verdict"]) for result in results] == [
        (f"router.split{n}", "promoted") for n in (0, 1)
    ]
    clean = set(results[0]["splits"]["test"]) & set(results[1]["splits"]["test"])
    assert [result["gate"]["n"] for result in results] == [len(clean)] * 2
    assert len(clean) < 30


def test_joblib_jobs_share_controls_and_nest_under_the_sweep_in_mlflow(mlruns, endpoint, sweep):
    done = beatblind(*sweep, "seed=range(2)", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    assert done.returncode == 0, done.stderr
    result = read("run1/result.json")
    assert (result["verdict"], len(looks()), result["spend"]["calls"]) == (
        "promoted",
        1,
        endpoint.calls.total(),
    )
    assert read_record(Path("run1/seed-1")).accounts.cache_hits >= 16
    jobs = {
        run.info.run_name.removeprefix("winner: "): run
        for run in runs_under(result["mlflow_run_id"], "job")
    }
    assert {name: run.info.status for name, run in jobs.items()} == {
        "seed=0": "FINISHED",
        "seed=1": "FINISHED",
    }
    for seed in range(2):
        candidates = read(f"run1/seed-{seed}/result.json")["candidates"]
        assert len(runs_under(jobs[f"seed={seed}"].info.run_id, "candidate")) == len(candidates)
    assert re.fullmatch(
        r"sweep won by seed=\d \(2 jobs\)",
        open_client().get_run(result["mlflow_run_id"]).info.run_name,
    )


def test_no_call_is_made_after_a_driver_is_killed_and_a_rerun_has_every_job(
    mlruns, untracked, endpoint, sweep
):
    endpoint.latency = 0.2
    arguments = [
        *sweep,
        "seed=range(3)",
        "concurrency=1",
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=2",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([BEATBLIND, *arguments], **quiet) as driver:
        while driver.poll() is None and not record_in(Path("run1/seed-0")).candidates:
            time.sleep(0.05)
        driver.kill()
        time.sleep(2)
        calls = endpoint.calls.total()
        time.sleep(1.5)
    assert (driver.returncode, endpoint.calls.total()) == (-signal.SIGKILL, calls)
    assert not record_in(Path("run1/seed-0")).searched
    endpoint.latency = 0
    done = beatblind(*sweep, "seed=range(3)")
    assert (done.returncode, len(looks())) == (0, 1), done.stderr


def test_a_job_that_another_process_holds_stops_the_sweep_before_its_look(
    untracked, endpoint, sweep, monkeypatch
):
    monkeypatch.setattr(orphans, "WAIT_SECONDS", 0.05)
    with open_journal(Path("run1/seed-1")):
        done = beatblind(*sweep, "seed=0,1")
    assert (done.returncode, looks(), endpoint.calls.total()) == (2, [], 0)
    assert "Another process is working in run1/seed-1" in done.stderr


def test_tuning_for_a_saving_takes_the_cheapest_good_trial_and_not_the_best_lift(untracked):
    endpoint = planted(gain=2.5, ease=-1.5)
    Path("good.md").write_text(GOOD)
    Path("wordy.md").write_text("PLAYBOOK: " + "Mind the house rules. " * 200)
    with serving(endpoint) as url:
        done = beatblind(
            *("optimize", *overrides(endpoint, url, (4, 24, 30)), "base=wordy.md"),
            *("seeds=[good.md]", "search.max_calls=260", "selector=vote"),
            "concurrency=1",  # the lifts must not depend on which reply comes first
            *("gate.goal=cheaper", "gate.margin=0.5", "gate.enabled=false", "out=tuned"),
            *("tune.ranges.k=[1,3,3]", "tune.trials=3", "tune.rungs=1"),
        )
    assert done.returncode == 0, done.stderr
    (question,) = read("tuned/sweep.json")["questions"]
    best_lift = max(question["jobs"], key=lambda job: job["heldout"]["lift"])
    assert best_lift["label"].endswith("k=3")
    assert question["winner"].endswith("k=1")
    assert "fair lift" not in done.stdout


def test_tuning_gates_one_trial_and_its_study_resumes(untracked, endpoint, sweep):
    ranges = ["tune.ranges.k=[1,2]", "tune.ranges.model.temperature=[0,1]", "tune.rungs=1"]
    arguments = [sweep[0], *sweep[2:], *ranges]
    assert beatblind(*arguments, "tune.trials=1", "gate.enabled=false").returncode == 0
    assert not looks()
    (first,) = read("run1/sweep.json")["questions"][0]["jobs"]
    done = beatblind(*arguments, "tune.trials=2")
    assert done.returncode == 0, done.stderr
    jobs = read("run1/sweep.json")["questions"][0]["jobs"]
    assert [(job["label"], job["spend"]) for job in jobs[:-1]] == [(first["label"], first["spend"])]
    assert (read("run1/result.json")["verdict"], len(looks())) == ("promoted", 1)
    assert "under your untuned settings" in done.stderr
    assert 0 < directives.load("router").temperature < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m k=3,99", "In the job k=99: k: the controls stop at"),
        (
            "-m k=1,3 sweep.max_cots=3",
            'sweep.max_cots: there is no such key. Did you mean "max_cost"?',
        ),
        ("-m budget.calls=900,1000", "budget holds for the whole sweep"),
        ("-m model=openai,nope", 'model: there is no "nope"'),
        ("-m k=interval(1,3)", "use tune.ranges.k"),
        ("-m k=range(0)", "gives no value"),
        ("sweep.max_cost=3", "Add -m."),
        (
            "tune.ranges.data.split_seed=[0,9]",
            "tune.ranges.data.split_seed: this key cannot be tuned",
        ),
        ("tune.ranges.k=[4,2]", "runs from low to high"),
        (
            "tune.ranges.k=[1,3] tune.ranges.surface=[system,refine]",
            "In the job k=1 surface=refine",
        ),
        ("-m tune.ranges.k=[1,3] seed=0,1", "cannot be mixed"),
    ],
)
def test_one_bad_job_stops_the_sweep_before_anything_is_written(arguments, message):
    done = beatblind("optimize", *overrides(planted(), UNUSED_URL, (4, 8, 20)), *arguments.split())
    assert done.returncode == 2
    assert message in done.stderr
    assert not list(Path().glob("*/"))


def test_a_dry_run_plans_the_whole_sweep_and_writes_nothing():
    done = beatblind(
        "optimize", "-m", *overrides(planted(), UNUSED_URL), "seed=0,1,1", "dry_run=true"
    )
    assert "a sweep of 2 jobs" in done.stdout
    assert ["search", "800"] in [line.split()[:2] for line in done.stdout.splitlines()]
    assert not list(Path().glob("*/"))
