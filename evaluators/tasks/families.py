"""Grouping tasks that must not be told apart by a split: named families, duplicates and near-duplicates."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from directives.compose import text_of
from evaluators.tasks.task import Example

SHINGLE_WORDS = 4
MIN_SHARED_SHINGLES = 10  # about a sentence: short texts share fewer by chance
MIN_SHARED_SHARE = 0.5
# A phrase in more tasks than this is the task's template, not its content. The cap also keeps the work linear.
MAX_TASKS_WITH_PHRASE = 20
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese: each character is a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def assign_families(examples: Sequence[Example], *, near_duplicates: bool = False) -> list[Example]:
    """Name each family by the lowest task hash in it, so that neither labels nor row order matter."""
    links = [
        *_same(example.task.hash for example in examples),
        *_same(example.family for example in examples),
        *(near_duplicate_pairs(examples) if near_duplicates else ()),
    ]
    leaders = list(range(len(examples)))

    def leader(at: int) -> int:
        while leaders[at] != at:
            leaders[at] = leaders[leaders[at]]
            at = leaders[at]
        return at

    for pair in links:
        low, high = sorted(map(leader, pair), key=lambda at: examples[at].task.hash)
        leaders[high] = low
    return [
        replace(example, family=examples[leader(at)].task.hash)
        for at, example in enumerate(examples)
    ]


def near_duplicate_pairs(examples: Sequence[Example]) -> Iterator[tuple[int, int]]:
    """Pairs of positions where half of the shorter task's uncommon four-word phrases are in the other too."""
    import numpy as np

    phrases = [np.fromiter(_shingles(example), np.int64) for example in examples]
    owners = np.repeat(np.arange(len(examples), dtype=np.int32), [len(own) for own in phrases])
    flat = np.concatenate(phrases)
    order = np.argsort(flat, kind="stable")
    flat, owners = flat[order], owners[order]
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))[: len(flat)]
    sizes = np.diff(np.append(starts, len(flat)))
    uncommon = sizes <= min(MAX_TASKS_WITH_PHRASE, max(2, len(examples) // 4))
    counts = np.bincount(owners[np.repeat(uncommon, sizes)], minlength=len(examples))
    repeated = uncommon & (sizes > 1)
    groups = Counter(
        tuple(owners[start : start + size].tolist())
        for start, size in zip(starts[repeated].tolist(), sizes[repeated].tolist(), strict=True)
    )
    groups_of: defaultdict[int, list[tuple[int, ...]]] = defaultdict(list)
    for group in groups:
        for member in group:
            groups_of[member].append(group)
    for first, own_groups in groups_of.items():
        shared: Counter[int] = Counter()
        for group in own_groups:
            shared.update({second: groups[group] for second in group if second > first})
        for second, count in shared.items():
            if count >= max(
                MIN_SHARED_SHINGLES, MIN_SHARED_SHARE * min(counts[first], counts[second])
            ):
                yield first, second


def _shingles(example: Example) -> set[int]:
    """All numbers count as one word, since the commonest near-duplicate is the same text with other numbers."""
    words = _WORD.findall(
        _NUMBER.sub("0", " ".join(map(text_of, example.task.messages)).casefold())
    )
    return set(map(hash, zip(*(words[offset:] for offset in range(SHINGLE_WORDS)), strict=False)))


def _same(labels: Iterable[str]) -> Iterator[tuple[int, int]]:
    first: dict[str, int] = {}
    for at, label in enumerate(labels):
        if label and first.setdefault(label, at) != at:
            yield first[label], at
