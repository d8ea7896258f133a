"""Compares the numeric normalizer with the correctness labels that GSM8K's publishers
gave to model solutions.

Usage: python tests/benchmarks/gsm8k_labels.py example_model_solutions.jsonl
The file is in the repository openai/grade-school-math. Exits 1 on any disagreement.
"""

import argparse
from pathlib import Path

from evaluators.scoring.answers import normalize
from evaluators.tasks.files.tables import read_rows

MODELS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path)
    rows = read_rows(parser.parse_args().path, ["ground_truth", *MODELS])
    agreed = 0
    for row in rows:
        key = normalize("numeric", row.cells["ground_truth"])
        for model in MODELS:
            answer, label = (
                normalize("numeric", row.cells[model]["solution"]),
                row.cells[model]["is_correct"],
            )
            if (answer is not None and answer == key) == label:
                agreed += 1
            else:
                print(
                    f"{row.place}, {model}: read {answer} against the key {key}, but "
                    f"the label is {label}"
                )
    total = len(rows) * len(MODELS)
    print(f"{agreed:,} of {total:,} labels agree")
    return 0 if total and agreed == total else 1


if __name__ == "__main__":
    raise SystemExit(main())
