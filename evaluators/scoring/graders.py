"""What checks and judges share: their config's shape, and a user's function as one."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PositiveFloat, PositiveInt, field_validator, model_validator

from directives.errors import BeatblindError
from directives.files import read_document
from evaluators.clashes import PACKAGES, hidden_by_ours
from evaluators.models.accounts import NOTHING
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Order
from evaluators.models.usage import NO_USAGE
from evaluators.scoring.attempt import Score, UndecidedError
from evaluators.scoring.functions import (
    Function,
    UserCodeError,
    load_function,
    load_object,
    reference_to,
)
from evaluators.scoring.sandbox.process import SandboxConfig
from evaluators.scoring.scorers import Graded, calls_a_model, grader_of, scorers_in
from evaluators.scoring.turns import Turns
from evaluators.settings import Settings
from evaluators.tasks.task import Task

_SPEND = {"tokens": "token counts", "usd": "cost"}
_BY_REFERENCE = PlainSerializer(reference_to, when_used="json")
# `path.py:name`; from Python also the function itself.
FunctionSetting = Annotated[str | Function, _BY_REFERENCE]


class FileText(Settings):
    """A file's path stands for its text.

    The text is what is stored, so that a run notices when it changes.
    """

    text: str

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        if "\n" in str(given) or len(str(given)) > 1000:
            raise ValueError(
                'takes the path of a file. From Python, give the text itself as {"text": ...}'
            )
        return {"text": read_document(Path(given)).body}

    @field_validator("text")
    @classmethod
    def _not_empty(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("is empty. Write the text in the file")
        return text


class GraderConfig(Settings):
    """From Python, a kind's name, a bare function or a list of scorers stands for the whole
    section.
    """

    # Or MLflow scorers.
    function: Annotated[str | Function | tuple[Function, ...], _BY_REFERENCE] | None = None
    timeout: PositiveFloat = 60.0  # for one call of `function`
    concurrency: PositiveInt = 1  # calls of `function` at once
    metric: str | None = None  # which of the function's named figures decides
    tests: FileText | None = None  # Python tests for every task
    column: str | None = None  # the column that holds each task's own tests
    sandbox: SandboxConfig = SandboxConfig()

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, given: Any) -> Any:
        if given is None or isinstance(given, str):
            return {"kind": given or "none"}
        if callable(given) or isinstance(given, list | tuple):
            given = {"function": given}
        if isinstance(given, Mapping) and given.get("function"):
            return {"kind": "python", **given}
        return given

    @field_validator("function", mode="before")
    @classmethod
    def _several(cls, given: Any) -> Any:
        if not isinstance(given, list | tuple):
            return given
        if not given:
            raise ValueError("is an empty list. Name at least one scorer")
        return reference_to(given) if all(isinstance(name, str) for name in given) else given

    @model_validator(mode="after")
    def _one_source_of_tests(self) -> Self:
        if self.tests and self.column:
            raise ValueError("takes its tests from a file or from a column. Remove tests or column")
        return self

    @model_validator(mode="after")
    def _settings_of_a_function(self) -> Self:
        if self.concurrency > 1 and self.function is None:
            raise ValueError(
                "concurrency limits the calls of your own function, and there is none. Remove it"
            )
        if self.metric and self.function is None and not self._has_metrics_of_its_own:
            raise ValueError(
                "metric picks among the figures that a function returns, and there is none. "
                "Remove it"
            )
        return self

    @property
    def _has_metrics_of_its_own(self) -> bool:
        return False

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        return super().hashed({"concurrency", *(exclude or ())})  # so that a resume may change it


class UserGrader:
    """The user's function or scorers, as a check or a judge.

    With a `gateway`, the model calls that they report are booked, and held by the budget.
    """

    def __init__(
        self, config: GraderConfig, role: str, parameters: Sequence[str], gateway: Gateway | None
    ) -> None:
        self._role = role
        self._metric = config.metric
        self._gateway = gateway
        setting = f"{role}.function"
        given = _loaded(config, setting)
        scorers = scorers_in(given, setting)
        function = grader_of(scorers, role, config.metric) if scorers else given
        loaded = load_function(function, setting, "task", *parameters)
        remedy = f"{role}.concurrency=8"
        self._turns = Turns(loaded, role, config.concurrency, config.timeout, remedy)
        self._spends = any(map(calls_a_model, scorers))

    async def __call__(self, task: Task, *rest: object, purpose: str = "check") -> Score:
        what = f"The {self._role}, on task {task.id},"
        score = await self._booked(partial(self._grade, task, *rest, what=what), purpose)
        for unit in ("tokens", "usd"):
            is_capped = self._gateway and getattr(self._gateway.meter.budget, unit)
            if is_capped and getattr(score.usage, unit) is None:
                raise BeatblindError(
                    f"{what} called a model and reported no {_SPEND[unit]}, so budget.{unit} "
                    "cannot be kept. Give it a model that MLflow knows, or cap the run with "
                    "budget.calls."
                )
        # A check's unknown cost must not make that of the attempts unknown.
        is_unknown = score.usage.tokens is None and score.usage.usd is None
        return replace(score, usage=NO_USAGE) if is_unknown else score

    async def _booked(self, grade: Callable[[], Awaitable[Score]], purpose: str) -> Score:
        if self._gateway is None:
            return await grade()
        # The meter holds back as much as the dearest grading so far has cost.
        order = Order(key="", role=self._role, purpose=purpose, most=NOTHING)
        if self._spends:
            return await self._gateway.buy(order, grade, retries=0)
        score = await grade()
        if score.usage.calls:  # only now is it known to call a model
            self._spends = True
            self._gateway.meter.settle(await self._gateway.meter.reserve(order), score.usage)
        return score

    async def _grade(self, task: Task, *rest: object, what: str) -> Score:
        returned = await self._turns.call(task, *rest, what=what)
        try:
            if isinstance(returned, Graded):
                return replace(Score.of(returned.figures, self._metric), usage=returned.usage)
            return Score.of(returned, self._metric)
        except UndecidedError as error:
            raise UserCodeError(
                f"{what} gave no score: {error}. Set {self._role}.metric to the one that decides."
            ) from error
        except (ValueError, TypeError) as error:
            raise UserCodeError(f"{what} gave no score: {error}.") from error


def scorers_with_models(config: GraderConfig, role: str) -> list[str]:
    """The names of its MLflow scorers that are known to call a model."""
    setting = f"{role}.function"
    scorers = scorers_in(_loaded(config, setting), setting)
    return [scorer.name for scorer in scorers if calls_a_model(scorer)]


def grader_notes(config: GraderConfig, role: str) -> list[str]:
    """What the plan should say of it."""
    notes = []
    if names := scorers_with_models(config, role):
        notes.append(
            f"MLflow itself calls a model for the {role} ({', '.join(names)}), on each reply that "
            "it grades. Those calls count in the spend and against the budget. They are not "
            "cached, and their price is not in the estimate."
        )
    # A function that catches its errors would meet beatblind's package in place of its own.
    if config.function and (hidden := hidden_by_ours(*PACKAGES).strip()):
        notes.append(hidden)
    return notes


def _loaded(config: GraderConfig, setting: str) -> Any:
    return (
        load_object(config.function, setting)
        if isinstance(config.function, str)
        else config.function
    )


def require(config: Settings, role: str, needs: Mapping[str, Mapping[str, str]]) -> None:
    """Check that a config has the settings that its kind needs.

    `needs` maps each kind to the settings that it takes, each with an example value, or "" if it
    is optional.
    """
    kind = getattr(config, "kind", "")
    for setting, example in needs.get(kind, {}).items():
        if example and getattr(config, setting) is None:
            raise ValueError(
                f"{role}={kind} needs {role}.{setting}. Add {role}.{setting}={example}"
            )
    for other, settings in needs.items():
        for setting in sorted(settings.keys() - needs.get(kind, {}).keys()):
            if getattr(config, setting) != type(config).model_fields[setting].get_default(
                call_default_factory=True
            ):
                raise ValueError(
                    f"{role}.{setting} does nothing for {role}={kind}. Use {role}={other}, or "
                    "remove it"
                )
