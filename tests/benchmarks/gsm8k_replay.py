"""Replays GSM8K's four recorded solutions to each problem, and holds oracle@4 against the
publishers' own labels.

Usage: python tests/benchmarks/gsm8k_replay.py example_model_solutions.jsonl
The file is in the repository openai/grade-school-math. Exits 1 if the two counts differ.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from optimize.cli.main import main as beatblind

FIELDS = (
    "data.prompt=question",
    "data.answer=ground_truth",
    "corpus.output=*.solution",
    "judge=numeric",
)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path)
    path = parser.parse_args().path
    with TemporaryDirectory() as out:
        if status := beatblind(["replay", str(path), *FIELDS, f"out='{out}'"]):
            return status
        replayed = json.loads(Path(out, "replay.json").read_bytes())
    problems = [json.loads(line) for line in path.read_bytes().splitlines()]
    labelled = sum(
        any(isinstance(cell, dict) and cell["is_correct"] for cell in row.values())
        for row in problems
    )
    print(f"The publishers' labels give {labelled:,} of {len(problems):,}.")
    return 0 if (round(replayed["solved"]), replayed["n"]) == (labelled, len(problems)) else 1


if __name__ == "__main__":
    raise SystemExit(main())
