"""Judges grade the chosen attempt against the key. They live above the strategies, which cannot import them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from directives.errors import InputError
from evaluators.measure.classes import naming_class
from evaluators.measure.judging.checklist import checklist_of
from evaluators.measure.judging.rubric import RubricJudge
from evaluators.models.model import Model
from evaluators.scoring.answers import normalize
from evaluators.scoring.attempt import Attempt, Score
from evaluators.scoring.graders import FileText, GraderConfig, require, user_grader
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.scoring.sandbox.python_tests import Suite, run_suite, suite_of
from evaluators.tasks.task import Example, Key, Task, find_field

# The last argument is the purpose of the rollout, under which a judge that calls a model books its calls.
Judge = Callable[[Task, Attempt, Key, str], Awaitable[Score]]

MAX_LABELS = 200
_NORMALIZERS = {"exact": "text", "numeric": "numeric", "choice": "choice", "json": "json", "label": "label"}
_NEEDS = {
    "python": {"function": "path.py:name"},
    "tests": {"tests": "", "column": "", "sandbox": ""},
    "rubric": {"rubric": "rubric.md", "model": ""},
}


_EXPLANATIONS = {
    "none": "A reply's score is the check's.",
    "exact": "The reply, or the final answer that it states, must equal the expected one, apart from case and spacing.",
    "numeric": "The number that the reply gives as its final answer must equal the expected one.",
    "choice": "The letter that the reply picks must be the expected one.",
    "json": "The JSON value in the reply must equal the expected one in every key and value. Order does not matter.",
    "label": "The reply must name the right class. If it names none, or several with no final answer, it scores 0.",
    "python": "A function grades the reply.",
    "tests": "The code in the reply must pass hidden tests.",
    "rubric": "A model grades the reply by a rubric.",
    "checklist": "A reply scores the share of a hidden list of facts that it states.",
}


@dataclass(frozen=True)
class Grading:
    """What a search may know of the judge. Under some judges a key is surely a right reply; under some it may be."""

    explanation: str
    keys_answer: bool
    keys_may_answer: bool


class JudgeConfig(GraderConfig):
    kind: Literal["none", "exact", "numeric", "choice", "json", "label", "python", "tests", "rubric", "checklist"] = (
        "exact"
    )
    rubric: FileText | None = None
    model: dict[str, Any] = Field(default_factory=dict)  # of a judge that is a model; it inherits from the worker's

    @model_validator(mode="after")
    def _complete(self) -> Self:
        require(self, "judge", _NEEDS)
        return self

    @property
    def needs_answer(self) -> bool:
        return self.kind in (*_NORMALIZERS, "checklist") or (self.kind == "tests" and not (self.tests or self.column))

    @property
    def needs_model(self) -> bool:
        return self.kind == "rubric"

    def grading(self, examples: Sequence[Example]) -> Grading:
        may_answer = self.kind in (*_NORMALIZERS, "python", "rubric") and any(one.key.answer for one in examples)
        return Grading(_EXPLANATIONS[self.kind], self.kind in _NORMALIZERS, may_answer)

    @property
    def normalizer(self) -> str:
        return _NORMALIZERS.get(self.kind, "text")


def build_judge(config: JudgeConfig, examples: Sequence[Example], model: Model | None = None) -> Judge | None:
    """Every key is read now: one that the judge cannot read would mark all answers wrong without a word."""
    match config.kind:
        case "none":
            return None
        case "python":
            grade = user_grader(config, "judge", "attempt", "key")
            return lambda task, attempt, key, purpose: grade(task, attempt, key)
        case "tests":
            return _tests_judge(config, examples)
        case "checklist":
            return _checklist_judge(examples)
        case "rubric":
            if model is None or config.rubric is None:
                raise InputError("judge=rubric needs a model, and this command calls none. Choose another judge.")
            judge = RubricJudge(config.rubric.text, model)
            for example in examples:
                judge.require_fields(example)
            return judge
        case _:
            return _answer_judge(config, examples)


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
        share = await run_suite(sandbox, _hidden_tests(config, task, key, f"Task {task.id}"), attempt.output)
        return Score(float(share.value == 1), share.feedback)

    return judge


def _hidden_tests(config: JudgeConfig, task: Task, key: Key, place: str) -> Suite:
    if config.tests:
        return suite_of(task, config.tests.text, "judge.tests")
    if config.column is None:
        return suite_of(task, key.answer, f"{place}: the answer, which judge=tests runs as the tests,")
    if (tests := find_field(key.fields, config.column)) is None:
        raise InputError(
            f'{place}: judge.column names "{config.column}", which is not hidden. Add data.hidden={config.column}.'
        )
    return suite_of(task, tests, f'{place}: the column "{config.column}"')


def _answer_judge(config: JudgeConfig, examples: Sequence[Example]) -> Judge:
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
        wanted = expected[key.answer]
        fault = "No answer could be read from the reply." if given is None else f"Read as: {given:.200}"
        score = Score(1.0) if given == wanted else Score(0.0, fault)
        return naming_class(score, wanted or "") if labels else score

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
