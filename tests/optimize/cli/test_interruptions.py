import json
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from optimize.state.journal import read_record
from optimize.views.mlflow.store import open_client
from tests.support.command import BEATBLIND, beatblind, installed
from tests.support.planted import EASY, overrides, planted, serving

pytestmark = pytest.mark.usefixtures("mlruns")

CONCURRENCY = 8


def result():
    return json.loads(Path("run1/result.json").read_text())


def start(arguments, endpoint, until):
    """The command, once the endpoint has answered `until` calls."""
    process = subprocess.Popen(
        [BEATBLIND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    while endpoint.calls.total() < until and process.poll() is None:
        time.sleep(0.002)
    assert process.poll() is None, process.stderr.read()
    return process


def test_signals_in_the_search_and_in_the_gate_lose_only_the_calls_in_flight():
    endpoint = planted(latency=0.02, **EASY)
    with serving(endpoint) as url:
        arguments = [
            "optimize",
            *overrides(endpoint, url, (40, 30, 300)),
            f"concurrency={CONCURRENCY}",
        ]
        stops = [
            (signal.SIGINT, 20, 130),
            (signal.SIGTERM, 100, 130),
            (signal.SIGKILL, 520, -signal.SIGKILL),
        ]
        for number, calls, status in stops:
            process = start(arguments, endpoint, calls)
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
            assert process.returncode == status
        assert read_record(Path("run1")).look_is_open
        assert beatblind(*arguments).returncode == 0
    spend = result()["spend"]
    assert (result()["verdict"], len(list(Path("promoted/_ledger/router").glob("look-*")))) == (
        "promoted",
        1,
    )
    assert (
        endpoint.calls.total() - spend["calls"]
        <= spend["unanswered"]["calls"]
        <= CONCURRENCY * len(stops)
    )
    asked = read_record(Path("run1")).accounts.asked
    assert spend["calls"] - spend["by_purpose"]["probe"]["calls"] <= len(asked["search"]) + len(
        asked["look"]
    )
    client = open_client()
    runs = client.search_runs([client.get_experiment_by_name("router").experiment_id])
    assert ({run.info.status for run in runs}, len(runs)) == (
        {"FINISHED"},
        1 + len(result()["candidates"]),
    )


def test_a_second_process_on_the_same_out_is_refused():
    endpoint = planted(latency=1)
    with serving(endpoint) as url:
        arguments = ["optimize", *overrides(endpoint, url), "concurrency=1"]
        first = start(arguments, endpoint, 1)
        second = beatblind(*arguments)
        first.kill()
        first.communicate()
    assert (second.returncode, "Another process is working in run1" in second.stderr) == (2, True)


def test_a_full_disk_stops_with_a_message_and_the_run_resumes():
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    endpoint = planted(**EASY)
    with serving(endpoint) as url:
        arguments = ["optimize", *overrides(endpoint, url), f"concurrency={CONCURRENCY}"]
        full = installed(*arguments, preexec_fn=small_disk)
        assert (full.returncode, "Traceback" in full.stderr) == (1, False), full.stderr
        assert "run the same command again" in full.stderr.splitlines()[-1]
        assert beatblind(*arguments).returncode == 0
    assert result()["verdict"] == "promoted"
    assert 0 <= endpoint.calls.total() - result()["spend"]["calls"] <= CONCURRENCY


def test_a_changed_run_says_what_changed_instead_of_mixing_results():
    endpoint = planted()
    with serving(endpoint) as url:
        arguments = [
            "optimize",
            *overrides(endpoint, url),
            "gate.enabled=false",
            "search.max_calls=80",
        ]
        assert beatblind(*arguments).returncode == 0
        calls, journal = endpoint.calls.total(), Path("run1/journal.jsonl").read_bytes()
        Path("seed.md").write_text("PLAYBOOK: another.")
        for change, words in [
            ("data.split_seed=1", "data changed"),
            ("seeds=[seed.md]", "seeds changed"),
            ("check.pattern=FINAL check=regex selector=vote", "check changed"),
            ("model.name=other", "model.name was worker and is now other"),
            ("seed=5", "seed was 0 and is now 5"),
        ]:
            done = beatblind(*arguments, *change.split())
            assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert (endpoint.calls.total(), Path("run1/journal.jsonl").read_bytes()) == (calls, journal)
