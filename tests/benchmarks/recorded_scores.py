"""The search's selection, on a real model's recorded scores: how good a prompt does it end with,
and what does it lose?

    python -m tests.benchmarks.recorded_scores FOLDER

Each .txt file in FOLDER has a line for each prompt, with a 1 or a 0 for each task. A search starts
from a prompt of the lowest quarter, and each reflection is another prompt at random. So this tests
the screen and the racing alone.
"""

import argparse
import random
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from tests.benchmarks.versus_gepa import with_interval
from tests.support.planted import simulate
from tests.support.planted_endpoint import TICKET, Endpoint, World

SPLIT = (60, 60, 180)
PROMPT = re.compile(r"PROMPT-(\d+)")


@dataclass(frozen=True, eq=False)
class Recorded(World):
    scores: np.ndarray = None

    __hash__ = object.__hash__

    def work(self, request, rng, question=None):
        if not (found := TICKET.search(request)):
            return "ok"
        right = self.scores[int(PROMPT.search(request)[1]), int(found[1])]
        return f"FINAL ANSWER: {self.ticket(int(found[1])).answer if right else 0}"

    def reflect(self, request, rng):
        return f"PROMPT-{rng.randrange(len(self.scores))}"


def search(scores, seed, calls):
    """The gain on the sealed tasks, and for each proposal that truly beat its parent,
    whether it was measured.
    """
    rng = random.Random(seed)
    scores = scores[:, rng.sample(range(scores.shape[1]), scores.shape[1])]
    start = rng.choice(np.argsort(scores.mean(axis=1))[: len(scores) // 4])
    settings = {
        "base": {"text": f"PROMPT-{start}"},
        "search": {"max_calls": calls},
        "gate": {"enabled": False},
    }
    details = simulate(
        Endpoint(Recorded(seed, scores=scores), 0.0, 0.0), split=SPLIT, seed=seed, **settings
    ).details
    sealed = scores[:, [int(task[2:]) for task in details["splits"]["test"]]].mean(axis=1)

    def worth(text):
        return sealed[int(PROMPT.search(text)[1])]

    worths = {
        candidate["id"]: worth(candidate["texts"]["system"]) for candidate in details["candidates"]
    }
    refused = [
        (refusal, worth(refusal["text"]), False)
        for refusal in details["refusals"]
        if refusal["kind"] == "no fix"
    ]
    measured = [
        (candidate, worths[candidate["id"]], True)
        for candidate in details["candidates"]
        if candidate["parents"]
    ]
    survived = [
        kept
        for proposal, true_score, kept in refused + measured
        if true_score >= worths[proposal["parents"][0]] + 0.01
    ]
    return worths[details["best"]["id"]] - sealed[start], survived


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10, help="for each file")
    parser.add_argument("--first-seed", type=int, default=0, help="tune on 1000 and up")
    parser.add_argument("--calls", type=int, default=500)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    for task in sorted({path.name.partition("-")[0] for path in given.folder.glob("*.txt")}):
        files = sorted(given.folder.glob(f"{task}-*.txt"))
        tables = [
            np.array([list(map(int, line)) for line in path.read_text().split()]) for path in files
        ]
        gains, survived = zip(
            *(search(table, seed, given.calls) for table in tables for seed in seeds), strict=True
        )
        share = fmean(kept for run_outcomes in survived for kept in run_outcomes)
        print(
            f"{task}: gain {with_interval(gains)} over {len(gains)} searches; {share:.0%} "
            "of real gains measured"
        )
