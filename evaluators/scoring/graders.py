"""What checks and judges share: their config's shape, and a user's function as one."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any

from pydantic import PlainSerializer, PositiveFloat, model_validator

from evaluators.scoring.attempt import Score
from evaluators.scoring.functions import Function, UserCodeError, call_user, load_function, reference_to
from evaluators.settings import Settings
from evaluators.tasks.task import Task

# `path.py:name`; from Python also the function itself.
FunctionSetting = Annotated[str | Function, PlainSerializer(reference_to, when_used="json")]


class GraderConfig(Settings):
    """From Python, a kind's name or a bare function stands for the whole section."""

    function: FunctionSetting | None = None
    timeout: PositiveFloat = 60.0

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


def user_grader(config: GraderConfig, role: str, *parameters: str) -> Callable[..., Awaitable[Score]]:
    assert config.function is not None
    function = load_function(config.function, f"{role}.function", "task", *parameters)

    async def grade(task: Task, *rest: object) -> Score:
        what = f"The {role}, on task {task.id},"
        given = await call_user(function, task, *rest, what=what, timeout=config.timeout)
        try:
            return Score.of(given)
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
        for setting in settings.keys() - needs.get(kind, {}).keys():
            if getattr(config, setting):
                raise ValueError(f"{role}.{setting} does nothing for {role}={kind}. Use {role}={other}, or remove it")
