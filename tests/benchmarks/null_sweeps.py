"""How often a sweep promotes a text that is worth nothing. Simulated.

    python -m tests.benchmarks.null_sweeps [sweeps]

Each sweep has a world of its own in which no text changes any answer, so every promotion is false.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter

from tests.support.planted import planted
from tests.support.sweeps import simulate_sweep

# Tiny, so that a thousand take minutes. Eight held-out tasks also give luck the most room.
JOBS = {f"seed={seed}": {"seed": seed} for seed in range(3)}
SPLIT = (4, 8, 24)
MOST_PROMOTED = 0.04


def null_sweep(number):
    with tempfile.TemporaryDirectory() as store:
        os.environ["BEATBLIND_PROMOTED"] = store
        endpoint = planted(seed=number, gain=0, harm=0, ease=0)
        return simulate_sweep(endpoint, JOBS, split=SPLIT, search={"max_calls": 56})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="?", type=int, default=1000)
    sweeps = parser.parse_args().sweeps
    counts = Counter()
    for number in range(sweeps):
        swept = null_sweep(number)
        counts[swept.record.decision.verdict] += 1
        counts["looks"] += swept.record.look is not None
        counts["held-out interval above zero"] += swept.winner.heldout.lift.ci[0] > 0
        counts["candidates"] += sum(len(entry.record.candidates) for entry in swept.entries)
        counts["calls"] += swept.record.accounts.spend.calls
        if (number + 1) % 100 == 0 or number + 1 == sweeps:
            print(
                f"{number + 1} sweeps, {time.process_time():.0f} s of CPU: {dict(counts)}",
                flush=True,
            )
    print(f"{counts['promoted']} of {sweeps} null sweeps promoted.")
    return counts["promoted"] > MOST_PROMOTED * sweeps


if __name__ == "__main__":
    sys.exit(main())
