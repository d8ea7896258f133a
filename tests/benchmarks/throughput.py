"""Runs the installed command, with MLflow on, against the simulated endpoint over HTTP,
and measures it.

Usage: python -m tests.benchmarks.throughput --calls 3000 --concurrency 32 64 128 256
Each combination runs in a new temporary folder. CPU is read from /proc, so this needs Linux.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.command import BEATBLIND
from tests.support.planted import overrides, serving
from tests.support.planted_endpoint import Endpoint, World

CPU_SAMPLE_SECONDS = 0.05


class Watched(Endpoint):
    """Notes the time, and the CPU that the command has used, at the first call and at the
    latest.
    """

    def __init__(self, seed, latency):
        super().__init__(World(seed=seed), latency, 0.0)
        self.pid = self.first = self.last = self.first_cpu = self.last_cpu = None
        self._sampled = 0.0

    def _complete(self, request):
        self.last = time.monotonic()
        if self.last - self._sampled > CPU_SAMPLE_SECONDS:
            self._sampled, self.last_cpu = self.last, cpu_seconds(self.pid)
        if self.first is None:
            self.first, self.first_cpu = self.last, self.last_cpu
        return super()._complete(request)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--calls", type=int, nargs="+", default=[3_000])
    parser.add_argument("--concurrency", type=int, nargs="+", default=[32, 64, 128, 256])
    parser.add_argument(
        "--tasks", type=int, nargs="+", default=[400], help="half train, a quarter held-out"
    )
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument(
        "--repeat", action="store_true", help="run each command again, and count its calls"
    )
    args = parser.parse_args()
    for tasks, calls, concurrency, seed in itertools.product(
        args.tasks, args.calls, args.concurrency, args.seeds
    ):
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(
                Watched(seed, args.latency), Path(folder), tasks, calls, concurrency, args.repeat
            )
        print(
            json.dumps({"tasks": tasks, "concurrency": concurrency, "seed": seed, **figures}),
            flush=True,
        )


def measure(endpoint, folder, tasks, calls, concurrency, repeat):
    with serving(endpoint) as url:
        arguments = overrides(endpoint, url, (tasks // 2, tasks // 4, tasks // 4), folder)
        fixed = {"search.max_calls": calls, "concurrency": concurrency, "gate.enabled": "false"}
        arguments = [argument for argument in arguments if argument.partition("=")[0] not in fixed]
        arguments += [f"{key}={value}" for key, value in fixed.items()]
        seconds, usage = run(endpoint, folder, arguments)
        made, span = endpoint.calls.total(), endpoint.last - endpoint.first + endpoint.latency
        result = json.loads((folder / "run1" / "result.json").read_text())
        figures = {
            "calls": made,
            "candidates": len(result["candidates"]),
            "busy": made * endpoint.latency / concurrency / span,
            "calls_a_second": made / span,
            "cpu_ms_a_call": 1000 * (endpoint.last_cpu - endpoint.first_cpu) / made,
            "truth": endpoint.world.truth(result["best"]["texts"]["system"]),
            "whole_seconds": seconds,
            "whole_cpu_seconds": usage.ru_utime + usage.ru_stime,
            "peak_mb": usage.ru_maxrss / 1024,
            "load": os.getloadavg()[0],
        }
        if repeat:
            run(endpoint, folder, arguments)
            figures["calls_on_repeat"] = endpoint.calls.total() - made
    return {name: round(figure, 3) for name, figure in figures.items()}


def run(endpoint, folder, arguments):
    started = time.monotonic()
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen(
            [BEATBLIND, "optimize", *arguments], cwd=folder, stdout=log, stderr=log
        )
    endpoint.pid = process.pid
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit((folder / "log.txt").read_text())
    return time.monotonic() - started, usage


def cpu_seconds(pid):
    """Of all its threads, in user and system mode."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    main()
