"""Groups tasks that count once: duplicates, named families, near copies, stories."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

from directives.compose import text_of
from evaluators.tasks.config import DataConfig
from evaluators.tasks.near_copies import find_near_copies
from evaluators.tasks.phrases import phrases_of, shared_phrases
from evaluators.tasks.task import Example, Key

SHINGLE_WORDS = 4
MIN_SHARED_SHINGLES = 10  # about a sentence: short texts share fewer by chance
MIN_SHARED_SHARE = 0.5
MAX_TASKS_WITH_PHRASE = 20
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# Thai, Japanese and Chinese: each character is a word.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")

Link = tuple[int, int]


def with_families(
    examples: Sequence[Example], config: DataConfig, known: Container[str] = ()
) -> list[Example]:
    """The examples in the families that `config` asks for. `known` are names that were used."""
    named = assign_families(examples, near_duplicates=config.family == "auto")
    if not config.near_copies or config.kind == "demo":
        return named
    joined = join_near_copies(named, known)
    return joined if config.family == "auto" else join_stories(joined)


def assign_families(examples: Sequence[Example], *, near_duplicates: bool = False) -> list[Example]:
    """Name each family by its lowest task hash, so that neither labels nor row order matter."""
    links = [
        *_same(example.task.hash for example in examples),
        *_same(example.family for example in examples),
        *(near_duplicate_pairs(examples) if near_duplicates else ()),
    ]
    named = list(examples)
    for group in _connected(len(examples), links):
        name = min(examples[at].task.hash for at in group)
        for at in group:
            named[at] = replace(examples[at], family=name)
    return named


def join_near_copies(examples: Sequence[Example], known: Container[str] = ()) -> list[Example]:
    """Join the families that hold near copies of one another.

    The joined family takes the lowest of their names. A `known` name comes first, since the name
    decides the split, and a further copy must not move a family that has been used.
    """
    likenesses, links = _near_copies(examples)
    links += _same(example.family for example in examples)
    joined = list(examples)
    for group in _connected(len(examples), links):
        names = {examples[at].family for at in group}
        name = min(names, key=lambda name: (name not in known, name))
        relatives = frozenset(examples[at].task.hash for at in group if len(names) > 1)
        for at in group:
            joined[at] = replace(
                examples[at],
                family=name,
                likeness=likenesses[at],
                joined_from=examples[at].family if relatives else "",
                relatives=relatives,
            )
    return joined


def join_stories(examples: Sequence[Example]) -> list[Example]:
    """Join the families that tell one story, whatever their keys. Each keeps its split."""
    links = [*near_duplicate_pairs(examples), *_same(example.family for example in examples)]
    joined = list(examples)
    for group in _connected(len(examples), links):
        names = {examples[at].family for at in group}
        if len(names) == 1:
            continue
        name, relatives = min(names), frozenset(examples[at].task.hash for at in group)
        for at in group:
            joined[at] = replace(
                examples[at],
                family=name,
                joined_from=examples[at].declared_family,
                relatives=relatives,
                dealt_with=examples[at].family,
            )
    return joined


def _near_copies(examples: Sequence[Example]) -> tuple[list[str], list[Link]]:
    """Find near copies, as `find_near_copies` does.

    Where only some rows have keys, words alone tell the others' copies.
    """
    keyed = [at for at, example in enumerate(examples) if example.key.answer]
    if len(keyed) in (0, len(examples)):
        return find_near_copies(examples)
    likenesses, by_words = find_near_copies([replace(example, key=Key()) for example in examples])
    of_keyed, by_keys = find_near_copies([examples[at] for at in keyed])
    for at, likeness in zip(keyed, of_keyed, strict=True):
        likenesses[at] = likeness
    links = [(keyed[first], keyed[second]) for first, second in by_keys]
    for group in _connected(len(examples), by_words):
        if not all(examples[at].key.answer for at in group):
            links += [(group[0], at) for at in group[1:]]
    return likenesses, links


def near_duplicate_pairs(examples: Sequence[Example]) -> Iterator[Link]:
    """Pairs that share half of the shorter task's uncommon phrases, whatever their keys."""
    most = min(MAX_TASKS_WITH_PHRASE, max(2, len(examples) // 4))
    for overlap in shared_phrases(
        map(_shingles, examples), most_texts=most, fewest_shared=MIN_SHARED_SHINGLES
    ):
        if overlap.shared >= MIN_SHARED_SHARE * min(overlap.uncommon):
            yield overlap.first, overlap.second


def _shingles(example: Example) -> set[int]:
    """All numbers count as one word, since a story is most often retold with other numbers."""
    text = " ".join(map(text_of, example.task.messages)).casefold()
    return phrases_of(_WORD.findall(_NUMBER.sub("0", text)), SHINGLE_WORDS)


def _same(labels: Iterable[str]) -> Iterator[Link]:
    first: dict[str, int] = {}
    for at, label in enumerate(labels):
        if label and first.setdefault(label, at) != at:
            yield first[label], at


def _connected(count: int, links: Iterable[Link]) -> Iterable[list[int]]:
    """The groups of positions below `count` that the links join."""
    leaders = list(range(count))

    def leader(at: int) -> int:
        while leaders[at] != at:
            leaders[at] = leaders[leaders[at]]
            at = leaders[at]
        return at

    for first, second in links:
        leaders[leader(second)] = leader(first)
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for at in range(count):
        groups[leader(at)].append(at)
    return groups.values()
