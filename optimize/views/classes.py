"""`judge=label`: recall and confusions by class, under the base prompt and under the best text."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from evaluators.measure.classes import by_class, true_classes
from optimize.search.config import PURPOSE
from optimize.state.events import Proposed
from optimize.state.record import Record
from optimize.state.release_1 import arm_id

MAX_CONFUSIONS_SHOWN = 2


def class_figures(record: Record, best: Proposed) -> dict[str, Any] | None:
    """On the test split if it was opened, else on the held-out one. None unless the judge is `label`."""
    assert record.started and record.decision
    labels = record.started.template.labels
    if not labels:
        return None
    split, purpose = (
        ("test", record.look.purpose)
        if record.look and record.decision.comparison
        else ("heldout", PURPOSE)
    )
    tasks = set(record.started.splits[split])
    rollouts = [
        one for one in record.rollouts.values() if one.purpose == purpose and one.task in tasks
    ]
    standing = record.searched and record.searched.standings.get(best.id)
    comparison = record.decision.comparison or (standing.heldout if standing else None)
    base = (
        comparison.served.pool[0][0]
        if comparison and comparison.served
        else arm_id(record, record.started.base)
    )
    before, after = ([one for one in rollouts if one.arm == arm] for arm in (base, best.arm))
    report = by_class(before, after, true_classes(rollouts), labels)
    return {"split": split, **asdict(report)} if report.classes else None


def by_change(figures: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The classes whose recall fell the most come first, since a gain in the mean can hide them."""
    return sorted(
        figures["classes"].items(),
        key=lambda one: one[1]["after"]["recall"] - one[1]["before"]["recall"],
    )


def mistakes(recall: Mapping[str, Any]) -> str:
    """As shares of the class, since a test may repeat each task, and counts of replies would exceed its tasks."""
    counts = sorted(
        [*recall["confused_with"].items(), ("no class", recall["unread"])], key=lambda one: -one[1]
    )
    wrong = sum(count for _, count in counts)
    named = [
        f"{label} ({count / wrong * (1 - recall['recall']):.0%})"
        for label, count in counts
        if count
    ]
    return ", ".join(named[:MAX_CONFUSIONS_SHOWN]) + ", ..." * (len(named) > MAX_CONFUSIONS_SHOWN)
