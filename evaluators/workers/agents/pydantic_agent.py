"""A Pydantic AI `Agent` as a worker.

The library is imported only once the user has handed over one of its objects.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from directives.compose import Message, paragraphs, text_of
from directives.digest import digest
from directives.errors import InputError
from directives.examples import INSTRUCTING_ROLES
from evaluators.models.backend import Status
from evaluators.tasks.task import Task
from evaluators.workers.references import code_digest

if TYPE_CHECKING:
    from pydantic_ai import Agent, Tool
    from pydantic_ai.messages import ModelMessage
    from pydantic_ai.tools import ToolDefinition

SHOWN_INSTRUCTIONS = 800
# Errors that are the model's doing, and so a failed attempt. Any other stops the run.
_FAILURES: dict[str, Status] = {
    "ContentFilterError": "refused",
    "OutputTokenLimitExceeded": "cut_off",
    "UnexpectedModelBehavior": "malformed",
    "UsageLimitExceeded": "turn_limit",
    "ModelContextWindowExceededError": "overflow",
}
# The provider answered with no reply in it. These are `UnexpectedModelBehavior` too, by descent.
_GLITCHES = {"ModelEmptyResponseError", "ModelInvalidResponseError", "_FinishedInError"}
# The library has no public way to read these without a run.
_WORDING = (
    "_instructions",
    "_system_prompts",
    "_system_prompt_functions",
    "_output_validators",
    "_max_tool_retries",
    "_max_output_retries",
)


@dataclass(frozen=True)
class Stopped:
    """A run that ended with no output."""

    status: Status
    messages: Sequence[ModelMessage]
    usage: object


class _FinishedInError(Exception):
    """The provider gave "error" as its reason for ending a reply."""


def is_glitch(error: BaseException | None) -> bool:
    """Whether a run failed through its provider's fault, which is no answer, right or wrong."""
    if isinstance(error, BaseExceptionGroup):  # from each model of a fallback
        return all(map(is_glitch, error.exceptions))
    return any(kind.__name__ in _GLITCHES for kind in type(error).__mro__)


def is_pydantic_agent(given: object) -> bool:
    return (library := sys.modules.get("pydantic_ai")) is not None and isinstance(
        given, library.Agent
    )


@dataclass(frozen=True)
class PydanticAgent:
    """The directive's system text follows the agent's own instructions, and its tool descriptions
    replace theirs.
    """

    agent: Agent[Any, Any]

    @property
    def name(self) -> str:
        return str(getattr(self.agent.model, "model_name", self.agent.model))

    @property
    def temperature(self) -> float | None:
        settings = (self.agent.model_settings, getattr(self.agent.model, "settings", None))
        return next(
            (
                given["temperature"]
                for given in settings
                if isinstance(given, dict) and "temperature" in given
            ),
            None,
        )

    @property
    def digest(self) -> str:
        agent = self.agent
        model = (
            self.name,
            getattr(agent.model, "system", ""),
            getattr(agent.model, "settings", None),
        )
        tools = [
            (tool.name, tool.description, tool.function_schema.json_schema, tool.function)
            for tool in self._tools()
        ]
        wording = [getattr(agent, name, None) for name in _WORDING]
        return digest(
            _plain([model, agent.model_settings, agent.output_json_schema(), wording, tools])
        )[:16]

    def tool_descriptions(self) -> dict[str, str]:
        return {tool.name: tool.description or "" for tool in self._tools()}

    async def run(self, task: Task, texts: Mapping[str, str], temperature: float) -> object:
        from pydantic_ai.capabilities import PrepareTools

        def described(_: object, tools: list[ToolDefinition]) -> list[ToolDefinition]:
            return [
                replace(tool, description=texts.get(f"tools/{tool.name}") or tool.description)
                for tool in tools
            ]

        *earlier, last = (
            message for message in task.messages if message["role"] not in INSTRUCTING_ROLES
        )
        if last["role"] != "user" or not all(map(_is_words, task.messages)):
            raise InputError(
                f"Task {task.id} holds more than words, or does not end with the user's. "
                "Call the Pydantic AI agent from a function of your own, and return its result."
            )
        instructions = (
            text_of(message) for message in task.messages if message["role"] in INSTRUCTING_ROLES
        )
        run = None
        try:
            async with self.agent.iter(
                text_of(last),
                message_history=await self._history(earlier),
                instructions=paragraphs(texts["system"], *instructions) or None,
                model_settings={"temperature": temperature},
                capabilities=[PrepareTools(described)],
                infer_name=False,
            ) as run:
                async for _ in run:
                    pass
        except Exception as error:
            status = next(
                filter(None, (_FAILURES.get(kind.__name__) for kind in type(error).__mro__)), None
            )
            if run is None or status is None or is_glitch(error):
                raise
            replies = [message for message in run.new_messages() if message.kind == "response"]
            if status == "malformed" and replies and replies[-1].finish_reason == "error":
                raise _FinishedInError(error) from error
            return Stopped(status, run.new_messages(), run.usage)
        return run.result

    async def _history(self, turns: Sequence[Message]) -> list[ModelMessage]:
        """Given a history, the library leaves the agent's system prompts out, so they are put in
        here.
        """
        from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

        history: list[ModelMessage] = [
            ModelRequest([UserPromptPart(text_of(turn))])
            if turn["role"] == "user"
            else ModelResponse([TextPart(text_of(turn))])
            for turn in turns
        ]
        opening = await self.agent.system_prompt_parts() if history else []
        return [ModelRequest(opening), *history] if opening else history

    def _tools(self) -> Iterator[Tool[Any]]:
        for toolset in self.agent.toolsets:
            yield from getattr(toolset, "tools", {}).values()


