"""A worker that is a model: a loop of replies and tool calls, or one reply without tools."""

import asyncio
import time
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest

from directives.compose import Message
from directives.digest import digest
from directives.prefix import stable_length
from directives.tools import NOT_RUN, FunctionCall, Tool, calls_as_text, described, parsed_arguments
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.backend import Reply, ToolCall
from evaluators.models.model import Model
from evaluators.models.usage import NO_USAGE
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.functions import call_user
from evaluators.scoring.turns import Turns
from evaluators.tasks.task import Task
from evaluators.workers.config import WorkerConfig
from evaluators.workers.environments.environment import FunctionEnvironment
from evaluators.workers.environments.session import Session
from evaluators.workers.environments.tools import TOOL_NAME, parse_arguments
from evaluators.workers.worker import Brief

ASSUMED_TURNS = 4
ASSUMED_TOOL_TOKENS = 300  # of the schemas, and again of what each turn adds


class ChatWorker:
    def __init__(self, model: Model, config: WorkerConfig | None = None) -> None:
        self.model = model
        self._config = config or WorkerConfig()
        self.environment = self._config.load_environment()
        self._under_way: set[asyncio.Future[None]] = set()
        self.keeps_best = self.environment is None or hasattr(self.environment, "restore")
        self._turns = None
        if isinstance(environment := self.environment, FunctionEnvironment) and environment.check:
            remedy = "concurrency=8 to verifier_environment"
            self._turns = Turns(
                environment.check, "check", environment.concurrency, self._config.timeout, remedy
            )

    @cached_property
    def identity(self) -> str:
        return digest(self.model.identity, self.model.config.max_tokens, self._config.identity())

    def estimate(self, prompt_tokens: float) -> Amount:
        if self.environment is None:
            return self.model.estimate(prompt_tokens)
        turns = range(1, 1 + min(ASSUMED_TURNS, self._config.max_turns))
        return sum(
            (self.model.estimate(prompt_tokens + turn * ASSUMED_TOOL_TOKENS) for turn in turns),
            NOTHING,
        )

    async def attempt(self, task: Task, brief: Brief) -> Attempt:
        environment = self.environment
        if brief.after and (building_on := getattr(environment, "building_on", None)):
            environment = building_on(brief.after)
        self._under_way.add(ended := asyncio.get_running_loop().create_future())
        try:
            async with Session(environment, task, self._config.timeout) as session:
                attempt = await self._converse(task, brief, session)
                score = await session.score(attempt, self._turns)
        finally:
            self._under_way.remove(ended)
            ended.set_result(None)
        return replace(attempt, score=score, state=session.state)

    async def restore(self, task: Task, attempt: Attempt) -> None:
        """Put the environment back in the state in which `attempt` left it."""
        if hook := getattr(self.environment, "restore", None):
            what = f"The environment hook `restore`, on task {task.id},"
            await call_user(hook, task, attempt.state, what=what, timeout=self._config.timeout)

    async def close(self) -> None:
        """Wait for cancelled attempts to close their sessions, before the event loop ends."""
        if self.environment is not None and self._under_way:
            await asyncio.wait(self._under_way)

    async def _converse(self, task: Task, brief: Brief, session: Session) -> Attempt:
        opening = brief.opening(task)
        turns = brief.follow_up()
        tools: list[Tool] = [
            {"type": "function", "function": tool} for tool in brief.described(session.tools)
        ]
        only_offers = self.environment is None and bool(task.tools)
        if only_offers:
            tools = described(task.tools, brief.texts)
        marks = self.model.config.marks_prefix
        stable = stable_length(brief.texts, opening, brief.lens, brief.retry) if marks else 0
        calls = list[ToolCall]()
        usage = NO_USAGE
        seconds = 0.0
        for _ in range(self._config.max_turns):
            reply = await self.model.ask(
                [*opening, *turns],
                brief.draw,
                temperature=brief.temperature,
                tools=tools,
                stable=stable,
            )
            output = reply.text
            status = reply.status
            usage = usage + reply.usage
            seconds = seconds + reply.seconds
            if status != "ok" or not reply.tool_calls:
                turns.append(
                    {
                        "role": "assistant",
                        "content": reply.text,
                        **(reply.carried if status == "ok" else {}),
                    }
                )
                break
            if only_offers:
                calls = list(reply.tool_calls)
                output = _as_output(reply)
                turns += _unanswered_turns(reply)
                break
            started = time.monotonic()
            answered = [await session.answer(call) for call in reply.tool_calls]
            seconds += round(time.monotonic() - started, 4)
            calls += answered
            turns.append(calling_turn(reply))
            turns += [
                {"role": "tool", "tool_call_id": call.id, "content": call.result}
                for call in answered
            ]
            if session.submitted is not None:
                output = session.submitted
                status = "ok" if session.submitted.strip() else "empty"
                break
        else:
            status = "turn_limit"
        return Attempt(
            output,
            tuple(turns),
            tuple(calls),
            status=status,
            seconds=seconds,
            usage=usage,
            texts_used=brief.standing_texts,
        )


def _as_output(reply: Reply) -> str:
    calls = (FunctionCall(call.name, parsed_arguments(call.arguments)) for call in reply.tool_calls)
    return calls_as_text(calls)


def _unanswered_turns(reply: Reply) -> list[Message]:
    """Nothing runs a task's own tools. A retry still needs a result for each call."""
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": NOT_RUN} for call in reply.tool_calls
    ]
    return [calling_turn(reply), *results]


def calling_turn(reply: Reply) -> Message:
    """The message that records a reply's tool calls in the chat history.

    Endpoints refuse a history that holds a malformed call, so a stand-in takes its place. The error
    quotes it.
    """
    calls = []
    for call, carried in zip_longest(reply.tool_calls, reply.carried.get("tool_calls", ())):
        name = call.name if TOOL_NAME.fullmatch(call.name) else "unknown"
        arguments = call.arguments if parse_arguments(call) else "{}"
        function = {"name": name, "arguments": arguments}
        calls.append({"id": call.id, "type": "function", "function": function, **(carried or {})})
    return {
        "role": "assistant",
        "content": reply.text or None,
        **reply.carried,
        "tool_calls": calls,
    }
