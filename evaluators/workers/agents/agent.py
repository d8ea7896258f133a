"""A worker that is the user's own agent.

Its attempts are cached, metered and limited as a model's calls are.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial

from pydantic import TypeAdapter, ValidationError

from directives.compose import (
    Message,
    Retry,
    around_task,
    compose_messages,
    compose_system,
    compose_task,
    example_turns,
    fill,
    paragraphs,
)
from directives.digest import digest
from directives.errors import BeatblindError
from directives.surfaces import parts, placed
from evaluators.models.accounts import Amount
from evaluators.models.backend import TransientError
from evaluators.models.gateway import Gateway
from evaluators.models.meter import Order
from evaluators.models.model import ASSUMED_REPLY_TOKENS
from evaluators.models.usage import Usage
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.functions import UserCodeError, call_user
from evaluators.tasks.task import Task
from evaluators.workers.agents.costs import with_lengths, without_replay
from evaluators.workers.agents.handed import HandedTask, Texts
from evaluators.workers.agents.pydantic_agent import is_glitch
from evaluators.workers.agents.reports import read_report
from evaluators.workers.config import WorkerConfig, takes_temperature
from evaluators.workers.trace import render_attempt, trim
from evaluators.workers.worker import UNDONE, Brief

MAX_EARLIER_BYTES = 12_000
GLITCH_RETRIES = 2
# A coding agent reads far more than it writes, since every turn sends all the earlier ones again.
ASSUMED_WRITTEN_SHARE = 0.02


class AgentWorker:
    def __init__(self, config: WorkerConfig, gateway: Gateway) -> None:
        self._config = config
        self._gateway = gateway
        self._agent = config.load_agent()
        self._takes_temperature = takes_temperature(self._agent)
        self._codec = TypeAdapter(Attempt)
        self._coldest: dict[str, Usage] = {}  # by the cache key of repeat 0
        self.keeps_best = config.keeps_best

    @cached_property
    def identity(self) -> str:
        return digest(self._config.identity())

    def estimate(self, prompt_tokens: float) -> Amount:
        written = ASSUMED_REPLY_TOKENS
        if self._config.stream:
            written = round(self._config.attempt_tokens * ASSUMED_WRITTEN_SHARE)
            prompt_tokens += self._config.attempt_tokens - written
        return Amount.of(Usage(1, round(prompt_tokens), written).priced(self._config.price))

    async def attempt(self, task: Task, brief: Brief) -> Attempt:
        retry_texts = {key: brief.texts[key] for key in placed("retry") if brief.texts.get(key)}
        unfilled = {"system": compose_system(brief.texts, brief.lens), **retry_texts}
        texts = {key: fill(text, task.fields) for key, text in unfilled.items()}
        texts |= parts(brief.texts)
        if brief.retry:
            texts["system"] = paragraphs(texts["system"], brief.retry.system)
        is_retry = brief.retry is not None
        examples = example_turns(brief.texts, task.messages, task.fields, is_retry=is_retry)
        messages = _messages(task, brief, examples, self._undone(brief))
        shown = HandedTask(
            task.id, deepcopy(messages), deepcopy(task.fields), examples=tuple(examples)
        )
        # The identity reads all the agent's data, which is slow, and only a cache needs it.
        identity = self.identity if self._gateway.cache else ""
        request = (identity, task.id, messages, repr(task.fields), texts, brief.temperature)
        attempt = await self._gateway.fetch(
            Order(brief.draw.key(*request), "worker", brief.draw.purpose, self._most()),
            lambda: self._call(shown, texts, brief.temperature),
            self._codec,
            # An attempt that overwrites the last one may have left its work half done.
            retries=GLITCH_RETRIES if self.keeps_best else 0,
        )
        price = self._config.price
        usage = with_lengths(attempt, replace(task, messages=tuple(messages)), texts, price)
        self._require_usage(task, usage)
        first = self._coldest_usage(replace(brief.draw, repeat=0).key(*request), usage)
        # A program's reading cannot be seen, so all that it was handed counts.
        read = [key for key in parts(texts) if key in attempt.texts_used or not attempt.texts_used]
        standing = [key for key in brief.standing_texts if key not in parts(texts)]
        return replace(
            attempt,
            usage=without_replay(usage, first, price),
            texts_used=(*standing, *read, *retry_texts),
        )

    def _coldest_usage(self, key: str, usage: Usage) -> Usage:
        """Of the repeat that found least in the provider's cache. `key` is that of repeat 0."""
        seen = [self._coldest.get(key, usage), usage]
        if key not in self._coldest and usage.cached_tokens and self._gateway.cache:
            with suppress(ValidationError):  # before a resume, repeat 0 may have been made
                seen.append(self._codec.validate_json(self._gateway.cache.get(key) or "").usage)
        self._coldest[key] = min(seen, key=lambda used: used.cached_tokens)
        return self._coldest[key]

    async def close(self) -> None:
        """An agent holds nothing between attempts."""

    async def _call(self, task: Task, given: Mapping[str, str], temperature: float) -> Attempt:
        """Its `texts_used` are those that the agent looked up, which tell which branch of a
        pipeline ran.
        """
        texts = Texts(given)
        agent = (
            partial(self._agent, temperature=temperature)
            if self._takes_temperature
            else self._agent
        )
        what = f"The agent, on task {task.id},"
        started = time.monotonic()
        try:
            report = await call_user(agent, task, texts, what=what, timeout=self._config.timeout)
        except UserCodeError as error:
            if is_glitch(error.__cause__):
                raise TransientError(
                    f"{what} got no reply from its provider ({error.__cause__}).", maybe_billed=True
                ) from error
            raise
        attempt: Attempt = (
            report if self._config.stream else read_report(report, given, self._config.price, what)
        )
        return replace(
            attempt,
            seconds=round(time.monotonic() - started, 4),
            texts_used=tuple(sorted(texts.read)),
        )

    def _undone(self, brief: Brief) -> str:
        """A coding agent's retry starts in a new folder, and must not count on the edits that it is
        shown.
        """
        return UNDONE if self._config.stream and brief.after and brief.after.tool_calls else ""

    def _most(self) -> Amount:
        tokens = self._config.attempt_tokens
        return Amount(1, tokens, tokens * max(self._config.price or (0,)) / 1e6)

    def _require_usage(self, task: Task, usage: Usage) -> None:
        for unit in ("tokens", "usd"):
            if getattr(self._gateway.meter.budget, unit) and getattr(usage, unit) is None:
                raise BeatblindError(
                    f"The agent, on task {task.id}, reported no token counts, so budget.{unit} "
                    "cannot be kept. Report its usage, or cap its attempts with budget.calls "
                    "instead."
                )


def _messages(
    task: Task, brief: Brief, examples: list[Message], notice: str
) -> tuple[Message, ...]:
    """A retry is written into the last user message, so that an agent which reads only the prompt
    can be steered.
    """
    asked = around_task(compose_task(brief.texts, task.messages, task.fields), brief.retry)
    messages = compose_messages("", asked, brief.variant, examples)
    earlier = (
        brief.after
        and f"Your earlier attempt:\n{trim(render_attempt(brief.after), MAX_EARLIER_BYTES)}"
    )
    if retry := paragraphs(earlier or "", notice, brief.steer):
        messages = around_task(messages, Retry(after=retry))
    return tuple(messages)