def as_report(given: object) -> object:
    """The report of a Pydantic AI run. Anything else stays as it is."""
    if isinstance(given, Stopped):
        return {"output": "", "usage": given.usage, **_trace(given.messages)}
    if (library := sys.modules.get("pydantic_ai")) is None or not isinstance(
        given, library.AgentRunResult
    ):
        return given
    output = (
        given.output
        if isinstance(given.output, str)
        else to_json(given.output, fallback=str).decode()
    )
    return {"output": output, "usage": given.usage, **_trace(given.new_messages())}


def _trace(messages: Sequence[ModelMessage]) -> dict[str, list[Any]]:
    parts: list[Any] = [part for message in messages for part in message.parts]
    said = [
        part.content
        for message in messages[:-1]
        for part in message.parts
        if part.part_kind == "text"
    ]
    answers = {
        part.tool_call_id: part
        for part in parts
        if part.part_kind in ("tool-return", "retry-prompt")
    }
    calls = []
    for part in (part for part in parts if part.part_kind == "tool-call"):
        answer = answers.pop(part.tool_call_id, None)
        failed = bool(answer and getattr(answer, "outcome", "retried") in ("failed", "retried"))
        outcome = {"result": answer and answer.content, "failed": failed}
        calls.append(
            {
                "id": part.tool_call_id,
                "name": part.tool_name,
                "arguments": part.args or {},
                **outcome,
            }
        )
    objections = [
        *answers.values(),
        *(part for part in parts if part.part_kind == "retry-feedback"),
    ]
    told = [f"It was told to try again: {part.content}" for part in objections]
    # The agent's own come first, and a reflector sees them nowhere else.
    instructions = [part.content for part in parts if part.part_kind == "system-prompt"]
    instructions += [getattr(message, "instructions", None) or "" for message in messages[:1]]
    opening = (
        [f"Its instructions begin: {paragraphs(*instructions):.{SHOWN_INSTRUCTIONS}}"]
        if any(instructions)
        else []
    )
    return {"trace": [*opening, *said, *told], "tool_calls": calls}


def _is_words(message: Message) -> bool:
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    return (
        message["role"] != "tool"
        and "tool_calls" not in message
        and all("text" in part for part in parts)
    )


def _plain(value: object) -> object:
    """JSON values that are the same in every process: a function by its source, and no object by
    its address.
    """
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if inspect.isroutine(value):
        return code_digest(value)
    held = (getattr(value, name, None) for name in ("instruction", "content", "function"))
    return [type(value).__name__, *map(_plain, held)]
