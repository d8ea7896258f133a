"""Train, held-out and test, by a hash of each family's content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import attrgetter

from directives.digest import digest
from directives.errors import InputError
from evaluators.tasks.config import DataConfig
from evaluators.tasks.task import Example

SPLIT_VERSION = 1


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    heldout: list[Example]
    test: list[Example]

    @property
    def examples(self) -> list[Example]:
        return [*self.train, *self.heldout, *self.test]

    def named(self) -> dict[str, list[Example]]:
        return {"train": self.train, "heldout": self.heldout, "test": self.test}


def split(
    examples: Sequence[Example],
    config: DataConfig,
    separate_test: Sequence[Example] = (),
    stratum: Callable[[Example], str] | None = None,
    *,
    copies_apart: bool = False,
) -> Splits:
    """Deal whole families out in hash order.

    With `stratum`, each split gets its share of every class. `copies_apart` deals near copies
    separately, as some splits in stored format 1 have them, though they stay one family.
    """
    family_of = attrgetter("declared_family" if copies_apart else "dealt_family")
    sealed = set(map(family_of, separate_test))
    separate_test = _with_relatives(separate_test, examples)
    examples = [example for example in examples if family_of(example) not in sealed]
    ends = _ends(config, len(examples))
    parts: list[list[Example]] = [[], [], []]
    dealt = 0
    for family in _in_hash_order(examples, family_of, config.split_seed, stratum):
        # A family goes where its middle falls, so that the sizes are as near as whole families
        # allow.
        at = next((at for at, end in enumerate(ends) if dealt + len(family) / 2 <= end), None)
        if at is None:
            break
        parts[at] += family
        dealt += len(family)
    for family in _in_hash_order(separate_test, family_of, config.split_seed, None):
        parts[2] += family
    return Splits(*parts)


def _with_relatives(test: Sequence[Example], others: Sequence[Example]) -> list[Example]:
    """A test task's family is left out of the splits, but an earlier run may have used it."""
    hashes: defaultdict[str, set[str]] = defaultdict(set)
    for example in others:
        hashes[example.family].add(example.task.hash)
    relatives = {family: frozenset(members) for family, members in hashes.items()}
    return [
        replace(example, relatives=example.relatives or relatives.get(example.family, frozenset()))
        for example in test
    ]


def count_families(examples: Iterable[Example]) -> int:
    return len({example.family for example in examples})


def without_copies_of(used: Iterable[Example], test: Iterable[Example]) -> list[Example]:
    """The test tasks with no near copy among `used`, and no story in common with them."""
    families = {example.family for example in used}
    return [example for example in test if example.family not in families]


def data_digest(examples: Iterable[Example]) -> str:
    """Changes when a task, key or family does, and not when the rows are reordered."""
    return digest(sorted(map(_row_digest, examples)))


def _row_digest(example: Example) -> str:
    task = example.task
    key = example.key
    messages = task.logged or task.messages
    answer = key.written or key.answer
    parts = task.id, messages, task.fields, answer, key.fields, example.declared_family
    return digest(*parts, task.tools) if task.tools else digest(*parts)


def _ends(config: DataConfig, available: int) -> list[float]:
    sizes = config.split if config.test is None else config.split[:2]
    if sum(config.split) < 1.5:
        return [available * end / (sum(sizes) or 1) + 1e-9 for end in accumulate(sizes)]
    if sum(sizes) > available:
        raise InputError(
            f"data.split asks for {sum(sizes):.0f} tasks, and the data holds {available}. "
            "Lower the counts, or give shares such as [0.25,0.25,0.5]."
        )
    return list(accumulate(sizes))


def _in_hash_order(
    examples: Sequence[Example],
    family_of: Callable[[Example], str],
    seed: int,
    stratum: Callable[[Example], str] | None,
) -> list[list[Example]]:
    families: defaultdict[str, list[Example]] = defaultdict(list)
    for example in sorted(examples, key=lambda example: (example.task.hash, example.task.id)):
        families[family_of(example)].append(example)
    draws = {name: digest(SPLIT_VERSION, seed, name) for name in families}
    classes: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(families, key=draws.__getitem__):
        classes[stratum(families[name][0]) if stratum else ""].append(name)
    spread = []
    for names in classes.values():
        ends = list(accumulate(len(families[name]) for name in names))
        # How far through its class a family's middle lies, counted in tasks.
        middles = [
            (end - len(families[name]) / 2) / ends[-1]
            for name, end in zip(names, ends, strict=True)
        ]
        spread += [(middle, draws[name], name) for middle, name in zip(middles, names, strict=True)]
    return [families[name] for *_, name in sorted(spread)]
