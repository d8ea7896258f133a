"""Making a pool of examples from train rows, and pruning it. Pure."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from directives.digest import digest
from directives.examples import WorkedExample
from directives.nearest import terms_of
from directives.pools import ExamplePool
from evaluators.tasks.task import Example
from optimize.search.examples.coverage import size_of

# Each candidate's pool is stored in the journal, and a program indexes it as it starts.
MOST_ROWS, MOST_BYTES = 10_000, 4_000_000
MOST_QUERIES = 1000
PRUNED_SHARE = 0.1
FEWEST_SHOWINGS = 2


def family_mark(family: str) -> str:
    """A family's name may be a customer's, so a pool stores only a hash of it."""
    return digest(family)[:10]


def pooled(
    rows: Sequence[tuple[Example, WorkedExample]], train: Sequence[Example], seed: int
) -> list[WorkedExample]:
    """One example for each question. Of too many, whole families are taken in a seeded order."""
    relatives = Counter(example.family for example in train)
    families: defaultdict[str, list[WorkedExample]] = defaultdict(list)
    for row, example in {example.question: (row, example) for row, example in rows}.values():
        mark = family_mark(row.family) if relatives[row.family] > 1 else ""
        families[row.family].append(replace(example, family=mark))
    pool, room = list[WorkedExample](), MOST_BYTES
    for family in random.Random(seed).sample(list(families.values()), len(families)):
        if len(pool) + len(family) <= MOST_ROWS and size_of(family) <= room:
            pool += family
            room -= size_of(family)
    return pool


def pruned(examples: Sequence[WorkedExample], count: int) -> list[WorkedExample]:
    """Drop the examples that are most often found for rows whose answers are unlike theirs.

    A row with a wrong key is such a one. It costs no call, and held-out tasks judge the result.
    """
    pool, likeness = ExamplePool(examples), defaultdict[WorkedExample, list[float]](list)
    for asking in examples[:: max(1, len(examples) // MOST_QUERIES)]:
        for found in pool.nearest([asking.question], count):
            likeness[found].append(_likeness(asking.assistant, found.assistant))
    best = {
        example: (max(shown), -len(shown))
        for example, shown in likeness.items()
        if len(shown) >= FEWEST_SHOWINGS and max(shown) < 1
    }
    worst = set(sorted(best, key=best.__getitem__)[: round(PRUNED_SHARE * len(examples))])
    return [example for example in examples if example not in worst]


def _likeness(first: str, second: str) -> float:
    """The share of their terms that two answers have in common."""
    terms, others = set(terms_of(first)), set(terms_of(second))
    return len(terms & others) / len(terms | others) if terms | others else float(first == second)
