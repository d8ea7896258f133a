"""`judge=label`: recall and confusions by class, under what is in use and under the best text."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.measure.classes import ClassChange, ClassReport, Recall, by_class, true_classes
from evaluators.measure.compare import Pair
from optimize.state.record import Record
from optimize.views.text import percent

MAX_CONFUSIONS_SHOWN = 2
MAX_FALLS_NAMED = 3
NOTABLE_FALL = 0.05


def class_report(record: Record, replies: Sequence[Pair]) -> ClassReport | None:
    """None unless the judge is `label`."""
    assert record.started
    labels = record.started.template.labels
    if not (labels and replies):
        return None
    before = [replace(old, repeat=new.repeat) for new, old in replies]
    after = [new for new, _ in replies]
    report = by_class(before, after, true_classes(record.rollouts.values()), labels)
    return report if report.classes else None


def by_change(report: ClassReport) -> list[tuple[str, ClassChange]]:
    """The classes whose recall fell the most come first, since a gain in the mean can hide them."""
    return sorted(
        report.classes.items(), key=lambda item: item[1].after.recall - item[1].before.recall
    )


def fallen_classes(report: ClassReport) -> str:
    fallen = [
        f'"{label}" ({percent(change.before.recall)} -> {percent(change.after.recall)})'
        for label, change in by_change(report)
        if change.after.recall < change.before.recall - NOTABLE_FALL
    ]
    named = ", ".join(fallen[:MAX_FALLS_NAMED])
    more = len(fallen) - MAX_FALLS_NAMED
    return f"{named} and {more} more" if more > 0 else named


def mistakes(recall: Recall) -> str:
    """Name the commonest wrong answers, as shares of the class, since tasks may be repeated."""
    counts = [*recall.confused_with.items(), ("no class", recall.unread)]
    wrong = sum(count for _, count in counts)
    named = [
        f"{label} ({count / wrong * (1 - recall.recall):.0%})"
        for label, count in sorted(counts, key=lambda item: -item[1])
        if count
    ]
    if len(named) > MAX_CONFUSIONS_SHOWN:
        named[MAX_CONFUSIONS_SHOWN:] = ["..."]
    return ", ".join(named)
