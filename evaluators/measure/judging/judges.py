"""Judges grade the chosen attempt against the key. They live above the strategies, which cannot import them."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from directives.errors import InputError
from evaluators.measure.judging.answer_judge import NORMALIZERS, AnswerJudge
from evaluators.measure.judging.checklist import checklist_of
from evaluators.measure.judging.keys import Keys
from evaluators.measure.judging.rubric import RubricJudge
from evaluators.measure.judging.scales import DEFAULT_SCALE, Scale, UnclearScaleError, stated_scale
from evaluators.models.gateway import Gateway
from evaluators.models.model import Model
from evaluators.scoring.answers import normalize
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.graders import FileText, GraderConfig, UserGrader, require
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.scoring.sandbox.python_tests import Suite, run_suite, suite_of
from evaluators.tasks.files.cells import unpacked
from evaluators.tasks.task import Example, Key, Task, find_field

# The last argument is the purpose of the rollout, under which a judge that calls a model books its calls.
Judge = Callable[[Task, Attempt, Key, str], Awaitable[Score]]

MAX_LABELS = 200
SETUP_COLUMNS = ("test_imports", "test_setup_code")  # as MBPP names them
_NEEDS = {
    "python": {"function": "path.py:name"},
    "tests": {"tests": "", "column": "", "sandbox": ""},
    "rubric": {"rubric": "rubric.md", "model": "", "scale": ""},
    "json": {"by_field": ""},
    "exact": {"literal_keys": ""},
}


_EXPLANATIONS = {
    "none": "A reply's score is the check's.",
    "exact": "The reply, or the final answer that it states, must equal the expected one, apart from case and spacing.",
    "numeric": "The number that the reply gives as its final answer must equal the expected one.",
    "choice": "The letter that the reply picks must be the expected one.",
    "json": "The JSON value in the reply must equal the expected one in every key and value. Order does not matter.",
    "label": "The reply must name the right class. If it names none, or several with no final answer, it scores 0.",
    "math": "The reply's final answer, best given in \\boxed{}, must be mathematically equal to the expected one.",
    "f1": "A reply scores the overlap of its words with the expected answer's. Missing and extra words both cost.",
    "python": "A function grades the reply.",
    "tests": "The code in the reply must pass hidden tests.",
    "rubric": "A model grades the reply by a rubric.",
    "checklist": "A reply scores the share of a hidden list of facts that it states.",
}
_BY_FIELD = "The JSON object in the reply scores the share of its fields that are as expected. Extra fields are wrong."


@dataclass(frozen=True)
class Grading:
    """What a search may know of the judge. Under some judges a key is surely a right reply; under some it may be."""

    explanation: str
    keys_answer: bool
    keys_may_answer: bool


class JudgeConfig(GraderConfig):
    kind: Literal[
        "none",
        "exact",
        "numeric",
        "choice",
        "json",
        "label",
        "math",
        "f1",
        "python",
        "tests",
        "rubric",
        "checklist",
    ] = "exact"
    by_field: bool = False  # a JSON object earns the share of its fields that are right
    literal_keys: bool = (
        False  # a key that looks like a list, an object or an assertion is plain text
    )
    rubric: FileText | None = None
    # The rubric's worst grade and its best. By default they are read from the rubric.
    scale: Annotated[tuple[float, float], Field(strict=False)] | None = None
    model: dict[str, Any] = Field(
        default_factory=dict
    )  # of a judge that is a model; it inherits from the worker's

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require(self, "judge", _NEEDS)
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
        settings = super().hashed({"scale", *(exclude or ())})
        with suppress(UnclearScaleError):  # `build_judge` raises it
            scale = self.rubric_scale()
            if scale and scale != DEFAULT_SCALE:
                settings["scale"] = [scale.worst, scale.best]
        return settings

    @property
    def needs_answer(self) -> bool:
        return self.kind in (*NORMALIZERS, "checklist") or (
            self.kind == "tests" and not (self.tests or self.column)
        )

    @property
    def needs_model(self) -> bool:
        return self.kind == "rubric"

    def grading(self, examples: Sequence[Example]) -> Grading:
        may_answer = self.kind in (*NORMALIZERS, "python", "rubric") and any(
            one.key.answer for one in examples
        )
        return Grading(
            _BY_FIELD if self.by_field else _EXPLANATIONS[self.kind],
            self.kind in NORMALIZERS,
            may_answer,
        )

    @property
    def keys(self) -> Keys | None:
        """How the keys are read, if this judge compares answers."""
        return Keys(self.kind, self.literal_keys) if self.kind in NORMALIZERS else None

    @property
    def normalizer(self) -> str:
        return NORMALIZERS.get(self.kind, "text")


def build_judge(
    config: JudgeConfig,
    examples: Sequence[Example],
    model: Model | None = None,
    gateway: Gateway | None = None,
) -> Judge | None:
    """Every key is read now: one that the judge cannot read would mark all answers wrong without a word."""
    match config.kind:
        case "none":
            return None
        case "python":
            grade = UserGrader(config, "judge", ["attempt", "key"], gateway)
            return lambda task, attempt, key, purpose: grade(task, attempt, key, purpose=purpose)
        case "tests":
            return _tests_judge(config, examples)
        case "checklist":
            return _checklist_judge(examples)
        case "rubric":
            if model is None or config.rubric is None:
                raise InputError(
                    "judge=rubric needs a model, and this command calls none. Choose another judge."
                )
            judge = RubricJudge(config.rubric.text, config.rubric_scale(), model)
            for example in examples:
                judge.require_fields(example)
            return judge
        case _:
            return answer_judge(config, examples, infer_labels(config, examples))


def answer_judge(
    config: JudgeConfig, examples: Sequence[Example], labels: Sequence[str]
) -> AnswerJudge:
    assert config.keys
    judge = AnswerJudge(config.keys, labels, config.by_field)
    for example in examples:
        judge.require_key(example)
    return judge


def _checklist_judge(examples: Sequence[Example]) -> Judge:
    checklists = {example.key.answer: checklist_of(example) for example in examples}

    async def judge(task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        return checklists[key.answer].grade(attempt)

    return judge


def _tests_judge(config: JudgeConfig, examples: Sequence[Example]) -> Judge:
    sandbox = Sandbox(config.sandbox, "judge.sandbox")
    for example in examples:
        _hidden_tests(config, example.task, example.key, example.place)

    async def judge(task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        share = await run_suite(
            sandbox, _hidden_tests(config, task, key, f"Task {task.id}"), attempt.output
        )
        return Score(float(share.value == 1), share.feedback)

    return judge


def _hidden_tests(config: JudgeConfig, task: Task, key: Key, place: str) -> Suite:
    suite = _suite(config, task, key, place)
    cells = [
        unpacked(find_field({**task.fields, **key.fields}, column)) for column in SETUP_COLUMNS
    ]
    setup = [
        str(line) for cell in cells if cell for line in (cell if isinstance(cell, list) else [cell])
    ]
    return (
        suite_of(task, [*setup, suite.tests], f"{place}: the code that sets the tests up")
        if setup
        else suite
    )


def _suite(config: JudgeConfig, task: Task, key: Key, place: str) -> Suite:
    if config.tests:
        return suite_of(task, config.tests.text, "judge.tests")
    if config.column is None:
        return suite_of(
            task, unpacked(key.answer), f"{place}: the answer, which judge=tests runs as the tests,"
        )
    if (tests := find_field(key.fields, config.column)) is None:
        raise InputError(
            f'{place}: judge.column names "{config.column}", which is not hidden. Add data.hidden={config.column}.'
        )
    return suite_of(task, unpacked(tests), f'{place}: the column "{config.column}"')


def infer_labels(config: JudgeConfig, examples: Sequence[Example]) -> tuple[str, ...]:
    """The classes of `judge=label`, one spelling of each. The set of classes is no secret of any one task."""
    if config.kind != "label":
        return ()
    answers = sorted(
        {one.strip() for example in examples for one in Keys("label").of(example)}, reverse=True
    )
    labels = sorted({normalize("text", answer) or answer: answer for answer in answers}.values())
    if not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(
            f"judge=label needs 2 to {MAX_LABELS} different answers, and the data has {len(labels)}. "
            "Check data.answer, or use judge=exact."
        )
    return tuple(labels)
