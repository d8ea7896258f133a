"""`gate.protect`: classes, values of a column and further metrics, to which a text may do no harm. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from directives.errors import InputError, did_you_mean
from evaluators.measure.compare import Change, Pair, change_of, metric_changes
from evaluators.scoring.answers import normalize
from evaluators.tasks.files.headers import fold
from evaluators.tasks.task import Example, find_field

VETO_ALPHA = 0.05  # over all that is protected
ALL_CLASSES = "classes"
MOST_SLICES = 100
METRIC = "the metric"


class UnknownMetricError(InputError):
    """It is found before any figure is shown, so it costs no look."""


@dataclass(frozen=True)
class Protected:
    """`slices` holds task ids. A metric whose name has a minus before it is better when lower."""

    slices: Mapping[str, frozenset[str]] = field(default_factory=dict)
    metrics: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.slices or self.metrics)

    def changes(self, pairs: Sequence[Pair]) -> dict[str, Change]:
        """Raises if a metric is missing: which ones a function returns is known only once it has run."""
        sliced = {
            name: [pair for pair in pairs if pair[0].task in tasks]
            for name, tasks in self.slices.items()
        }
        found = {name: change_of(own) for name, own in sliced.items() if own}
        for given in self.metrics:
            metrics = metric_changes(pairs, lower_is_better=given.startswith("-"))
            if (name := given.removeprefix("-")) not in metrics:
                raise UnknownMetricError(
                    f'gate.protect: "{name}" is no class or column, and no metric that the check or judge returned '
                    f"({', '.join(metrics) or 'none'}).{did_you_mean(name, list(metrics))} Correct it."
                )
            found[f'{METRIC} "{name}"'] = metrics[name]
        return {
            name: replace(one, harmed=one.p_harm <= VETO_ALPHA / len(found))
            for name, one in found.items()
        }


def protected_by(
    given: Sequence[str], examples: Sequence[Example], labels: Sequence[str], *, has_metrics: bool
) -> Protected:
    """Each entry is `classes`, a class, a column, `column:value` or a metric."""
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
                f'gate.protect: "{entry}" matches no task.{did_you_mean(entry, known)} Give a class, a column, '
                f"column:value, or {ALL_CLASSES} for them all."
            )
    if len(slices) > MOST_SLICES:
        raise InputError(
            f"gate.protect: that makes {len(slices)} slices, too many for any to show harm. Name at most {MOST_SLICES}."
        )
    return Protected(slices, metrics)


def _slices(
    entry: str, examples: Sequence[Example], labels: Sequence[str]
) -> dict[str, frozenset[str]]:
    keys = [
        (normalize("label", one.key.answer, labels) if labels else one.key.answer) or None
        for one in examples
    ]
    if classes := _grouped('the class "{}"', examples, keys, entry):
        return classes
    if fold(entry) == ALL_CLASSES:
        return _grouped('the class "{}"', examples, keys, None)
    readings = [
        (entry, None),
        *((entry[:at], entry[at + 1 :]) for at, mark in enumerate(entry) if mark in ":="),
    ]
    for column, value in readings:
        cells = [find_field({**one.task.fields, **one.key.fields}, column) for one in examples]
        if found := _grouped(
            column.strip().replace("{", "{{").replace("}", "}}") + ' "{}"', examples, cells, value
        ):
            return found
    return {}


def _grouped(
    title: str, examples: Sequence[Example], cells: Sequence[object], only: str | None
) -> dict[str, frozenset[str]]:
    groups: defaultdict[str, set[str]] = defaultdict(set)
    spelling: dict[str, str] = {}
    for example, cell in zip(examples, cells, strict=True):
        value = " ".join(str(cell).split())
        if (
            cell is not None
            and value
            and (only is None or value.casefold() == " ".join(only.split()).casefold())
        ):
            groups[spelling.setdefault(value.casefold(), value)].add(example.task.id)
    return {title.format(value): frozenset(tasks) for value, tasks in sorted(groups.items())}
