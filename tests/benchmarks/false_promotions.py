"""How often noise is promoted: whole runs, in process, on simulated worlds in which no text is worth anything.

python -m tests.benchmarks.false_promotions [--runs 500]
"""

import argparse
import os
import tempfile
from collections import Counter

from tests.support.planted import planted, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=500)
    runs, verdicts = parser.parse_args().runs, Counter()
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as store:
            os.environ["BEATBLIND_PROMOTED"] = store
            endpoint = planted(seed=seed, gain=0, harm=0)
            verdicts[
                simulate(endpoint, split=(20, 20, 60), search={"max_calls": 160}, seed=seed).verdict
            ] += 1
    print(
        f"Simulated: {verdicts['promoted']} of {runs} runs promoted noise. All verdicts: {dict(verdicts)}"
    )


if __name__ == "__main__":
    main()
