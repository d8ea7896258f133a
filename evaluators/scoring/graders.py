"""What checks and judges share: their config's shape, and a user's function as one."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PositiveFloat, field_validator, model_validator

from directives.files import read_document
from evaluators.scoring.attempt import Score, UndecidedError
from evaluators.scoring.functions import Function, UserCodeError, call_user, load_function, reference_to
from evaluators.scoring.sandbox.process import SandboxConfig
from evaluators.settings import Settings
from evaluators.tasks.task import Task

# `path.py:name`; from Python also the function itself.
FunctionSetting = Annotated[str | Function, PlainSerializer(reference_to, when_used="json")]


class FileText(Settings):
    """A file's path stands for its text. The text is what is stored, so that a run notices when it changes."""

    text: str

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        if "\n" in str(given) or len(str(given)) > 1000:
            raise ValueError('takes the path of a file. From Python, give the text itself as {"text": ...}')
        return {"text": read_document(Path(given)).body}

    @field_validator("text")
    @classmethod
    def _not_empty(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("is empty. Write the text in the file")
        return text


class GraderConfig(Settings):
    """From Python, a kind's name or a bare function stands for the whole section."""

    function: FunctionSetting | None = None
    timeout: PositiveFloat = 60.0  # for `function`
    metric: str | None = None  # which of the function's named figures decides
    tests: FileText | None = None  # Python tests for every task
    column: str | None = None  # the column that holds each task's own tests
    sandbox: SandboxConfig = SandboxConfig()

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, given: Any) -> Any:
        if given is None or isinstance(given, str):
            return {"kind": given or "none"}
        if callable(given):
            given = {"function": given}
        if isinstance(given, Mapping) and given.get("function"):
            return {"kind": "python", **given}
        return given

    @model_validator(mode="after")
    def _one_source_of_tests(self) -> Self:
        if self.tests and self.column:
            raise ValueError("takes its tests from a file or from a column. Remove tests or column")
        return self

    @model_validator(mode="after")
    def _metric_of_a_function(self) -> Self:
        if self.metric and self.function is None:
            raise ValueError("metric picks among the figures that a function returns, and there is none. Remove it")
        return self


def user_grader(config: GraderConfig, role: str, *parameters: str) -> Callable[..., Awaitable[Score]]:
    assert config.function is not None
    function = load_function(config.function, f"{role}.function", "task", *parameters)

    async def grade(task: Task, *rest: object) -> Score:
        what = f"The {role}, on task {task.id},"
        given = await call_user(function, task, *rest, what=what, timeout=config.timeout)
        try:
            return Score.of(given, config.metric)
        except UndecidedError as error:
            raise UserCodeError(f"{what} gave no score: {error}. Set {role}.metric to the one that decides.") from error
        except (ValueError, TypeError) as error:
            raise UserCodeError(f"{what} gave no score: {error}.") from error

    return grade


def require(config: Settings, role: str, needs: Mapping[str, Mapping[str, str]]) -> None:
    """`needs` maps each kind to the settings that it takes, each with an example value, or "" if it is optional."""
    kind = getattr(config, "kind", "")
    for setting, example in needs.get(kind, {}).items():
        if example and getattr(config, setting) is None:
            raise ValueError(f"{role}={kind} needs {role}.{setting}. Add {role}.{setting}={example}")
    for other, settings in needs.items():
        for setting in sorted(settings.keys() - needs.get(kind, {}).keys()):
            if getattr(config, setting) != type(config).model_fields[setting].get_default(call_default_factory=True):
                raise ValueError(f"{role}.{setting} does nothing for {role}={kind}. Use {role}={other}, or remove it")
