"""One attempt's use of an environment.

Hooks cannot hang the run, and whatever was opened is closed.
"""

import asyncio
import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from evaluators.models.backend import ToolCall
from evaluators.scoring.attempt import FAILURES, Attempt, Score
from evaluators.scoring.functions import Lane, UserCodeError, call_user
from evaluators.scoring.turns import Turns
from evaluators.tasks.task import Task
from evaluators.workers.agents.reports import as_state, as_text
from evaluators.workers.environments.environment import Environment, FunctionEnvironment, Submitted
from evaluators.workers.environments.tools import TOOL_NAME, Schema, ToolError, read_arguments
from evaluators.workers.trace import trim

MAX_RESULT_BYTES = 30_000
# How long `close` waits for a hook that is still running, before it runs beside it.
GRACE_SECONDS = 1.0


class Session:
    """Opens an environment for one attempt, calls its hooks and closes it.

    With no environment it offers no tools. `state` is set on leaving, and `submitted` by a tool
    that ends it.
    """

    def __init__(self, environment: Environment | None, task: Task, timeout: float) -> None:
        self._environment = environment
        self._task = task
        self._timeout = timeout
        self._lane = Lane()
        self.tools: list[Schema] = []
        self.state: Any = None
        self.submitted: str | None = None

    async def __aenter__(self) -> Self:
        if self._environment is None:
            return self
        # A task of its own, so that an `open` which is under way at a cancellation still ends in a
        # `close`.
        self._opening = asyncio.create_task(self._hook("open", self._task))
        try:
            self._handle = await asyncio.shield(self._opening)
            self.tools = self._schemas(await self._hook("tools", self._handle))
        except BaseException as error:
            await self.__aexit__(type(error), error, None)
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._environment is None:
            return
        closing = asyncio.create_task(self._close())
        cancelled = None
        while not closing.done():
            try:
                await asyncio.wait([closing])
            except asyncio.CancelledError as again:
                cancelled = again
        fault = closing.exception()
        # The first error says more than one in `close`.
        if raised := cancelled or (None if error else fault):
            raise raised

    async def answer(self, call: ToolCall) -> ToolCall:
        """Run a tool call, and return the call with its outcome.

        The model's mistakes go back to the model. The environment's mistakes end the run.
        """
        try:
            if self.submitted is not None:
                raise ToolError("An answer was already submitted.")
            arguments = read_arguments(call, self.tools)
            result = await self._hook(
                "call", self._handle, call.name, arguments, what=f'The tool "{call.name}"'
            )
        except ToolError as refusal:
            return replace(
                call, result=trim(as_text(f"Error: {refusal}"), MAX_RESULT_BYTES), failed=True
            )
        if isinstance(result, Submitted):
            self.submitted = as_text(result.answer)
            result = "Submitted."
        return replace(call, result=trim(as_text(result), MAX_RESULT_BYTES))

    async def score(self, attempt: Attempt, turns: Turns | None) -> Score | None:
        """Ask the environment to score the attempt.

        With `turns`, the hook is a plain check, which has no session of its own to keep its calls
        apart.
        """
        environment = self._environment
        if environment is None or (
            isinstance(environment, FunctionEnvironment) and not environment.check
        ):
            return None
        if attempt.status != "ok":
            return Score(0.0, FAILURES[attempt.status])
        arguments = self._handle, attempt
        given = await (
            turns.call(*arguments, what=self._named("score"))
            if turns
            else self._hook("score", *arguments)
        )
        try:
            return Score.of(given)
        except (ValueError, TypeError) as error:
            raise UserCodeError(f"{self._named('score')} gave no score: {error}.") from error

    async def _close(self) -> None:
        try:
            handle = await self._opening
            if not await self._lane.falls_idle(GRACE_SECONDS):
                self._lane.stop()
                self._lane = Lane()
            self.state = as_state(await self._hook("close", handle), self._named("close"))
        finally:
            self._lane.stop()

    async def _hook(self, name: str, *arguments: object, what: str = "") -> Any:
        hook = getattr(self._environment, name)

        async def run() -> Any:
            result = await (
                hook(*arguments)
                if inspect.iscoroutinefunction(hook)
                else self._lane.run(hook, arguments)
            )
            return await result if inspect.isawaitable(result) else result

        return await call_user(run, what=self._named(name, what), timeout=self._timeout)

    def _named(self, hook: str, what: str = "") -> str:
        return f"{what or f'The environment hook `{hook}`'}, on task {self._task.id},"

    def _schemas(self, given: object) -> list[Schema]:
        """Tools in the OpenAI form, with its `function` wrapper, are read too."""
        listed = given if isinstance(given, list | tuple) else [None]
        tools: list[Any] = [
            tool.get("function", tool) if isinstance(tool, Mapping) else {} for tool in listed
        ]
        if not all(
            isinstance(tool, Mapping) and TOOL_NAME.fullmatch(str(tool.get("name", "")))
            for tool in tools
        ):
            raise UserCodeError(
                f"{self._named('tools')} returned {given!r:.200}. "
                "Return a list of dicts with a name, a description "
                "and parameters, or Toolbox(*functions).schemas."
            )
        return tools
