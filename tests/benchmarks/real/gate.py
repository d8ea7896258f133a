"""The gate on real models: a cheaper model against a larger one, and what repeats buy.

    python -m tests.benchmarks.real.gate DATA FOLDER [cheaper] [repeats]

tests.benchmarks.real.endpoint must be serving the 360M model at --small and, for `cheaper`, the
1.7B at --large.
"""

import argparse
import contextlib
import csv
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import optimize
from directives.examples import WorkedExample, write_examples
from evaluators.measure.statistics import detectable_lift
from optimize.state.journal import read_record
from optimize.state.ledger import FIRST_ALPHA

# Nobody sells these models by the token. These are dollars for a million, at ten cents for each
# billion parameters.
PRICES = {"360M": (0.036, 0.036), "1.7B": (0.17, 0.17)}
EXAMPLES, TEST_TASKS, REPEATS = 12, 90, 8


def model(size, url):
    return {
        "base_url": url,
        "name": f"SmolLM2-{size}",
        "max_tokens": 8,
        "price": PRICES[size],
        "timeout": 3600,
    }


def cheaper(folder, given):
    optimize.run(
        name="cheaper",
        base=folder / "base.md",
        data={"path": folder / "tasks.csv", "split": (60, 60, 120)},
        judge="label",
        surface="examples",
        model=model("360M", given.small),
        baseline=model("1.7B", given.large),
        gate={"goal": "cheaper"},
        search={"max_calls": 500},
        out="cheaper",
    )


def repeats(folder, given):
    """Two texts that are about as good: the base prompt with two draws of examples."""
    rows = list(csv.DictReader((folder / "tasks.csv").open()))
    random.Random(0).shuffle(rows)
    texts = [
        {
            "system": folder / "base.md",
            "examples": {
                "text": write_examples(WorkedExample(row["prompt"], row["answer"]) for row in shown)
            },
        }
        for shown in (rows[:EXAMPLES], rows[EXAMPLES : 2 * EXAMPLES])
    ]
    result = optimize.audit(
        name="repeats",
        surface="system+examples",
        current=texts[0],
        directive=texts[1],
        data={"test": rows[-TEST_TASKS:]},
        judge="label",
        model=model("360M", given.small),
        gate={"repeats": REPEATS},
        concurrency=32,
        out="repeats",
    )
    scores = defaultdict(lambda: defaultdict(dict))
    for rollout in read_record(result.out).rollouts.values():
        scores[rollout.task][rollout.arm][rollout.repeat] = rollout.score
    for count in (1, 2, 4, REPEATS):
        spreads = []
        for start in range(0, REPEATS, count):
            means = [
                [fmean(arms[arm][at] for at in range(start, start + count)) for arm in sorted(arms)]
                for arms in scores.values()
            ]
            spreads.append(stdev(first - second for first, second in means))
        lift = detectable_lift(len(scores), FIRST_ALPHA, spread=fmean(spreads))
        print(
            f"{count} repeats: differences spread by {fmean(spreads):.3f}, so {len(scores)} "
            f"tasks show {lift:.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=["cheaper", "repeats"])
    parser.add_argument("--small", default="http://127.0.0.1:8472/v1")
    parser.add_argument("--large", default="http://127.0.0.1:8471/v1")
    arguments = parser.parse_args()
    tasks = arguments.data.absolute() / "bank_routing"
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(arguments.folder):
        for part in arguments.parts:
            {"cheaper": cheaper, "repeats": repeats}[part](tasks, arguments)
