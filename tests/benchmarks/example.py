"""The reference command against the simulated endpoint, through the installed command,
HTTP and MLflow.

python -m tests.benchmarks.example seeds     nine seeds: the true gain of what is promoted
python -m tests.benchmarks.example faults    three in ten requests fail
python -m tests.benchmarks.example kills     killed at 20 random moments, and resumed each time
"""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from optimize.state.journal import read_record
from optimize.views.mlflow.store import open_client
from tests.support.command import BEATBLIND
from tests.support.planted import overrides, planted, serving
from tests.support.planted_endpoint import SEED_DIRECTIVE

CONCURRENCY = 32
EXPECTED_CALLS = 4800


@contextlib.contextmanager
def example(endpoint, seed=0):
    """Yields the command, in a folder of its own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        serving(endpoint) as url,
    ):
        settings = [
            "surface=system",
            "k=1",
            "check=none",
            "selector=vote",
            "search.max_calls=3000",
            f"seed={seed}",
        ]
        yield [BEATBLIND, "optimize", *overrides(endpoint, url, (200, 100, 600)), *settings]


def finish(command, endpoint):
    subprocess.run(command, check=True, capture_output=True)
    result = json.loads(Path("run1/result.json").read_text())
    shown = {f"T-{number}" for number in endpoint.tickets_shown["reflector"]}
    truth = endpoint.world.truth
    gain = (
        truth(result["best"]["texts"]["system"]) - truth(SEED_DIRECTIVE)
        if result["verdict"] == "promoted"
        else 0
    )
    spend = result["spend"]
    print(
        f"{result['verdict']}: true gain {gain:+.3f}; spend {spend['calls']} calls and "
        f"{spend['tokens']} tokens, endpoint {endpoint.calls.total()} and "
        f"{endpoint.tokens.total()}; {len(shown - set(result['splits']['train']))} tickets "
        "outside train shown to the reflector",
        flush=True,
    )
    return gain, result


def seeds():
    gains = []
    for seed in range(9):
        with example(endpoint := planted(), seed) as command:
            gains.append(finish(command, endpoint)[0])
    print(f"Simulated: median true gain {statistics.median(gains):+.3f}")


def faults():
    with example(endpoint := planted(faults=0.3)) as command:
        _, result = finish(command, endpoint)
        rollouts = read_record(Path("run1")).rollouts.values()
        unanswered = sum(
            not rollout.lost and not rollout.chosen.output.startswith("Routed")
            for rollout in rollouts
        )
        print(
            f"{endpoint.faults_sent} faults; {result['gate']['lost']} test tasks lost; "
            f"{unanswered} outages scored"
        )


def kills():
    rng = random.Random(0)
    # Most moments fall among the calls, and the rest in start-up and in the closing views.
    moments = [*sorted(rng.sample(range(1, EXPECTED_CALLS - 200), 16)), "end", "end"]
    moments[5:5] = ["start", "start"]
    with example(endpoint := planted(latency=0.02)) as command:
        repeated = []
        for moment in moments:
            before = unbooked(endpoint)
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            while process.poll() is None and not reached(moment, endpoint):
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 6 if moment == "start" else 0.5 if moment == "end" else 0.02))
            process.kill()
            assert process.wait() < 0, f"the run ended before the kill at {moment}"
            time.sleep(0.1)
            repeated.append(unbooked(endpoint) - before)
        _, result = finish(command, endpoint)
        client = open_client()
        runs = client.search_runs([client.get_experiment_by_name("router").experiment_id])
        print(
            f"{len(moments)} kills lost {repeated} calls (limit {CONCURRENCY} each); "
            f"{len(list(Path('promoted').rglob('look-*.json')))} look; {len(runs)} MLflow runs for "
            f"{len(result['candidates'])} candidates, with statuses "
            f"{sorted({run.info.status for run in runs})}"
        )


def reached(moment, endpoint):
    if moment == "end":
        return Path("run1/journal.jsonl").read_bytes().rfind(b'{"Decided"') >= 0
    return moment == "start" or endpoint.calls.total() >= moment


def unbooked(endpoint):
    """Calls that the endpoint answered and the journal has no answer for."""
    booked = (
        read_record(Path("run1")).accounts.spend.calls if Path("run1/journal.jsonl").exists() else 0
    )
    return endpoint.calls.total() - booked


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("trial", choices=["seeds", "faults", "kills"])
    globals()[parser.parse_args().trial]()
