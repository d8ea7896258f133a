"""Whether a person's labels decide a job, and how its tasks are put to them."""

from collections.abc import Iterable, Sequence

from directives.compose import columns_named
from directives.directive import Directive
from evaluators.tasks.task import Example
from optimize.gate.labels.questions import Labelling
from optimize.job.config import Config

DEFAULT_LABELS = 80
# Under these, one answer is right and is read the same way each time.
_CLOSED_JUDGES = ("label", "choice", "numeric", "exact", "json")
# More replies show better how two texts differ, as long as the tasks are few.
MOST_REPEATS, MOST_TRIALS = 3, 1200


def labelling_of(
    config: Config, tasks: Sequence[Example], directives: Iterable[Directive]
) -> Labelling | None:
    """None if the judge alone decides on these tasks. The first of `directives` is the template."""
    if not _needs_a_person(config, tasks):
        return None
    template, *others = directives
    columns = {name for directive in (template, *others) for name in columns_named(directive.texts)}
    return Labelling(
        kind="closed" if _is_closed(config) else "open",
        normalizer=config.judge.normalizer,
        classes=template.labels,
        columns=tuple(sorted(columns - {template.settings.get("prompt_column")})),
        is_judged=not (_is_closed(config) or _lack_keys(config, tasks)),
    )


def with_labels(config: Config, tasks: Sequence[Example]) -> Config:
    """Settles gate.labels, and gate.repeats: the arms run once, before anyone is asked."""
    if not _needs_a_person(config, tasks):
        return config
    gate = config.gate
    repeats = config.gate.repeats
    if repeats == "auto":
        repeats = min(MOST_REPEATS, max(1, MOST_TRIALS // len(tasks))) if _is_closed(config) else 1
    settled = gate.model_copy(update={"labels": gate.labels or DEFAULT_LABELS, "repeats": repeats})
    return config.model_copy(update={"gate": settled})


def _needs_a_person(config: Config, tasks: Sequence[Example]) -> bool:
    is_asked_for = bool(tasks and config.gate.labels and not _is_closed(config))
    return is_asked_for or _lack_keys(config, tasks)


def _is_closed(config: Config) -> bool:
    return config.judge.kind in _CLOSED_JUDGES and not config.judge.by_field


def _lack_keys(config: Config, tasks: Sequence[Example]) -> bool:
    return config.judge.needs_answer and not all(example.key.answer for example in tasks)
