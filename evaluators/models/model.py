"""A model in a role, behind the gateway."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from directives.compose import Message, text_of
from directives.digest import digest
from directives.wire import families
from evaluators.models.accounts import Amount
from evaluators.models.backend import (
    Backend,
    EndpointError,
    OutageError,
    Reply,
    Request,
    estimate_tokens,
)
from evaluators.models.command import CommandBackend, ReflectorConfig
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.listings import Listing, look_up
from evaluators.models.meter import Order
from evaluators.models.symptoms import Symptoms
from evaluators.models.usage import Usage

PROBE = Request(
    [{"role": "user", "content": "Reply with the word ok."}], temperature=0.7, max_tokens=16
)
PROBE_RETRIES = 5
ASSUMED_REPLY_TOKENS = 150
# Of hidden reasoning in one call. These are guesses: it varies widely with the task and the effort.
ASSUMED_REASONING_TOKENS = 500
ASSUMED_REFLECTION_REASONING_TOKENS = 3000
_REPLY = TypeAdapter(Reply)


@dataclass(frozen=True, slots=True)
class Draw:
    """Which of many like requests this is.

    It keeps k attempts at one prompt from sharing one cached reply.

    `purpose` ("search", "look", "study") keeps a reply that helped to choose a text from also
    testing it.
    """

    purpose: str
    subject: str = ""
    repeat: int = 0
    index: int = 0

    def key(self, *request: object) -> str:
        return digest(self.purpose, self.subject, self.repeat, self.index, request)


class Model:
    """A model in one role, called through the gateway.

    `config` is the one `given`, with the price and the context that its `listing` adds.
    """

    def __init__(
        self,
        role: str,
        given: ModelConfig,
        backend: Backend,
        gateway: Gateway,
        listing: Listing | None = None,
    ) -> None:
        self.role = role
        self.given = given
        self.backend = backend
        self.gateway = gateway
        self.listing = listing or look_up(given)
        self.config = config = self.listing.fill(given)
        self.section = {"worker": "model", "judge": "judge.model"}.get(role, role)  # of the config
        self.refused_fields: set[str] = set()  # that the endpoint turned down, and so are left out
        self._first_usage: dict[str, Usage] = {}
        self._symptoms = Symptoms(role, self.section, config, gateway)
        self._checking = asyncio.Lock()
        # A command's backend has found the program, and to run it may be slow and dear.
        if config.provider != "command":
            gateway.probes.setdefault(
                digest(config.address, config.name, config.api_key_env), self.probe
            )

    @cached_property
    def identity(self) -> str:
        return self.config.identity

    async def ask(
        self,
        messages: Sequence[Message],
        draw: Draw,
        *,
        temperature: float | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
        stable: int | None = None,
        usable: Callable[[Reply], bool] = lambda _: True,
    ) -> Reply:
        """Raises OutageError if this call is lost, and EndpointError if no call can succeed.

        `stable` counts the characters at the start of `messages` that other calls share. The
        default is a leading system message. A reply that is not `usable` is returned, but not
        cached.
        """
        if temperature is None or self.config.temperature is None:
            temperature = self.config.temperature
        if stable is None:
            stable = sum(len(text_of(first)) for first in messages[:1] if first["role"] == "system")
        request = Request(
            messages,
            None if temperature is None else float(temperature),
            self.config.cap,
            tools,
            stable if self.config.cache_marks else 0,
        )
        # A function's identity reads all its data, which is slow, and only a cache needs it.
        is_uncached_function = self.config.function and not self.gateway.cache
        identity = self.config.name if is_uncached_function else self.identity
        key = draw.key(identity, messages, request.temperature, self.config.max_tokens, list(tools))
        order = self._order(key, draw.purpose, request)
        try:
            reply = await self.gateway.fetch(
                order,
                lambda: self._draw(request, draw),
                _REPLY,
                self.config.retries,
                lambda reply: self._fits_cap(reply) and usable(reply),
            )
        except OutageError:
            await self._stop_if_down()
            raise
        self._symptoms.heed(request, reply)
        self.refused_fields.update(reply.refused_fields)
        usage = self._cost(reply)
        if usage.calls:
            written = [reply.text, *(call.name + call.arguments for call in reply.tool_calls)]
            usage = usage.with_lengths(
                request.estimate_prompt_tokens(),
                sum(map(estimate_tokens, written)),
                self.config.price,
            )
        return replace(reply, usage=usage)

    async def probe(self, request: Request = PROBE) -> Reply:
        """One cheap call that is never cached."""
        cap = request.max_tokens + families.thinking_budget(self.config.params)
        request = replace(request, temperature=self.config.temperature, max_tokens=cap)
        order = self._order("", "probe", request)
        try:
            return await self.gateway.buy(order, lambda: self._send(request), PROBE_RETRIES)
        except OutageError as error:
            remedy = "See that the endpoint is up and that base_url is right"
            if self.config.provider == "command":
                remedy = "See that the program ends once it has read its input"
            elif getattr(error.__cause__, "rate_limited", False):
                remedy = "Wait for its rate limit to clear, or have that raised"
            down = EndpointError(
                f'The {self.role} model "{self.config.name}" at '
                f"{self.config.address} gave {error}\n"
                f"{remedy}, then run the same command again."
            )
            raise self.gateway.stop(down) from error

    @property
    def assumed_reasoning(self) -> int:
        """The hidden tokens of one call, as far as the plan guesses them and the cap allows."""
        if not self.config.reasons:
            return 0
        is_reflector = self.role == "reflector"
        guess = ASSUMED_REFLECTION_REASONING_TOKENS if is_reflector else ASSUMED_REASONING_TOKENS
        return min(guess, max(0, self.config.cap - ASSUMED_REPLY_TOKENS))

    def estimate(self, prompt_tokens: float) -> Amount:
        """What a call is likely to use, for planning before anything is measured."""
        written = min(self.config.cap, ASSUMED_REPLY_TOKENS + self.assumed_reasoning)
        return Amount.of(Usage(1, round(prompt_tokens), written).priced(self.config.price))

    def at_most(self, prompt_tokens: int, completion_tokens: int) -> Amount:
        """The most that a call of this size can cost.

        The whole prompt counts as written to the provider's cache, if that costs extra.
        """
        unwritten, written = (
            Usage(1, prompt_tokens, completion_tokens, cache_write_tokens=writes)
            for writes in (0, prompt_tokens)
        )
        price = self.config.price
        return Amount.of(unwritten.priced(price)).at_least(Amount.of(written.priced(price)))

    def _order(self, key: str, purpose: str, request: Request) -> Order:
        provider = self.config.provider
        return Order(
            key,
            self.role,
            purpose,
            most=self.at_most(request.estimate_prompt_tokens(), request.max_tokens),
            firm=provider != "command" and not request.attachments,
            let_finish=provider not in ("local", "command"),
        )

    def _fits_cap(self, reply: Reply) -> bool:
        """Whether this cap would give that reply.

        A cache key leaves the default room for reasoning out, so that stored keys still match.
        """
        config = self.config
        written = reply.usage.completion_tokens
        if config.cap > config.max_tokens:
            return reply.status != "cut_off" or written > config.max_tokens
        return not config.reasons or written <= config.cap

    async def _draw(self, request: Request, draw: Draw) -> Reply:
        """A repeat of a task finds all its prompt in the endpoint's cache, as no new task would."""
        reply = await self._send(request)
        usage = reply.usage
        first = self._first_usage.setdefault(
            replace(draw, repeat=0).key(request.messages, request.tools), usage
        )
        replayed = usage.cached_tokens - first.cached_tokens
        if replayed <= 0:
            return reply
        unwritten = max(0, first.cache_write_tokens - usage.cache_write_tokens)
        return replace(reply, replayed_tokens=replayed, replayed_writes=min(replayed, unwritten))

    async def _send(self, request: Request) -> Reply:
        started = time.monotonic()
        reply = await self.backend.send(request)
        return replace(
            reply, usage=self._billed(reply), seconds=round(time.monotonic() - started, 4)
        )

    def _billed(self, reply: Reply) -> Usage:
        usage = reply.usage
        if reply.billed_usd is not None:
            return replace(usage, known_usd=reply.billed_usd, priced_calls=usage.calls)
        if self.config.price is None and not usage.priced_calls:
            return usage
        # A cached reply carries the price of the run that bought it.
        return replace(usage, known_usd=0.0, priced_calls=0).priced(self.config.price)

    def _cost(self, reply: Reply) -> Usage:
        """What the call would cost in production: its bill, with no replay's discount."""
        billed = self._billed(reply)
        replayed = reply.replayed_tokens
        if not replayed:
            return billed
        price = self.config.price
        writes = reply.replayed_writes
        fresh = Usage(1, replayed, cache_write_tokens=writes).priced(price)
        saved = fresh.known_usd - Usage(1, replayed, cached_tokens=replayed).priced(price).known_usd
        return replace(
            billed,
            cached_tokens=billed.cached_tokens - replayed,
            cache_write_tokens=billed.cache_write_tokens + writes,
            known_usd=billed.known_usd + saved,
            replay_usd=saved,
        )

    async def _stop_if_down(self) -> None:
        """Probe the endpoint after a lost call, and stop the run if it is down.

        One lost call drops one task, but a dead endpoint would drop them all. Calls lost together
        share a probe.
        """
        shared = self._checking.locked()
        async with self._checking:
            if not shared:
                await self.probe()
        self.gateway.raise_if_stopped()


def connect(config: ModelConfig, folder: Path) -> Backend:
    """Make the backend that the config names.

    `folder` is where the embedded model keeps its converted weights.
    """
    if isinstance(config, ReflectorConfig) and config.command:
        return CommandBackend(config)
    if config.provider == "local":
        from evaluators.models.embedded.backend import EmbeddedBackend

        return EmbeddedBackend(config, folder)
    from evaluators.models.function import FunctionTransport
    from evaluators.models.http import HttpBackend

    return (
        HttpBackend(config, transport=FunctionTransport(config))
        if config.function
        else HttpBackend(config)
    )
