"""What checks and judges share: their config's shape, and a user's function as one."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PositiveFloat, PositiveInt, field_validator, model_validator

from directives.files import read_document
from evaluators.clashes import PACKAGES, hidden_by_ours
from evaluators.scoring.attempt import Score, UndecidedError
from evaluators.scoring.functions import (
    Function,
    UserCodeError,
    load_function,
    load_object,
    reference_to,
)
from evaluators.scoring.sandbox.process import SandboxConfig
from evaluators.scoring.scorers import calls_a_model, grader_of, scorers_in
from evaluators.scoring.turns import Turns
from evaluators.settings import Settings
from evaluators.tasks.task import Task

_BY_REFERENCE = PlainSerializer(reference_to, when_used="json")
# `path.py:name`; from Python also the function itself.
FunctionSetting = Annotated[str | Function, _BY_REFERENCE]


class FileText(Settings):
    """A file's path stands for its text. The text is what is stored, so that a run notices when it changes."""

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
    """From Python, a kind's name, a bare function or a list of scorers stands for the whole section."""

    function: Annotated[str | Function | tuple[Function, ...], _BY_REFERENCE] | None = (
        None  # or MLflow scorers
    )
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
        return reference_to(given) if all(isinstance(one, str) for one in given) else given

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
        if self.metric and self.function is None:
            raise ValueError(
                "metric picks among the figures that a function returns, and there is none. Remove it"
            )
        return self

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        return super().hashed({"concurrency", *(exclude or ())})  # so that a resume may change it


def user_grader(
    config: GraderConfig, role: str, *parameters: str
) -> Callable[..., Awaitable[Score]]:
    setting = f"{role}.function"
    given = _loaded(config, setting)
    scorers = scorers_in(given, setting)
    function = grader_of(scorers, role, config.metric) if scorers else given
    loaded = load_function(function, setting, "task", *parameters)
    turns = Turns(loaded, role, config.concurrency, config.timeout, f"{role}.concurrency=8")

    async def grade(task: Task, *rest: object) -> Score:
        what = f"The {role}, on task {task.id},"
        returned = await turns.call(task, *rest, what=what)
        try:
            return Score.of(returned, config.metric)
        except UndecidedError as error:
            raise UserCodeError(
                f"{what} gave no score: {error}. Set {role}.metric to the one that decides."
            ) from error
        except (ValueError, TypeError) as error:
            raise UserCodeError(f"{what} gave no score: {error}.") from error

    return grade


def grader_notes(config: GraderConfig, role: str) -> list[str]:
    """What the plan should say of it."""
    setting = f"{role}.function"
    names = [
        one.name for one in scorers_in(_loaded(config, setting), setting) if calls_a_model(one)
    ]
    note = (
        f"MLflow itself calls a model for the {role} ({', '.join(names)}), on each reply that it grades. "
        "Those calls are not cached, and are in neither the estimate, the spend nor the budget."
    )
    # A function that catches its errors would meet beatblind's package in place of its own, and score 0.
    hidden = hidden_by_ours(*PACKAGES).strip() if config.function else ""
    return [own for own in (note if names else "", hidden) if own]


def _loaded(config: GraderConfig, setting: str) -> Any:
    return (
        load_object(config.function, setting)
        if isinstance(config.function, str)
        else config.function
    )


def require(config: Settings, role: str, needs: Mapping[str, Mapping[str, str]]) -> None:
    """`needs` maps each kind to the settings that it takes, each with an example value, or "" if it is optional."""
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
                    f"{role}.{setting} does nothing for {role}={kind}. Use {role}={other}, or remove it"
                )
