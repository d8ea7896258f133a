"""A classifier's recall and confusions by class. Pure: it reads graded rollouts, and no key."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from evaluators.measure.rollout import Rollout, kept
from evaluators.scoring.answers import normalize
from evaluators.scoring.attempt import Score

# This is stored in journals, which hold no keys: the judge's feedback is the one record of a task's
# class.
_CLASS_IS = "The class is "


@dataclass(frozen=True, slots=True)
class Recall:
    """The results of one class.

    They are the share of its replies that was right, how many named each other class, and how many
    named none.
    """

    recall: float
    confused_with: dict[str, int]
    unread: int


@dataclass(frozen=True, slots=True)
class ClassChange:
    tasks: int
    before: Recall
    after: Recall


@dataclass(frozen=True, slots=True)
class ClassReport:
    """A classifier's results, class by class.

    `unjudged` tasks are in no class: all of their replies were empty or cut off, so the judge never
    saw them.
    """

    classes: dict[str, ClassChange]
    unjudged: int


def naming_class(score: Score, label: str) -> Score:
    return replace(
        score,
        feedback=f"{_CLASS_IS}{json.dumps(label, ensure_ascii=False)}. {score.feedback}".strip(),
    )


def true_classes(rollouts: Iterable[Rollout]) -> dict[str, str]:
    """Each task's class, from any of its rollouts that `judge=label` graded."""
    said = {
        rollout.task: rollout.grade.feedback
        for rollout in rollouts
        if rollout.grade.feedback.startswith(_CLASS_IS)
    }
    return {
        task: json.JSONDecoder().raw_decode(text, len(_CLASS_IS))[0] for task, text in said.items()
    }


def by_class(
    before: Iterable[Rollout],
    after: Iterable[Rollout],
    truth: Mapping[str, str],
    labels: Sequence[str],
) -> ClassReport:
    """On the trials that both arms have, and neither lost."""
    earlier = {rollout.trial: rollout for rollout in kept(before)}
    pairs: defaultdict[str | None, list[tuple[Rollout, Rollout]]] = defaultdict(list)
    for rollout in kept(after):
        if rollout.trial in earlier:
            pairs[truth.get(rollout.task)].append((earlier[rollout.trial], rollout))
    tasks = {
        label: len({new.task for _, new in label_pairs}) for label, label_pairs in pairs.items()
    }
    classes = {
        label: ClassChange(
            tasks[label], *(_recall(label, arm, labels) for arm in zip(*pairs[label], strict=True))
        )
        for label in labels
        if label in pairs
    }
    return ClassReport(classes, tasks.get(None, 0))


def _recall(label: str, rollouts: Sequence[Rollout], labels: Sequence[str]) -> Recall:
    # Read again as the judge read it, since a shot's own answer follows the selector's normalizer.
    attempts = [rollout.chosen.attempt for rollout in rollouts]
    given = Counter(
        normalize("label", attempt.output, labels) if attempt.status == "ok" else None
        for attempt in attempts
    )
    others = [other for other in labels if other != label and given[other]]
    confusions = {other: given[other] for other in sorted(others, key=lambda other: -given[other])}
    return Recall(given[label] / len(rollouts), confusions, given[None])
