"""How often noise is promoted: whole runs, in process, on simulated worlds where no text helps.

python -m tests.benchmarks.false_promotions [--runs 500] [--copies] [--surface examples]

With --copies the rows are 20 tickets, each filed 10 times under another case number.
"""

import argparse
import os
import tempfile
from collections import Counter

from tests.support.planted import planted, simulate
from tests.support.refiled import refiled


def verdict_of(seed, *, copies, surface):
    if copies:
        endpoint, split, calls = refiled(seed), (50, 50, 100), 400
    else:
        endpoint, split, calls = planted(seed=seed, gain=0, harm=0), (20, 20, 60), 160
    with tempfile.TemporaryDirectory() as store:
        os.environ["BEATBLIND_PROMOTED"] = store
        settings = {"surface": surface, "search": {"max_calls": calls}, "seed": seed}
        return simulate(endpoint, split=split, **settings).verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--copies", action="store_true")
    parser.add_argument("--surface", default="system")
    given = parser.parse_args()
    verdicts = Counter(
        verdict_of(seed, copies=given.copies, surface=given.surface) for seed in range(given.runs)
    )
    print(
        f"Simulated: {verdicts['promoted']} of {given.runs} runs promoted noise. "
        f"All verdicts: {dict(verdicts)}"
    )


if __name__ == "__main__":
    main()
