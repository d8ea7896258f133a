"""Whether a person's labels decide a job, and how its tasks are put to them."""

from collections.abc import Iterable, Sequence
from typing import Any

from directives.compose import columns_named
from directives.directive import Directive
from evaluators.measure.judging.judges import JudgeConfig
from evaluators.tasks.task import Example
from optimize.gate.config import GateConfig
from optimize.gate.labels.questions import Labelling

DEFAULT_LABELS = 80
# Under these, one answer is right and is read the same way each time.
_CLOSED_JUDGES = ("label", "choice", "numeric", "exact", "json")
# More replies show better how two texts differ, as long as the tasks are few.
MOST_REPEATS, MOST_TRIALS = 3, 1200


def labelling_of(
    judge: JudgeConfig, gate: GateConfig, tasks: Sequence[Example], directives: Iterable[Directive]
) -> Labelling | None:
    """None if the judge alone decides on these tasks. The first of `directives` is the template."""
    if not _needs_a_person(judge, gate, tasks):
        return None
    template, *others = directives
    columns = {name for directive in (template, *others) for name in columns_named(directive.texts)}
    return Labelling(
        kind="closed" if _is_closed(judge) else "open",
        normalizer=judge.normalizer,
        classes=template.labels,
        columns=tuple(sorted(columns - {template.settings.get("prompt_column")})),
        is_judged=not (_is_closed(judge) or _lack_keys(judge, tasks)),
    )


def label_defaults(
    judge: JudgeConfig, gate: GateConfig, tasks: Sequence[Example]
) -> dict[str, Any]:
    """Settles gate.labels, and gate.repeats: the arms run once, before anyone is asked."""
    if not _needs_a_person(judge, gate, tasks):
        return {}
    repeats = gate.repeats
    if repeats == "auto":
        repeats = min(MOST_REPEATS, max(1, MOST_TRIALS // len(tasks))) if _is_closed(judge) else 1
    return {"gate.labels": gate.labels or DEFAULT_LABELS, "gate.repeats": repeats}


def _needs_a_person(judge: JudgeConfig, gate: GateConfig, tasks: Sequence[Example]) -> bool:
    is_asked_for = bool(tasks and gate.labels and not _is_closed(judge))
    return is_asked_for or _lack_keys(judge, tasks)


def _is_closed(judge: JudgeConfig) -> bool:
    return judge.kind in _CLOSED_JUDGES and not judge.by_field


def _lack_keys(judge: JudgeConfig, tasks: Sequence[Example]) -> bool:
    return judge.needs_answer and not all(example.key.answer for example in tasks)
