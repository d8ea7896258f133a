"""Which tasks a person is asked about. Pure.

A task whose difference can reach t is kept with a chance p of at least t, and then counts as its
difference d over p. One that is not kept counts as 0. Each task so has the mean d and lies in
[-1, 1], which is all that the gate's rule needs.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from random import Random

from optimize.gate.labels.questions import DraftEntry
from optimize.state.ballot import Entry

# Of the labels, the most that protected slices may take before the sample begins.
PROTECTED_SHARE = 0.5
# A family is frequent from this share of the tasks, if it is also twice as large as the mean.
FREQUENT_SHARE = 0.02
FREQUENT_LABELS_SHARE = 0.25


def sampled(drafts: Sequence[DraftEntry], labels: int, seed: str) -> list[Entry]:
    """Draw the sample. An entry that is kept is weighted, and any other has no question."""
    factor = _factor(drafts, labels)
    entries = []
    for draft in drafts:
        chance = _chance(draft, factor)
        if Random(f"{seed}/{draft.entry.family}/kept").random() < chance:
            entries.append(draft.weighted(chance))
        else:
            entries.append(replace(draft.entry, questions=()))
    return entries


def protected_first(
    entries: Sequence[Entry], slices: Iterable[Collection[str]], labels: int
) -> list[Entry]:
    """Choose protected entries from each slice in turn, so that a small slice is seen too."""
    by_slice = [[entry for entry in entries if entry.task in tasks] for tasks in slices]
    in_turns = filter(None, chain.from_iterable(zip_longest(*by_slice)))
    distinct = {entry.task: entry for entry in in_turns}
    return within_labels(list(distinct.values()), int(labels * PROTECTED_SHARE))


def frequent_first(drafts: Sequence[DraftEntry], labels: int) -> list[Entry]:
    """The largest families, which weigh too much in the mean over tasks to be left to chance."""
    entries = sorted((draft.entry for draft in drafts), key=lambda entry: -entry.tasks)
    tasks = sum(entry.tasks for entry in entries)
    fewest = tasks * max(FREQUENT_SHARE, 2 / len(entries))
    frequent = [entry for entry in entries if entry.tasks >= fewest and not entry.lost]
    return within_labels(frequent, int(labels * FREQUENT_LABELS_SHARE))


def within_labels(
    entries: Sequence[Entry], labels: int, asked: Iterable[Entry] = ()
) -> list[Entry]:
    """The entries before the first that would take more than so many labels in all."""
    questions = {question.id for entry in asked for question in entry.questions}
    for place, entry in enumerate(entries):
        questions.update(question.id for question in entry.questions)
        if len(questions) > labels:
            return list(entries[:place])
    return list(entries)


def _factor(drafts: Sequence[DraftEntry], labels: int) -> float:
    """The chance for each unit of bound. Above 1, it spends labels that would be left over."""

    def expected(factor: float) -> float:
        return sum(_chance(draft, factor) * len(draft.entry.questions) for draft in drafts)

    factor = 1.0
    while factor < 1000 and expected(factor * 1.1) <= labels:
        factor *= 1.1
    return factor


def _chance(draft: DraftEntry, factor: float) -> float:
    return min(1.0, factor * max(draft.bounds, default=0.0))
