"""Judges grade the chosen attempt against the key. They live above the strategies, which cannot import them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from directives.errors import InputError
from evaluators.models.model import Model
from evaluators.scoring.answers import normalize
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.graders import GraderConfig, require, user_grader
from evaluators.tasks.task import Example, Key, Task

# The last argument is the purpose of the rollout, under which a judge that calls a model books its calls.
Judge = Callable[[Task, Attempt, Key, str], Awaitable[Score]]

MAX_LABELS = 200
_NORMALIZERS = {"exact": "text", "numeric": "numeric", "choice": "choice", "json": "json", "label": "label"}
_NEEDS = {"python": {"function": "path.py:name"}}


class JudgeConfig(GraderConfig):
    kind: Literal["none", "exact", "numeric", "choice", "json", "label", "python"] = "exact"
    model: dict[str, Any] = Field(default_factory=dict)  # of a judge that is a model; it inherits from the worker's

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require(self, "judge", _NEEDS)
        return self

    @property
    def needs_answer(self) -> bool:
        return self.kind in _NORMALIZERS

    @property
    def needs_model(self) -> bool:
        return False

    @property
    def normalizer(self) -> str:
        return _NORMALIZERS.get(self.kind, "text")


def build_judge(config: JudgeConfig, examples: Sequence[Example], model: Model | None = None) -> Judge | None:
    """Every key is read now: one that the judge cannot read would mark all answers wrong without a word."""
    if config.kind == "none":
        return None
    if config.kind == "python":
        grade = user_grader(config, "judge", "attempt", "key")
        return lambda task, attempt, key, purpose: grade(task, attempt, key)
    labels = infer_labels(config, examples)
    expected = {answer: normalize(config.normalizer, answer, labels) for answer in {one.key.answer for one in examples}}
    for example in examples:
        if expected[example.key.answer] is None:
            raise InputError(
                f"{example.place}: judge={config.kind} finds no answer in {example.key.answer!r:.80}. "
                "Correct it, choose another judge, or extract the key with data.answer_pattern."
            )

    async def judge(task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        given = normalize(config.normalizer, attempt.output, labels)
        if given == expected[key.answer]:
            return Score(1.0)
        return Score(0.0, "No answer could be read from the reply." if given is None else f"Read as: {given:.200}")

    return judge


def infer_labels(config: JudgeConfig, examples: Sequence[Example]) -> tuple[str, ...]:
    """The classes of `judge=label`, one spelling of each. The set of classes is no secret of any one task."""
    if config.kind != "label":
        return ()
    answers = sorted({example.key.answer.strip() for example in examples}, reverse=True)
    labels = sorted({normalize("text", answer) or answer: answer for answer in answers}.values())
    if not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(
            f"judge=label needs 2 to {MAX_LABELS} different answers, and the data has {len(labels)}. "
            "Check data.answer, or use judge=exact."
        )
    return tuple(labels)
