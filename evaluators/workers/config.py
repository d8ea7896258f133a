"""Settings of the worker, which makes the attempts.

It is the model alone, the model with tools or in an environment, or the user's own agent.
"""

import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    BeforeValidator,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from directives.digest import digest
from directives.errors import InputError
from evaluators.blocking import wait_for
from evaluators.models.programs import Command, command_files, command_name
from evaluators.models.usage import Price
from evaluators.scoring.functions import Function, describe, load_function, load_object
from evaluators.settings import Settings
from evaluators.tasks.task import Task
from evaluators.workers.agents.command import CommandAgent
from evaluators.workers.agents.pydantic_agent import PydanticAgent, is_pydantic_agent
from evaluators.workers.coding.agent import DIALECTS, CodingAgent, Stream
from evaluators.workers.environments.environment import HOOKS, Environment, FunctionEnvironment
from evaluators.workers.references import code_digest, short_name, source_around, stored_reference
from evaluators.workers.research.environment import Research

# `path.py:name`; from Python also the thing itself.
Code = Annotated[
    Any, PlainSerializer(lambda given: given and stored_reference(given), when_used="json")
]

_SOURCES = {
    "environment": "environment",
    "research": "documents",
    "python": "function",
    "command": "command",
}
_AGENT_SETTINGS = ("price", "attempt_tokens", "keeps_best")
_SETTINGS = {
    "model": ("tools", "max_turns"),
    "environment": ("environment", "max_turns"),
    "research": ("documents", "max_turns"),
    "python": ("function", *_AGENT_SETTINGS),
    "command": ("command", "stream", "folder", *_AGENT_SETTINGS),
}
# Such an agent sends its long system prompt and all that it has read again on every turn.
CODING_ATTEMPT_TOKENS = 200_000


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else (given,)


def _path_as_text(given: Any) -> Any:
    return str(given) if isinstance(given, Path) else given


