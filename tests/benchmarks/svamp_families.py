"""Measures near copies, data.family=auto, shared stories and stratified splits on public files.

Usage: python tests/benchmarks/svamp_families.py SVAMP.json [--gsm8k test.jsonl] [--others FILE...]
Other files have the columns prompt and answer. The first is also filed again up to --timed rows.
The files are in the repositories arkilpatel/SVAMP and openai/grade-school-math. SVAMP does not name
its stories, so two problems count as one story here if their bodies are the same but for the
numbers.
"""

import argparse
import random
import re
import time
from collections import Counter, defaultdict
from itertools import combinations

from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.families import join_near_copies
from evaluators.tasks.splits import count_families, split, without_copies_of
from optimize.cli.overrides import compose_config


def load(preset, path, **changes):
    config = DataConfig.model_validate(
        {**compose_config([f"data={preset}"])["data"], "path": path, **changes}
    )
    return config, load_examples(config)[0]


def story(example):
    return " ".join(re.findall(r"[a-z]+", example.task.fields["Body"].lower()))


def groups(examples, name):
    grouped = defaultdict(list)
    for example in examples:
        grouped[name(example)].append(example)
    return list(grouped.values())


def svamp(path):
    for family in (None, "auto"):
        config, examples = load("svamp", path, family=family)
        pairs = [pair for group in groups(examples, story) for pair in combinations(group, 2)]
        splits = split(examples, config)
        seen = {story(row) for row in (*splits.train, *splits.heldout)}
        leaked = {row.task.id for row in splits.test if story(row) in seen}
        kept = without_copies_of([*splits.train, *splits.heldout], splits.test)
        left_out = {row.task.id for row in splits.test} - {row.task.id for row in kept}
        largest = max(Counter(row.family for row in examples).values())
        print(
            f"SVAMP, data.family={family}: {count_families(examples)} families, the "
            f"largest of {largest}"
        )
        print(
            "  same-story pairs in one family: "
            f"{sum(a.family == b.family for a, b in pairs)} of {len(pairs)}"
        )
        print(
            f"  test tasks with their story in another split: {len(leaked)} of {len(splits.test)}"
        )
        print(
            f"  a search leaves out {len(left_out)}, and {len(left_out & leaked)} of those "
            f"{len(leaked)} among them"
        )
        for name, stratum in (("plain", None), ("stratified", lambda row: row.key.fields["Type"])):
            parts = split(examples, config, stratum=stratum).named().values()
            whole = Counter(row.key.fields["Type"] for row in examples)
            gap = max(
                abs(
                    sum(row.key.fields["Type"] == kind for row in part) / len(part)
                    - count / len(examples)
                )
                for part in parts
                for kind, count in whole.items()
            )
            print(
                f"  {name} splits of {[len(part) for part in parts]}: a Type's share is off "
                f"by at most {gap:.3f}"
            )


def gsm8k(path):
    _, examples = load("gsm8k", path, family="auto")
    right = sum(
        row.key.answer == row.key.fields["answer"].rpartition("#### ")[2] for row in examples
    )
    print(
        f"GSM8K: data.answer_pattern finds the key in {right} of {len(examples)}; "
        f"{count_families(examples)} families"
    )
    for group in groups(examples, lambda row: row.family):
        if len(group) > 1:
            print("  one family:", *(f"\n    {row.task.prompt}" for row in group))


def near_copies(name, examples):
    joined = [
        group
        for group in groups(examples, lambda row: row.dealt_family)
        if len({row.declared_family for row in group}) > 1
    ]
    print(
        f"{name}: near copies join {sum(map(len, joined))} of {len(examples)} rows into "
        f"{len(joined)} families, the largest of {max(map(len, joined), default=0)}"
    )


def timed(examples, count):
    """Each row is two of the prompts under a ticket number, so that few lines repeat."""
    draw, rows = random.Random(0), []
    for number in range(count):
        first, second = draw.sample(examples, 2)
        prompt = f"Ticket {number}: {first.task.prompt} {second.task.prompt}"
        rows.append({"prompt": prompt, "answer": first.key.answer})
    start = time.process_time()
    loaded = load_examples(DataConfig(path=rows, near_copies=False))[0]
    read = time.process_time()
    join_near_copies(loaded)
    print(
        f"{count:,} rows: {read - start:.0f} s of CPU to read, and "
        f"{time.process_time() - read:.0f} s to find near copies"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path")
    parser.add_argument("--gsm8k")
    parser.add_argument("--others", nargs="*", default=[])
    parser.add_argument("--timed", type=int, default=100_000)
    arguments = parser.parse_args()
    svamp(arguments.path)
    near_copies("SVAMP", load("svamp", arguments.path, family=None)[1])
    if arguments.gsm8k:
        gsm8k(arguments.gsm8k)
        near_copies("GSM8K", load("gsm8k", arguments.gsm8k)[1])
    others = [load_examples(DataConfig(path=path))[0] for path in arguments.others]
    for path, examples in zip(arguments.others, others, strict=True):
        near_copies(path, examples)
    if others:
        timed(others[0], arguments.timed)


if __name__ == "__main__":
    main()
