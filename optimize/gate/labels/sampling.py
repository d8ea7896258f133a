"""Which tasks a person is asked about. Pure.

A task whose difference can reach t is kept with a chance p of at least t, and then counts as its
difference d over p. One that is not kept counts as 0. Each task so has the mean d and lies in
[-1, 1], which is all that the gate's rule needs.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from random import Random

from optimize.gate.labels.questions import Candidate
from optimize.state.ballot import Entry

# Of the labels, the most that protected slices may take before the sample begins.
PROTECTED_SHARE = 0.5


def thinned(candidates: Sequence[Candidate], labels: int, seed: str) -> list[Entry]:
    """Each as it counts: weighed if it was kept, and with no question if not."""
    factor = _factor(candidates, labels)
    entries = []
    for candidate in candidates:
        chance = _chance(candidate, factor)
        if Random(f"{seed}/{candidate.entry.family}/kept").random() < chance:
            entries.append(candidate.weighed(chance))
        else:
            entries.append(replace(candidate.entry, questions=()))
    return entries


def protected_first(
    entries: Sequence[Entry], slices: Iterable[Collection[str]], labels: int
) -> list[Entry]:
    """The slices take turns, so that a small one is seen though the sample would miss it."""
    by_slice = [[entry for entry in entries if entry.task in tasks] for tasks in slices]
    in_turns = filter(None, chain.from_iterable(zip_longest(*by_slice)))
    distinct = {entry.task: entry for entry in in_turns}
    return as_far_as(list(distinct.values()), int(labels * PROTECTED_SHARE))


def as_far_as(entries: Sequence[Entry], labels: int, asked: Iterable[Entry] = ()) -> list[Entry]:
    """The entries before the first that would take more than so many labels in all."""
    questions = {question.id for entry in asked for question in entry.questions}
    for place, entry in enumerate(entries):
        questions.update(question.id for question in entry.questions)
        if len(questions) > labels:
            return list(entries[:place])
    return list(entries)


def _factor(candidates: Sequence[Candidate], labels: int) -> float:
    """What a reach is multiplied by. Above 1, it spends labels that would be left over."""

    def expected(factor: float) -> float:
        return sum(
            _chance(candidate, factor) * len(candidate.entry.questions) for candidate in candidates
        )

    factor = 1.0
    while factor < 1000 and expected(factor * 1.1) <= labels:
        factor *= 1.1
    return factor


def _chance(candidate: Candidate, factor: float) -> float:
    return min(1.0, factor * max(candidate.reach, default=0.0))
