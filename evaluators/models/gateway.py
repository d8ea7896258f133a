"""The one way out to anything that costs money: cache, reserve, call, retry, settle."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from pydantic import TypeAdapter

from evaluators.models.backend import EndpointError, OutageError, TransientError
from evaluators.models.cache import ReplyCache
from evaluators.models.meter import Meter, Order
from evaluators.models.slots import Slots
from evaluators.models.usage import Usage

FIRST_BACKOFF = 0.25
LONGEST_BACKOFF = 30.0
LONGEST_RETRY_AFTER = 300.0
# A call that timed out may be billed each time, so it is given up sooner than one that was turned away.
MAX_TIMEOUTS = 3


class Billed(Protocol):
    @property
    def usage(self) -> Usage: ...


Answer = TypeVar("Answer", bound=Billed)


class Gateway:
    """`probes` run once, at the first cache miss, so that a repeated run makes no call at all."""

    def __init__(self, meter: Meter, cache: ReplyCache | None, concurrency: int) -> None:
        self.meter, self.cache = meter, cache
        self.slots = Slots(concurrency)
        self.probes: dict[str, Callable[[], Awaitable[object]]] = {}
        self._probing = asyncio.Lock()
        self._fetching: dict[str, asyncio.Event] = {}
        self._fatal: EndpointError | None = None
        self._jitter = random.Random()

    async def fetch(
        self, order: Order, send: Callable[[], Awaitable[Answer]], codec: TypeAdapter[Answer], retries: int
    ) -> Answer:
        """The cached answer to `order`, or a new one. Two askers at once share one call."""
        if self.cache is None:
            return await self.buy(order, send, retries)
        cache = self.cache
        while order.key in self._fetching:
            await self._fetching[order.key].wait()
        if (stored := cache.get(order.key)) is not None:
            self.meter.reuse(order)
            return codec.validate_json(stored)
        self._fetching[order.key] = asyncio.Event()
        try:
            await self._probe_once()
            return await self.buy(order, send, retries, lambda answer: cache.put(order.key, codec.dump_json(answer)))
        finally:
            self._fetching.pop(order.key).set()

    async def buy(
        self,
        order: Order,
        send: Callable[[], Awaitable[Answer]],
        retries: int,
        keep: Callable[[Answer], None] = lambda _: None,
    ) -> Answer:
        failures = timeouts = 0
        while True:
            try:
                return await self._try(order, send, keep)
            except TransientError as error:
                failures += 1
                timeouts += error.maybe_billed
                if failures > retries or timeouts >= MAX_TIMEOUTS:
                    raise OutageError(f"no answer after {failures} tries: {error}") from error
                backoff = min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** min(failures - 1, 16))
                asked = min(LONGEST_RETRY_AFTER, error.wait or 0)
                await asyncio.sleep(max(asked, backoff * self._jitter.uniform(0.5, 1)))

    def stop(self, error: EndpointError) -> EndpointError:
        """After a fault that retries cannot cure, no further call is sent."""
        self._fatal = self._fatal or error
        return self._fatal

    async def _try(self, order: Order, send: Callable[[], Awaitable[Answer]], keep: Callable[[Answer], None]) -> Answer:
        stamp = await self.slots.take()
        try:
            self.raise_if_stopped()
            call = await self.meter.reserve(order)
            try:
                self.raise_if_stopped()
                answer = await send()
            except TransientError as error:
                if error.rate_limited:
                    self.slots.slow_down(stamp)
                self.meter.abandon() if error.maybe_billed else self.meter.release(call)
                raise
            except EndpointError as error:
                self.meter.release(call)
                self.stop(error)
                raise
            except BaseException:
                self.meter.abandon()
                raise
            try:
                keep(answer)
            finally:
                self.meter.settle(call, answer.usage)
            self.slots.speed_up()
            return answer
        finally:
            self.slots.give_back()

    def raise_if_stopped(self) -> None:
        if self._fatal:
            raise self._fatal

    async def _probe_once(self) -> None:
        if self.probes:
            async with self._probing:
                for name in list(self.probes):
                    await self.probes[name]()
                    del self.probes[name]
