"""Runs a promoted directive in production, as measured. Nothing is cached, logged or written."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from directives.compose import Message
from directives.directive import Directive
from directives.errors import InputError
from directives.loading import load
from directives.tools import Tool
from evaluators.blocking import wait_for
from evaluators.models.config import ENDPOINT_FIELDS, ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Meter
from evaluators.models.model import Model, connect
from evaluators.models.usage import Usage, total
from evaluators.scoring.checks import CheckConfig, build_check
from evaluators.scoring.functions import Function, load_object
from evaluators.settings import Settings
from evaluators.strategies.arm import Arm
from evaluators.strategies.builtin import find_strategy
from evaluators.strategies.run import Run
from evaluators.strategies.selectors import Shot
from evaluators.strategies.strategy import Play, Strategy
from evaluators.strategies.strategy import strategy as define_strategy
from evaluators.tasks.task import Task, to_messages
from evaluators.workers.build import build_worker
from evaluators.workers.config import WorkerConfig

WEIGHTS = Path("mlruns/models")  # where a run left the embedded model

_ENDPOINT = {*ENDPOINT_FIELDS, "function", "api", "headers_env"}

Section = TypeVar("Section", bound=Settings)


@dataclass(frozen=True, slots=True)
class Answer:
    """The shot that the selector kept, all shots in order, and what every role used."""

    kept: Shot
    shots: tuple[Shot, ...]
    usage: Usage

    @property
    def output(self) -> str:
        return self.kept.output


def run(
    directive: Directive | str,
    prompt: str | Sequence[Message] = "",
    *,
    fields: Mapping[str, Any] | None = None,
    **overrides: Any,
) -> Answer:
    """Run a directive, or the promoted one of that name.

    It uses the directive's stored strategy, k, selector, check and models.

    `fields` are the task's public fields, and `tools` the schemas of those that it offers. `check`,
    `worker` and `strategy` take code that cannot be found by its stored name. `model` and `analyst`
    take a dict of settings to change, such as `base_url`, or your own call of the model: a function
    of `(messages, **settings)` that returns the reply.
    """
    return wait_for(arun(directive, prompt, fields=fields, **overrides))


async def arun(
    directive: Directive | str,
    prompt: str | Sequence[Message] = "",
    *,
    fields: Mapping[str, Any] | None = None,
    tools: Sequence[Tool] = (),
    check: Any = None,
    worker: Any = None,
    strategy: Strategy | Play | str | None = None,
    model: Mapping[str, Any] | Function | None = None,
    analyst: Mapping[str, Any] | Function | None = None,
) -> Answer:
    """`run`, to be awaited."""
    directive = load(directive) if isinstance(directive, str) else directive
    filled = directive._fields(prompt, fields)
    messages = tuple(directive._without_replaced(to_messages(prompt), filled))
    task = Task("", messages, filled, tools=directive._offered(tools))
    played = _strategy(directive, strategy)
    checking = stored_section(CheckConfig, directive, "check", check)
    working = stored_section(WorkerConfig, directive, "worker", worker)
    stored = {role: directive.settings.get(role, {}) for role in ("model", "analyst")}
    model_settings = {**stored["model"], **_changes(model)}
    configs = {}
    if not working.is_agent:
        configs["worker"] = _model(directive, "model", model_settings)
    if directive.texts.get("analyst") and "analyst" in played.shows:
        # An analyst that shared the worker's endpoint moves with it.
        shared = all(stored["analyst"].get(key) == stored["model"].get(key) for key in _ENDPOINT)
        moved = {key: model_settings[key] for key in _ENDPOINT if shared and key in model_settings}
        configs["analyst"] = _model(
            directive,
            "analyst",
            {**(stored["analyst"] or model_settings), **moved, **_changes(analyst)},
        )
    gateway = Gateway(Meter(), None, 1)
    async with AsyncExitStack() as closing:
        models = {}
        for role, config in configs.items():
            models[role] = Model(role, config, connect(config, WEIGHTS), gateway)
            closing.push_async_callback(models[role].backend.close)
        attempter = build_worker(working, models.get("worker"), gateway)
        arm = Arm(directive, attempter, build_check(checking), models.get("analyst"))
        work = await played.play(
            Run(arm.running(settings={"model": model_settings}), task, "production")
        )
    return Answer(work.shots[work.chosen], work.shots, total(work.usages()))


def _changes(given: Mapping[str, Any] | Function | None) -> Mapping[str, Any]:
    """The caller's changes to a stored model's settings.

    A function takes the place of the stored endpoint. The model's name and its other settings stay.
    """
    changes = {"function": given} if callable(given) else given or {}
    if "max_tokens" in changes:  # which is then the whole cap
        changes = {"reasoning_tokens": 0, **changes}
    elif "name" in changes:
        changes = {"reasoning_tokens": None, **changes}
    if not changes.get("function"):
        return changes
    no_endpoint = {
        key: ModelConfig.model_fields[key].get_default(call_default_factory=True)
        for key in _ENDPOINT
    }
    return {**no_endpoint, "provider": "function", **changes}


def _strategy(directive: Directive, given: Strategy | Play | str | None) -> Strategy:
    if given is not None and not isinstance(given, str):
        return given if isinstance(given, Strategy) else define_strategy(given)
    try:
        return find_strategy(given or directive.strategy, reread=True)
    except InputError as error:
        if given:
            raise
        raise _not_found(directive, "strategy", directive.strategy, "strategy=<it>") from error


def stored_section(kind: type[Section], directive: Directive, section: str, given: Any) -> Section:
    """A stored section with the caller's code in place of the stored names.

    Its other settings stay as measured.
    """
    stored = dict(directive.settings.get(section, {}))
    if given is not None and not isinstance(given, Mapping):
        whole = _validated(kind, section, given)
        given = {setting: getattr(whole, setting) for setting in whole.model_fields_set}
        stored = stored if given["kind"] == stored.get("kind") else {}
    for setting in ("function", "environment", "tools"):
        names = stored.get(setting, ()) if setting not in (given or {}) else ()
        for name in [names] if isinstance(names, str) else names:
            how = 'worker={"tools": [<each tool>]}' if setting == "tools" else f"{section}=<it>"
            if name.startswith("<"):
                raise _not_found(directive, section, name[1:-1], how)
            try:
                load_object(name, f"{section}.{setting}")
            except InputError as error:
                raise _not_found(
                    directive, section, name, how, f" ({str(error).partition('. ')[0]})"
                ) from error
    return _validated(kind, section, {**stored, **(given or {})})


def _model(directive: Directive, role: str, settings: Mapping[str, Any]) -> ModelConfig:
    if not settings.get("provider") and not settings.get("base_url"):
        raise InputError(
            f'"{directive.name}" stores no {role}. Pass {role}={{"base_url": ..., "name": ...}}.'
        )
    return _validated(ModelConfig, role, settings)


def _validated(kind: type[Section], section: str, given: Any) -> Section:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join([section, *map(str, fault["loc"][:1])])
        raise InputError(
            f"{key}: {fault['msg'].removeprefix('Value error, ')}. Correct it in the call."
        ) from None


def _not_found(directive: Directive, what: str, name: str, how: str, cause: str = "") -> InputError:
    return InputError(
        f'"{directive.name}" was measured with the {what} {name}, which cannot be found '
        f'from here{cause}. Pass it: evaluators.run("{directive.name}", prompt, {how}).'
    )
