"""Where a text may do no harm: what `gate.protect` names, and a classifier's rare classes. Pure."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from directives.errors import InputError, did_you_mean
from evaluators.measure.compare import Change, Pair, by_family, change_of, metric_changes
from evaluators.measure.judging.label_sets import set_of
from evaluators.measure.judging.tool_calls import expected_calls
from evaluators.measure.rollout import Rollout
from evaluators.scoring.answers import normalize
from evaluators.tasks.files.headers import fold
from evaluators.tasks.task import Example, find_field

VETO_ALPHA = 0.05  # over all that is protected
ALL_CLASSES = "classes"
MOST_SLICES = 100
FEWEST_IN_A_SLICE = 20  # below this, only great harm can show
METRIC = "the metric"
# Keys are taken for classes if there are this many tasks for each.
TASKS_FOR_A_CLASS = 5
# How far above guessing a balanced accuracy must lie, in standard errors.
ABOVE_GUESSING = 2.5


class UnknownMetricError(InputError):
    """A protected metric is unknown. This is found before any figure, so it costs no look."""


@dataclass(frozen=True)
class Protected:
    """The slices, metrics and classes that the gate protects.

    `slices` holds task ids, and `classes` each task's class if the keys show one. Unless
    those `are_whole_keys`, a reply must get more than its class right.

    A metric whose name has a minus before it is better when lower. `from_length` says that a model
    judge decides alone, and so may be won over by longer replies. `from_default_cap` says that
    nobody typed `max_tokens`, so what is in use may not be cut off where it is deployed.
    """

    slices: Mapping[str, frozenset[str]] = field(default_factory=dict)
    metrics: Sequence[str] = ()
    classes: Mapping[str, str] = field(default_factory=dict)
    are_whole_keys: bool = True
    from_length: bool = False
    from_default_cap: bool = False

    def covers_any(self, examples: Iterable[Example]) -> bool:
        protected = frozenset[str]().union(*self.slices.values())
        return any(example.task.id in protected for example in examples)

    def worst_changes(self, paired: Iterable[Sequence[Pair]]) -> dict[str, Change]:
        """Of each slice and metric, the change that is nearest to harm among the opponents."""
        changes: defaultdict[str, list[Change]] = defaultdict(list)
        for pairs in paired:
            for name, change in self._changes(pairs).items():
                changes[name].append(change)
        return {
            name: worst_change(found, VETO_ALPHA / len(changes)) for name, found in changes.items()
        }

    def worst_balanced(self, paired: Iterable[Sequence[Pair]]) -> Change | None:
        """The same for balanced accuracy: the mean of the classes' scores."""
        if not self.classes:
            return None
        return worst_change([self._balanced(pairs) for pairs in paired], VETO_ALPHA)

    def is_guessing(self, pairs: Sequence[Pair]) -> bool:
        """Whether neither side tells the classes apart, as when the keys belong to other rows."""
        if not self.classes:
            return False
        return not any(self._beats_guessing(side) for side in zip(*pairs, strict=True))

    def _changes(self, pairs: Sequence[Pair]) -> dict[str, Change]:
        """Raises if a metric is missing, which is known only once its function has run."""
        changes = {}
        for name, tasks in self.slices.items():
            if sliced := [pair for pair in pairs if pair[0].task in tasks]:
                changes[name] = change_of(sliced)
        for given in self.metrics:
            name = given.removeprefix("-")
            metrics = metric_changes(pairs, lower_is_better=given.startswith("-"))
            if name not in metrics:
                raise UnknownMetricError(
                    f'gate.protect: "{name}" is no class or column, and no metric that the check '
                    f"or judge returned ({', '.join(metrics) or 'none'})."
                    f"{did_you_mean(name, list(metrics))} Correct it."
                )
            changes[f'{METRIC} "{name}"'] = metrics[name]
        return changes

    def _balanced(self, pairs: Sequence[Pair]) -> Change:
        scores = self._scores_by_class(rollout for rollout, _ in pairs)
        families = len({rollout.family for rollout, _ in pairs})
        weights = {name: families / (len(scores) * len(found)) for name, found in scores.items()}
        return change_of(pairs, lambda rollout: rollout.score * weights[self.classes[rollout.task]])

    def _beats_guessing(self, rollouts: Sequence[Rollout]) -> bool:
        """Replies that know nothing of the key have a balanced accuracy of 1 / classes."""
        by_class = self._scores_by_class(rollouts).values()
        if len(by_class) < 2:
            return True
        if not self.are_whole_keys or any(0 < rollout.score < 1 for rollout in rollouts):
            return sum(map(any, by_class)) > 1  # one fixed reply can score in a single class
        error = math.sqrt(sum(fmean(found) * (1 - fmean(found)) / len(found) for found in by_class))
        return sum(map(fmean, by_class)) - 1 > ABOVE_GUESSING * error

    def _scores_by_class(self, rollouts: Iterable[Rollout]) -> dict[str, list[float]]:
        """One score for each family."""
        grouped: defaultdict[str, list[Rollout]] = defaultdict(list)
        for rollout in rollouts:
            grouped[self.classes[rollout.task]].append(rollout)
        return {
            name: by_family(members, [rollout.score for rollout in members])
            for name, members in grouped.items()
        }


