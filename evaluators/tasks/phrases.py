"""Which texts share uncommon phrases, in time that grows linearly with their number."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple


class Overlap(NamedTuple):
    """Two texts by position, the uncommon phrases that they share, and how many each has."""

    first: int
    second: int
    shared: int
    uncommon: tuple[int, int]


def phrases_of(words: Sequence[str], length: int) -> set[int]:
    """A hash of each run of `length` words. The hashes hold within one process."""
    return set(map(hash, zip(*(words[offset:] for offset in range(length)), strict=False)))


def shared_phrases(
    texts: Iterable[set[int]], *, most_texts: int, fewest_shared: int
) -> Iterator[Overlap]:
    """A phrase in more than `most_texts` is their template, not their content, and is ignored."""
    import numpy as np

    phrases = [np.fromiter(text, np.int64) for text in texts]
    if not phrases:
        return
    owners = np.repeat(np.arange(len(phrases), dtype=np.int32), list(map(len, phrases)))
    flat = np.concatenate(phrases)
    order = np.argsort(flat, kind="stable")
    flat = flat[order]
    owners = owners[order]
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))[: len(flat)]
    sizes = np.diff(np.append(starts, len(flat)))
    is_uncommon = sizes <= most_texts
    counts = np.bincount(owners[np.repeat(is_uncommon, sizes)], minlength=len(phrases)).tolist()
    is_repeated = is_uncommon & (sizes > 1)
    # Copies share many phrases among the same texts, so each set of texts is walked once.
    groups = Counter(
        tuple(owners[start : start + size].tolist())
        for start, size in zip(
            starts[is_repeated].tolist(), sizes[is_repeated].tolist(), strict=True
        )
    )
    later_texts: defaultdict[int, list[tuple[int, ...]]] = defaultdict(list)
    for group, phrase_count in groups.items():
        for at, member in enumerate(group[:-1], 1):
            later_texts[member] += [group[at:]] * phrase_count
    for first, others in later_texts.items():
        if len(others) < fewest_shared:
            continue
        for second, shared in Counter(chain.from_iterable(others)).items():
            if shared >= fewest_shared:
                yield Overlap(first, second, shared, (counts[first], counts[second]))
