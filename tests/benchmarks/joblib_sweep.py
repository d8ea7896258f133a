"""Four joblib jobs that start at once on an empty MLflow store, on the planted endpoint. Simulated.

python -m tests.benchmarks.joblib_sweep
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from tests.support.command import installed
from tests.support.planted import overrides, planted, serving
from tests.support.sweeps import GOOD, runs_under


def check_sweep(launcher):
    """Runs a sweep of four jobs twice in the working directory, and returns each claim
    with whether it holds.
    """
    Path("good.md").write_text(GOOD)
    endpoint = planted(gain=4)
    with serving(endpoint) as url:
        shared = [
            *overrides(endpoint, url, (10, 16, 60)),
            "seeds=[good.md]",
            "search.max_calls=160",
            *launcher,
        ]
        arguments = ["optimize", "-m", *shared, "k=1,3", "seed=0,1", "budget.calls=1400"]
        done = installed(*arguments)
        print(done.stderr, done.stdout, sep="\n", flush=True)
        calls, result = endpoint.calls.total(), json.loads(Path("run1/result.json").read_text())
        jobs = runs_under(result["mlflow_run_id"], "job")
        logged = {run.info.run_id: len(runs_under(run.info.run_id, "candidate")) for run in jobs}
        job_results = [json.loads(path.read_text()) for path in Path("run1").glob("*/result.json")]
        again = installed(*arguments)
    return {
        "both commands exit 0": (done.returncode, again.returncode) == (0, 0),
        "the winner is promoted": result["verdict"] == "promoted",
        "one look in the ledger": len(list(Path("promoted").glob("_ledger/*/look-*"))) == 1,
        "four finished jobs under the sweep in MLflow": [run.info.status for run in jobs]
        == ["FINISHED"] * 4,
        "each with all its candidates": logged
        == {
            job_result["mlflow_run_id"]: len(job_result["candidates"]) for job_result in job_results
        },
        f"the spend is the endpoint's {calls} calls, within the budget": result["spend"]["calls"]
        == calls
        <= 1400,
        "the repeat makes no call": endpoint.calls.total() == calls,
    }


def report(checks):
    for claim, holds in checks.items():
        print("ok    " if holds else "FAILED", claim)
    return not all(checks.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(report(check_sweep(["hydra/launcher=joblib", "hydra.launcher.n_jobs=4"])))