class WorkerConfig(Settings):
    """From Python, a bare agent or environment stands for the whole section."""

    kind: Literal["model", "environment", "research", "python", "command"] = "model"
    tools: Annotated[tuple[Code, ...], BeforeValidator(_listed)] = ()
    environment: Code = None  # an object with the five hooks, or a class that takes no arguments
    # A folder to search and read.
    documents: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    function: Code = None
    command: Command = ()
    stream: Stream | None = None  # the command is this coding agent, and prints its events
    # A coding agent's attempt works in a copy of it.
    folder: Annotated[str, BeforeValidator(_path_as_text)] = ""
    max_turns: PositiveInt = 12  # of the model, in one attempt
    # Seconds for one hook, one tool call, or one attempt of an agent.
    timeout: PositiveFloat = 600.0
    price: Price | None = None  # of the tokens that an agent reports
    # Held back from a budget while an agent's attempt is under way.
    attempt_tokens: PositiveInt = 8000
    keeps_best: bool = True  # false if an agent's attempt overwrites what the one before it did
    version: str = ""  # change it when behaviour changes in a way that the named code does not show

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, given: Any) -> Any:
        if given is None or isinstance(given, WorkerConfig):
            return given or {}
        if isinstance(given, str):
            given = {"stream" if given in DIALECTS else "kind": given}
        if not isinstance(given, Mapping):
            is_agent = callable(given) and not inspect.isclass(given) and not hasattr(given, "open")
            given = {"function" if is_agent or is_pydantic_agent(given) else "environment": given}
        if stream := given.get("stream"):
            program = DIALECTS[stream].program if stream in list(DIALECTS) else str(stream)
            given = {"command": (program,), "attempt_tokens": CODING_ATTEMPT_TOKENS, **given}
        return {
            "kind": next((kind for kind, source in _SOURCES.items() if given.get(source)), "model"),
            **given,
        }

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (source := _SOURCES.get(self.kind)) and not getattr(self, source):
            example = {"command": "[python,agent.py]", "documents": "<folder>"}.get(
                source, "path.py:name"
            )
            raise ValueError(
                f"worker={self.kind} needs worker.{source}. Add 'worker.{source}={example}'"
            )
        for kind, settings in _SETTINGS.items():
            for setting in settings:
                changed = getattr(self, setting) != WorkerConfig.model_fields[setting].default
                if changed and setting not in _SETTINGS[self.kind]:
                    raise ValueError(
                        f"worker.{setting} does nothing for worker={self.kind}. "
                        f"Use worker={kind}, or remove it"
                    )
        if self.folder and not self.stream:
            raise ValueError("worker.folder is for a coding agent. Set worker.stream, or remove it")
        return self

    @property
    def is_agent(self) -> bool:
        return self.kind in ("python", "command")

    @property
    def uses_tools(self) -> bool:
        return bool(self.tools or self.environment or self.documents)

    @property
    def name(self) -> str:
        """Of the agent or environment, for a person to read."""
        if self.command:
            return command_name(self.command)
        if is_pydantic_agent(self.function):
            return PydanticAgent(self.function).name
        return short_name(self.function or self.environment or "")

    @property
    def pydantic_agent(self) -> PydanticAgent | None:
        found = _found(self.function, "worker.function")
        return PydanticAgent(found) if is_pydantic_agent(found) else None

    @property
    def takes_prompts(self) -> bool:
        """Whether it is code of the user's, which can read a text by any name."""
        return self.is_agent and not self.stream and not self.pydantic_agent

    def tool_descriptions(self) -> dict[str, str] | None:
        """By the tool's name. None where only an attempt would tell which tools there are."""
        if agent := self.pydantic_agent:
            return agent.tool_descriptions()
        if isinstance(environment := self._find_environment(), FunctionEnvironment):
            return {
                tool["name"]: tool["description"]
                for tool in wait_for(environment.tools(Task("", ())))
            }
        return None if environment or self.takes_prompts else {}

    def identity(self) -> str:
        """A value that changes when the worker would behave otherwise.

        Raises InputError if the worker's code cannot be used.
        """
        # The source of a Pydantic AI agent's class says nothing of the agent.
        code = [
            reference
            for reference in (self.function, self.environment, *self.tools)
            if reference and not is_pydantic_agent(reference)
        ]
        if isinstance(environment := self._find_environment(), FunctionEnvironment):
            code += environment.functions
        if self.is_agent:
            self.load_agent()
        sources = [self._program().digest] if self.command else list(map(code_digest, code))
        if agent := self.pydantic_agent:
            sources.append(agent.digest)
        if isinstance(environment, Research):
            sources.append(environment.digest)
        settings = self.model_dump(
            include={"max_turns", "price", "keeps_best", "version"}, exclude_defaults=True
        )
        return (
            f"{self.name or self.kind} {digest(sources, settings)[:16]}"
            if sources or settings
            else self.kind
        )

    def agent_source(self) -> str:
        """The text of its scripts, or of its module, as far as that can be found."""
        if self.command:
            return "\n".join(
                file.read_text("utf-8", errors="replace") for file in command_files(self.command)
            )
        return source_around(_found(self.function, "worker.function"))

    def load_agent(self) -> Function:
        """A function of (task, texts), and of `temperature` if it has a parameter of that name."""
        if self.command:
            return self._program().run
        if pydantic_agent := self.pydantic_agent:
            return pydantic_agent.run
        agent: Function = _found(self.function, "worker.function")
        given = {"temperature": 0} if callable(agent) and takes_temperature(agent) else {}
        load_function(
            partial(agent, **given) if given else agent, "worker.function", "task", "texts"
        )
        return agent

    def load_environment(self) -> Environment | None:
        found = self._find_environment()
        try:
            return cast(Environment | None, found() if inspect.isclass(found) else found)
        except Exception as error:
            raise InputError(
                f"worker.environment: {self.name}() raised {describe(error)}. "
                "Fix it, or name an instance."
            ) from error

    def _program(self) -> CommandAgent | CodingAgent:
        if self.stream:
            return CodingAgent(self.command, self.stream, self.folder, self.price)
        return CommandAgent(self.command)

    def _find_environment(self) -> Any:
        if self.documents:
            return Research.of(self.documents)
        if self.tools:
            return FunctionEnvironment([_found(tool, "worker.tools") for tool in self.tools])
        found = _found(self.environment, "worker.environment")
        if found is not None and (
            missing := [hook for hook in HOOKS if not callable(getattr(found, hook, None))]
        ):
            raise InputError(
                f'worker.environment: {self.name} has no "{missing[0]}". '
                f"Give it {', '.join(HOOKS)}."
            )
        return found


def takes_temperature(agent: Function) -> bool:
    return "temperature" in inspect.signature(agent).parameters


def _found(given: Any, setting: str) -> Any:
    return load_object(given, setting) if isinstance(given, str) else given