def worst_change(changes: Sequence[Change], alpha: float) -> Change:
    worst = min(changes, key=lambda change: (change.p_harm, change.change))
    return replace(worst, harmed=worst.p_harm <= alpha)


def classes_of(examples: Sequence[Example], labels: Sequence[str]) -> dict[str, str]:
    """Each task's class, by its id. Empty if no `labels` are known and the keys seldom repeat."""
    if not all(example.key.answer for example in examples):
        return {}
    kind = "label" if labels else "text"
    classes = {
        example.task.id: normalize(kind, example.key.answer, labels) or example.key.answer
        for example in examples
    }
    count = len(set(classes.values()))
    are_classes = bool(labels) or 2 <= count <= len(examples) / TASKS_FOR_A_CLASS
    return classes if are_classes else {}


def rarest_classes(examples: Sequence[Example], labels: Sequence[str]) -> dict[str, str]:
    """Each task's rarest class, where keys are sets of `labels`, or with none, calls of tools."""
    names = {
        example.task.id: set_of(example.key, labels)
        if labels
        else [call.name for call in expected_calls(example.key)]
        for example in examples
    }
    counts = Counter(name for found in names.values() for name in found)
    return {
        task: min(sorted(found), key=counts.__getitem__, default="")
        for task, found in names.items()
    }


def protected_by(
    given: Sequence[str], examples: Sequence[Example], labels: Sequence[str], *, has_metrics: bool
) -> Protected:
    """Work out what is protected.

    Each entry is `classes`, a class, a column, `column:value` or a metric.
    """
    slices: dict[str, frozenset[str]] = {}
    metrics = []
    for entry in given:
        if found := _slices(entry, examples, labels):
            slices |= found
        elif has_metrics and fold(entry) != ALL_CLASSES:
            metrics.append(entry)
        else:
            known = [*labels, *examples[0].task.fields, *examples[0].key.fields]
            raise InputError(
                f'gate.protect: "{entry}" matches no task.{did_you_mean(entry, known)} '
                f"Give a class, a column, column:value, or {ALL_CLASSES} for them all."
            )
    if len(slices) > MOST_SLICES:
        raise InputError(
            f"gate.protect: that makes {len(slices)} slices, too many for any to show harm. "
            f"Name at most {MOST_SLICES}."
        )
    return Protected(slices, metrics)


def _slices(
    entry: str, examples: Sequence[Example], labels: Sequence[str]
) -> dict[str, frozenset[str]]:
    classed = [(example, name) for example in examples for name in _classes(example, labels)]
    members = [example for example, _ in classed]
    keys = [name for _, name in classed]
    if classes := _grouped("the class", members, keys, entry):
        return classes
    if fold(entry) == ALL_CLASSES:
        return _grouped("the class", members, keys, None)
    # A column's name may itself hold a colon, so each place is tried.
    readings: list[tuple[str, str | None]] = [(entry, None)]
    readings += [(entry[:at], entry[at + 1 :]) for at, mark in enumerate(entry) if mark in ":="]
    for column, value in readings:
        cells = [
            find_field({**example.task.fields, **example.key.fields}, column)
            for example in examples
        ]
        if found := _grouped(column.strip(), examples, cells, value):
            return found
    return {}


def _classes(example: Example, labels: Sequence[str]) -> list[str]:
    """Under `judge=labels`, a task is in each class of its set."""
    if not labels:
        return [example.key.answer]
    label = normalize("label", example.key.answer, labels)
    return [label] if label else set_of(example.key, labels)


def _grouped(
    title: str, examples: Sequence[Example], cells: Sequence[object], only: str | None
) -> dict[str, frozenset[str]]:
    """The tasks of each value of `cells`, or of that one value, whatever its case and spacing."""
    wanted = None if only is None else " ".join(only.split()).casefold()
    groups: defaultdict[str, set[str]] = defaultdict(set)
    spelling: dict[str, str] = {}
    for example, cell in zip(examples, cells, strict=True):
        value = "" if cell is None else " ".join(str(cell).split())
        if value and wanted in (None, value.casefold()):
            groups[spelling.setdefault(value.casefold(), value)].add(example.task.id)
    return {f'{title} "{value}"': frozenset(tasks) for value, tasks in sorted(groups.items())}
