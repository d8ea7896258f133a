"""Measures data.family=auto, the warning about near-duplicates and stratified splits on public files.

Usage: python tests/benchmarks/svamp_families.py SVAMP.json [--gsm8k test.jsonl]
The files are in the repositories arkilpatel/SVAMP and openai/grade-school-math. SVAMP does not name its stories, so
two problems count as one story here if their bodies are the same but for the numbers.
"""

import argparse
import re
from collections import Counter, defaultdict
from itertools import combinations

from evaluators.tasks.config import DataConfig
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.splits import count_families, leaks, split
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
        seen = {story(one) for one in (*splits.train, *splits.heldout)}
        leaked = {one.task.id for one in splits.test if story(one) in seen}
        warned = {one.task.id for one, _ in leaks(splits)}
        largest = max(Counter(one.family for one in examples).values())
        print(
            f"SVAMP, data.family={family}: {count_families(examples)} families, the largest of {largest}"
        )
        print(
            f"  same-story pairs in one family: {sum(a.family == b.family for a, b in pairs)} of {len(pairs)}"
        )
        print(
            f"  test tasks with their story in another split: {len(leaked)} of {len(splits.test)}"
        )
        print(
            f"  the warning counts {len(warned)}, and {len(warned & leaked)} of those {len(leaked)} among them"
        )
        for name, stratum in (("plain", None), ("stratified", lambda one: one.key.fields["Type"])):
            parts = split(examples, config, stratum=stratum).named().values()
            whole = Counter(one.key.fields["Type"] for one in examples)
            gap = max(
                abs(
                    sum(one.key.fields["Type"] == kind for one in part) / len(part)
                    - count / len(examples)
                )
                for part in parts
                for kind, count in whole.items()
            )
            print(
                f"  {name} splits of {[len(part) for part in parts]}: a Type's share is off by at most {gap:.3f}"
            )


def gsm8k(path):
    _, examples = load("gsm8k", path, family="auto")
    right = sum(
        one.key.answer == one.key.fields["answer"].rpartition("#### ")[2] for one in examples
    )
    print(
        f"GSM8K: data.answer_pattern finds the key in {right} of {len(examples)}; {count_families(examples)} families"
    )
    for group in groups(examples, lambda one: one.family):
        if len(group) > 1:
            print("  one family:", *(f"\n    {one.task.prompt}" for one in group))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path")
    parser.add_argument("--gsm8k")
    arguments = parser.parse_args()
    svamp(arguments.path)
    if arguments.gsm8k:
        gsm8k(arguments.gsm8k)


if __name__ == "__main__":
    main()
