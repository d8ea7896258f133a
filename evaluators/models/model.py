"""A model in a role, behind the gateway."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from directives.compose import Message
from directives.digest import digest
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
_REPLY = TypeAdapter(Reply)


@dataclass(frozen=True, slots=True)
class Draw:
    """Which of many like requests this is. It keeps k attempts at one prompt from sharing one cached reply.

    `purpose` ("search", "look", "study") keeps a reply that helped to choose a text from also testing it.
    """

    purpose: str
    subject: str = ""
    repeat: int = 0
    index: int = 0

    def key(self, *request: object) -> str:
        return digest(self.purpose, self.subject, self.repeat, self.index, request)


class Model:
    """`config` is the one `given`, with the price and the context that its `listing` adds."""

    def __init__(
        self,
        role: str,
        given: ModelConfig,
        backend: Backend,
        gateway: Gateway,
        listing: Listing | None = None,
    ) -> None:
        self.role, self.given, self.backend, self.gateway = role, given, backend, gateway
        self.listing = listing or look_up(given)
        self.config = config = self.listing.fill(given)
        self.section = {"worker": "model", "judge": "judge.model"}.get(role, role)  # of the config
        self._first_cached: dict[str, int] = {}
        self._symptoms = Symptoms(role, self.section, config, gateway)
        self._checking = asyncio.Lock()
        if (
            config.provider != "command"
        ):  # its backend has found the program, and to run it may be slow and dear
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
        usable: Callable[[Reply], bool] = lambda _: True,
    ) -> Reply:
        """Raises OutageError if this call is lost, and EndpointError if no call can succeed.

        A reply that is not `usable` is returned, but not cached.
        """
        if temperature is None or self.config.temperature is None:
            temperature = self.config.temperature
        request = Request(
            messages,
            None if temperature is None else float(temperature),
            self.config.max_tokens,
            tools,
        )
        # A function's identity reads all its data, which is slow, and only a cache needs it.
        is_uncached_function = self.config.function and not self.gateway.cache
        identity = self.config.name if is_uncached_function else self.identity
        key = draw.key(identity, messages, request.temperature, request.max_tokens, list(tools))
        order = self._order(key, draw.purpose, request)
        try:
            reply = await self.gateway.fetch(
                order, lambda: self._draw(request, draw), _REPLY, self.config.retries, usable
            )
        except OutageError:
            await self._stop_if_down()
            raise
        self._symptoms.heed(request, reply)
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
        request = replace(request, temperature=self.config.temperature)
        order = self._order("", "probe", request)
        try:
            return await self.gateway.buy(order, lambda: self._send(request), PROBE_RETRIES)
        except OutageError as error:
            remedy = "See that the endpoint is up and that base_url is right"
            if self.config.provider == "command":
                remedy = "See that the program ends once it has read its input"
            down = EndpointError(
                f'The {self.role} model "{self.config.name}" at {self.config.address} gave {error}\n'
                f"{remedy}, then run the same command again."
            )
            raise self.gateway.stop(down) from error

    def estimate(self, prompt_tokens: float) -> Amount:
        """What a call is likely to use, for planning before anything is measured."""
        return self._amount(prompt_tokens, min(self.config.max_tokens, ASSUMED_REPLY_TOKENS))

    def _amount(self, prompt_tokens: float, completion_tokens: float) -> Amount:
        return Amount.of(
            Usage(1, round(prompt_tokens), round(completion_tokens)).priced(self.config.price)
        )

    def _order(self, key: str, purpose: str, request: Request) -> Order:
        most, provider = (
            self._amount(request.estimate_prompt_tokens(), request.max_tokens),
            self.config.provider,
        )
        firm = provider != "command" and not request.attachments
        return Order(
            key, self.role, purpose, most, firm, let_finish=provider not in ("local", "command")
        )

    async def _draw(self, request: Request, draw: Draw) -> Reply:
        """A repeat of a task finds all its prompt in the endpoint's cache, as no new task in production would."""
        reply = await self._send(request)
        cached = reply.usage.cached_tokens
        first = self._first_cached.setdefault(
            replace(draw, repeat=0).key(request.messages, request.tools), cached
        )
        return replace(reply, replayed_tokens=cached - first) if cached > first else reply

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
        """What the call would cost in production, on which arms are matched: its bill, with no replay's discount."""
        billed, replayed = self._billed(reply), reply.replayed_tokens
        if not replayed:
            return billed
        fresh, cached = (
            Usage(1, replayed, 0, hits).priced(self.config.price).known_usd
            for hits in (0, replayed)
        )
        hits, saved = billed.cached_tokens - replayed, fresh - cached
        return replace(
            billed, cached_tokens=hits, known_usd=billed.known_usd + saved, replay_usd=saved
        )

    async def _stop_if_down(self) -> None:
        """One lost call drops one task, but a dead endpoint would drop them all. Calls lost together share a probe."""
        shared = self._checking.locked()
        async with self._checking:
            if not shared:
                await self.probe()
        self.gateway.raise_if_stopped()


def connect(config: ModelConfig, folder: Path) -> Backend:
    """`folder` is where the embedded model keeps its converted weights."""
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
