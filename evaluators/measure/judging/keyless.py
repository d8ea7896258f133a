"""Judging where some tasks have no key."""

from collections.abc import Sequence

from directives.errors import InputError, did_you_mean
from evaluators.measure.judging.answer_judge import MAX_LABELS
from evaluators.measure.judging.keys import Keys
from evaluators.measure.judging.kind import Judge, ReadsReplies
from evaluators.measure.rollout import Rollout
from evaluators.scoring.answers import normalize
from evaluators.scoring.attempt import Attempt, Score
from evaluators.tasks.task import Example, Key, Task


class WhereKeyed:
    """Gives 0 to a task with no key, and leaves the others to `judge`, which has read `keyed`."""

    def __init__(self, judge: Judge, keyed: Sequence[Example]) -> None:
        self._judge = judge
        self._keyed = {example.task.id for example in keyed}

    async def __call__(self, task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        return await self._judge(task, attempt, key, purpose) if key.answer else Score(0.0)

    def go_on_from(self, rollouts: Sequence[Rollout]) -> None:
        if isinstance(self._judge, ReadsReplies):
            self._judge.go_on_from([rollout for rollout in rollouts if rollout.task in self._keyed])


def named_labels(named: Sequence[str], keyed: Sequence[Example]) -> tuple[str, ...]:
    """The classes of `data.labels`, in one spelling each. Every key must be among them."""
    if not named:
        raise InputError(
            "judge=label needs the classes, and no row has a key that shows them. List them, as "
            "in 'data.labels=[billing,refund]', or name a file with one on each line."
        )
    spellings = {_class_of(name): name for name in sorted(named, reverse=True)}
    labels = sorted(spellings.values())
    if not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(
            f"data.labels needs 2 to {MAX_LABELS} different classes, and has {len(labels)}. "
            "List them all. In a file, give each a line of its own."
        )
    for example in keyed:
        for answer in Keys("label").of(example):
            if _class_of(answer.strip()) not in spellings:
                raise InputError(
                    f"{example.place}: the key {answer!r:.80} is not among data.labels."
                    f"{did_you_mean(answer, labels)} Correct it, or add it to them."
                )
    return tuple(labels)


def _class_of(answer: str) -> str:
    return normalize("text", answer) or answer
