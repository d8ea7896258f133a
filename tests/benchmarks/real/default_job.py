"""The default job, once for each seed in a folder of its own: its verdict, time and memory.

python -m tests.benchmarks.real.default_job FOLDER [--seeds 0 1 2 3 4] [--with KEY=VALUE ...]

The seeds share the converted model, and no reply. A seed that has its figures is not run again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

COMMAND = "import sys; from optimize.cli.main import main; sys.exit(main())"


def run(folder, seed, settings):
    home, models = folder / f"seed-{seed}", folder.resolve() / "models"
    if (stored := home / "figures.json").exists():
        return json.loads(stored.read_text())
    models.mkdir(parents=True, exist_ok=True)
    (home / "mlruns").mkdir(parents=True)
    (home / "mlruns" / "models").symlink_to(models)
    command = [sys.executable, "-c", COMMAND, "optimize", *settings, f"seed={seed}", "out=run"]
    started = time.monotonic()
    with (home / "output.txt").open("w") as output:
        job = subprocess.Popen(command, cwd=home, stdout=output, stderr=output)
        _, _, usage = os.wait4(job.pid, 0)
    result = json.loads((home / "run" / "result.json").read_text())
    gate = result["gate"] or {}
    figures = {
        "seed": seed,
        "verdict": result["verdict"],
        "score": gate.get("score"),
        "random@k": gate.get("controls", {}).get("random@k", {}).get("score"),
        "calls": result["spend"]["calls"],
        "seconds": round(time.monotonic() - started),
        "CPU seconds": round(usage.ru_utime + usage.ru_stime),
        "GiB": round(usage.ru_maxrss / 2**20, 2),
    }
    stored.write_text(json.dumps(figures))
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--with", dest="settings", nargs="+", default=[])
    given = parser.parse_args()
    for seed in given.seeds:
        print(run(given.folder, seed, given.settings), flush=True)
