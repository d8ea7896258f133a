"""A sweep on local Ray with a real `mlflow server`, on the planted endpoint. Simulated.

    python -m tests.benchmarks.ray_sweep

It needs Linux and the ray extra. Ray asks cloud metadata addresses about its host when it starts,
so this script starts itself again in a network namespace that has loopback alone, and stops if it
cannot.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from directives.registry import QUIET
from tests.benchmarks.joblib_sweep import check_sweep, report

INSIDE = "--inside"
SERVER = "http://127.0.0.1:5000"
RAY = [
    "hydra/launcher=ray",
    "+hydra.launcher.ray.init.num_cpus=2",
    "+hydra.launcher.ray.init.include_dashboard=false",
    # Each worker runs in a copy of this folder, so it sees neither the driver's data nor its `out`.
    "+hydra.launcher.ray.init.runtime_env.working_dir=elsewhere",
]


def start_isolated():
    with tempfile.TemporaryDirectory() as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}\n")
        variables = {
            **QUIET,
            "HOME": home,
            "PATH": os.environ["PATH"],
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "MLFLOW_TRACKING_URI": SERVER,
            "MLFLOW_EXPERIMENT_NAME": "routing",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        # In a process namespace of its own too, so that nothing of Ray or MLflow outlives it.
        unshare = [
            "unshare",
            "--map-root-user",
            "--net",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        return subprocess.run(
            [*unshare, sys.executable, "-m", __spec__.name, INSIDE], env=variables
        ).returncode


def require_isolation():
    if [name for _, name in socket.if_nameindex()] != ["lo"] or not (
        Path.home() / "ray_bootstrap_config.yaml"
    ).exists():
        sys.exit(
            "This is no namespace with loopback alone and a private HOME, so Ray is not started."
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def start_mlflow():
    folder = Path.home() / "server"
    folder.mkdir()
    command = [
        "server",
        "--backend-store-uri",
        "sqlite:///mlflow.db",
        "--host",
        "127.0.0.1",
        "--workers",
        "1",
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *command], cwd=folder, stdout=log, stderr=log
        )
    while server.poll() is None:
        try:
            return httpx.get(f"{SERVER}/health", timeout=60).raise_for_status()
        except httpx.TransportError:
            time.sleep(1)
    sys.exit((folder / "log").read_text())


def main():
    if INSIDE not in sys.argv:
        return start_isolated()
    require_isolation()
    start_mlflow()
    os.chdir(Path.home())
    Path("elsewhere").mkdir()
    Path("elsewhere/README").write_text("The workers' folder.\n")
    checks = check_sweep(RAY)
    on_workers = list(Path("ray").glob("session_2*/**/run1/*/journal.jsonl"))
    return report({**checks, "the jobs ran in another folder": len(on_workers) == 4})


if __name__ == "__main__":
    sys.exit(main())
