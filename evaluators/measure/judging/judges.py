"""The `judge` section of a config, and building the judge that it names in `table.py`.

A judge grades the chosen attempt against the key. Judges live above the strategies, which cannot
import them.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from directives.errors import InputError
from evaluators.measure.class_metrics import METRIC_NAMES
from evaluators.measure.judging import answer_judge as answers
from evaluators.measure.judging import label_sets, tool_calls
from evaluators.measure.judging.class_judge import ClassJudge
from evaluators.measure.judging.keyless import WhereKeyed, named_labels
from evaluators.measure.judging.keys import Keys
from evaluators.measure.judging.kind import Judge, JudgeKind, Setup
from evaluators.measure.judging.scales import DEFAULT_SCALE, Scale, UnclearScaleError, stated_scale
from evaluators.measure.judging.table import JUDGE_SOURCES
from evaluators.models.gateway import Gateway
from evaluators.models.model import Model
from evaluators.scoring.graders import FileText, GraderConfig, require
from evaluators.tasks.task import Example

JUDGES: dict[str, JudgeKind] = {
    name: resolve_name(f"{__package__}.{source}") for name, source in JUDGE_SOURCES.items()
}

_WEIGHING = {
    "macro_f1": "The text is measured by macro-F1: each class counts alike, however rare, and it "
    "costs both to miss a class and to give it wrongly.",
    "balanced_accuracy": "The text is measured by the mean of the classes' recalls: each class "
    "counts alike, however rare.",
}

if TYPE_CHECKING:
    JudgeName = str
else:
    JudgeName = Literal[*JUDGES]


@dataclass(frozen=True)
class Grading:
    """What a search may know of the judge.

    Under some judges a key is surely a right reply; under some it may be.
    """

    explanation: str
    keys_answer: bool
    keys_may_answer: bool


class JudgeConfig(GraderConfig):
    kind: JudgeName = "exact"
    by_field: bool = False  # a JSON object earns the share of its fields that are right
    # A key that looks like a list, an object or an assertion is plain text.
    literal_keys: bool = False
    any_of: bool = False  # a key that lists several classes accepts any one of them
    rubric: FileText | None = None
    # The rubric's worst grade and its best. By default they are read from the rubric.
    scale: Annotated[tuple[float, float], Field(strict=False)] | None = None
    # Of a judge that is a model. It inherits from the worker's.
    model: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require(self, "judge", {name: kind.settings for name, kind in JUDGES.items()})
        if self.class_metric and self.kind != "label":
            raise ValueError(f"judge.metric={self.metric} needs judge=label. Use that judge")
        if self.kind == "label" and self.metric not in (None, "accuracy", *METRIC_NAMES):
            raise ValueError(
                f'judge.metric: judge=label has no "{self.metric}". Choose from accuracy, '
                f"{', '.join(METRIC_NAMES)}"
            )
        if self.any_of and self.class_metric:
            raise ValueError(
                f"judge.metric={self.metric} needs one class for each task. Remove judge.any_of"
            )
        if self.scale and self.scale[0] == self.scale[1]:
            raise ValueError("judge.scale is the worst grade and the best, as in [1,5]")
        return self

    def rubric_scale(self) -> Scale | None:
        """As typed, or as the rubric states it. Raises UnclearScaleError."""
        if self.scale:
            return Scale(*self.scale)
        return stated_scale(self.rubric.text) if self.rubric else None

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """Scores on two scales are not comparable, whether a scale was typed or read."""
        settings = super().hashed({"scale", "any_of", *(exclude or ())})
        with suppress(UnclearScaleError):  # `build_judge` raises it
            scale = self.rubric_scale()
            if scale and scale != DEFAULT_SCALE:
                settings["scale"] = [scale.worst, scale.best]
        return settings

    @property
    def class_metric(self) -> str:
        """`metric`, if it is one that counts each class alike, and no figure of a function."""
        return self.metric if self.metric in METRIC_NAMES and self.function is None else ""

    @property
    def _has_metrics_of_its_own(self) -> bool:
        return self.kind == "label" or bool(self.class_metric)

    @property
    def needs_answer(self) -> bool:
        has_other_key = self.tests or self.column
        return JUDGES[self.kind].needs_answer and not has_other_key

    @property
    def needs_model(self) -> bool:
        return JUDGES[self.kind].needs_model

    def grading(self, examples: Sequence[Example]) -> Grading:
        kind = JUDGES[self.kind]
        has_keys = any(example.key.answer for example in examples)
        explanation = answers.BY_FIELD if self.by_field else kind.explanation
        return Grading(
            explanation=f"{explanation} {_WEIGHING.get(self.class_metric, '')}".strip(),
            keys_answer=kind.key_is_reply == "always",
            keys_may_answer=kind.key_is_reply != "never" and has_keys,
        )

    @property
    def keys(self) -> Keys | None:
        """How the keys are read, if this judge compares answers."""
        return Keys(self.kind, self.literal_keys) if JUDGES[self.kind].unpacks_keys else None

    def with_plain_keys(self, examples: Sequence[Example], labels: Sequence[str]) -> list[Example]:
        """The examples, with each key's answer written as a right reply.

        `labels` are those of `data.labels`.
        """
        if self.keys:
            tool_calls.refuse_call_keys(examples, self.kind)

        def plain(example: Example) -> Example:
            if self.kind == "tool_call":
                return tool_calls.with_plain_calls(example)
            if self.kind == "labels":
                return label_sets.with_plain_set(example, labels)
            return self.keys.plain(example) if self.keys else example

        return [plain(example) if example.key.answer else example for example in examples]

    @property
    def normalizer(self) -> str:
        return JUDGES[self.kind].normalizer


def build_judge(
    config: JudgeConfig,
    examples: Sequence[Example],
    model: Model | None = None,
    gateway: Gateway | None = None,
    labels: Sequence[str] = (),
) -> Judge | None:
    """The judge, which has read every key. Raises InputError for one that it cannot read.

    A task that lacks the key which the judge needs scores 0. `labels` are the classes, if known.
    """
    keyed = [example for example in examples if example.key.answer or not config.needs_answer]
    if config.class_metric:
        return ClassJudge(config.class_metric, examples, labels or answers.labels_of(keyed))
    judge = JUDGES[config.kind].build(Setup(config, keyed, model, gateway, labels))
    return WhereKeyed(judge, keyed) if judge and len(keyed) < len(examples) else judge


def answer_judge(
    config: JudgeConfig, examples: Sequence[Example], labels: Sequence[str]
) -> answers.AnswerJudge:
    return answers.AnswerJudge(
        Keys(config.kind, config.literal_keys), examples, labels, config.by_field
    )


def infer_labels(
    config: JudgeConfig, examples: Sequence[Example], named: Sequence[str] = ()
) -> tuple[str, ...]:
    """The classes of a classifier: those `named`, or else those that the keys show.

    The set of classes is no secret of any one task.
    """
    if config.kind not in ("label", "labels"):
        if named:
            raise InputError("data.labels names the classes of judge=label. Use that judge.")
        return ()
    keyed = [example for example in examples if example.key.answer]
    if config.kind == "labels":
        return label_sets.classes_in(keyed, named)
    if not config.any_of:
        label_sets.refuse_sets(keyed, named)
    return named_labels(named, keyed) if named or not keyed else answers.labels_of(keyed)
