"""The one way out to anything that costs money: cache, reserve, call, retry, settle."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from evaluators.models.accounts import Amount
from evaluators.models.backend import EndpointError, OutageError, TransientError
from evaluators.models.cache import ReplyCache
from evaluators.models.meter import Meter, Order
from evaluators.models.slots import Slots
from evaluators.models.usage import Usage

FIRST_BACKOFF = 0.25
LONGEST_BACKOFF = 30.0
LONGEST_SILENT_WAIT = 10.0
LONGEST_WAIT = 3600.0  # the run stops rather than wait longer, and can be resumed
# A call that timed out may be billed each time, so it is given up sooner than one that was turned
# away.
MAX_TIMEOUTS = 3

logger = logging.getLogger(__name__)


class Billed(Protocol):
    @property
    def usage(self) -> Usage: ...


Answer = TypeVar("Answer", bound=Billed)


class Gateway:
    """`probes` run once, at the first cache miss, so that a repeated run makes no call at all.

    `tell` gets what the user should know, such as that a cap was passed. Await `finish` before the
    backends close.
    """

    def __init__(
        self,
        meter: Meter,
        cache: ReplyCache | None,
        concurrency: int,
        tell: Callable[[str], None] = logger.warning,
    ) -> None:
        self.meter = meter
        self.cache = cache
        self._tell = tell
        self._told = set[str]()
        self._finishing: set[asyncio.Task[Any]] = set()
        self.slots = Slots(concurrency)
        self.probes: dict[str, Callable[[], Awaitable[object]]] = {}
        self._probing = asyncio.Lock()
        self._fetching: dict[str, asyncio.Event] = {}
        self._fatal: EndpointError | None = None
        self._jitter = random.Random()
        self._answers: Counter[str] = Counter()  # by role
        self._announced_until = 0.0

    async def fetch(
        self,
        order: Order,
        send: Callable[[], Awaitable[Answer]],
        codec: TypeAdapter[Answer],
        retries: int,
        usable: Callable[[Answer], bool] = lambda _: True,
    ) -> Answer:
        """The cached answer to `order`, or a new one.

        Two askers at once share one call, if its answer is `usable`.
        """
        if self.cache is None:
            return await self.buy(order, send, retries)
        cache = self.cache
        while order.key in self._fetching:
            await self._fetching[order.key].wait()
        if (stored := cache.get(order.key)) is not None:
            with suppress(ValidationError):  # a damaged entry is a miss
                if usable(answer := codec.validate_json(stored)):
                    self.meter.reuse(order)
                    return answer

        def keep(answer: Answer) -> None:
            # A request that was turned away is free to ask again, and may fit once the server's
            # settings change.
            if answer.usage.calls and usable(answer):
                cache.put(order.key, codec.dump_json(answer))

        self._fetching[order.key] = asyncio.Event()
        try:
            await self._probe_once()
            return await self.buy(order, send, retries, keep)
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
        answers = self._answers[order.role]
        while True:
            try:
                answer = await self._try(order, send, keep)
            except TransientError as error:
                # While other calls get through a rate limit, this one only waits for its turn.
                is_queueing = error.rate_limited and self._answers[order.role] > answers
                failures += not (is_queueing and failures)
                answers = self._answers[order.role]
                timeouts += error.maybe_billed
                if failures > retries or timeouts >= MAX_TIMEOUTS:
                    raise OutageError(f"no answer after {failures} tries: {error}") from error
                backoff = min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** min(failures - 1, 16))
                await self._wait(error, backoff * self._jitter.uniform(0.5, 1))
            else:
                self._answers[order.role] += 1
                return answer

    async def _wait(self, error: TransientError, backoff: float) -> None:
        """Waits as long as the endpoint asks, and says so once for all the calls that wait."""
        asked = error.wait or 0.0
        if asked > LONGEST_WAIT:
            remedy = "Run the same command again after that, and it goes on from here."
            raise self.stop(
                EndpointError(f"{error} It asks for a wait of {_duration(asked)}. {remedy}")
            )
        seconds = max(asked, backoff)
        until = time.monotonic() + seconds
        if seconds > LONGEST_SILENT_WAIT and until > self._announced_until + LONGEST_SILENT_WAIT:
            self._announced_until = until
            logger.warning(
                "%s Waiting %s. After Ctrl-C, the same command goes on from here.",
                error,
                _duration(seconds),
            )
        await asyncio.sleep(seconds)

    async def finish(self) -> None:
        """Wait for calls whose askers are gone, as at Ctrl-C, to be cached and counted."""
        if not self._finishing:
            return
        count = len(self._finishing)
        logger.warning(
            "Waiting for %d call%s in flight. Ctrl-C now gives up on them.",
            count,
            "s" * (count > 1),
        )
        try:
            await asyncio.wait(self._finishing)
        finally:
            for task in self._finishing:
                task.cancel()

    def note(self, topic: str, text: str) -> None:
        """Tells the user once of each topic."""
        if topic not in self._told:
            self._told.add(topic)
            self._tell(text)

    def stop(self, error: EndpointError) -> EndpointError:
        """After a fault that retries cannot cure, no further call is sent."""
        self._fatal = self._fatal or error
        return self._fatal

    async def _try(
        self, order: Order, send: Callable[[], Awaitable[Answer]], keep: Callable[[Answer], None]
    ) -> Answer:
        stamp = await self.slots.take()
        try:
            self.raise_if_stopped()
            sending = self._send(await self.meter.reserve(order), stamp, send, keep)
            return await (
                self._beyond_cancelling(sending) if order.let_finish and self.cache else sending
            )
        finally:
            self.slots.give_back()

    async def _beyond_cancelling(self, sending: Coroutine[Any, Any, Answer]) -> Answer:
        task = asyncio.create_task(sending)
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)
        # Nobody may be left to read it.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        await asyncio.wait([task])
        return task.result()

    async def _send(
        self,
        call: int,
        stamp: int,
        send: Callable[[], Awaitable[Answer]],
        keep: Callable[[Answer], None],
    ) -> Answer:
        try:
            self.raise_if_stopped()
            answer = await send()
        except TransientError as error:
            if error.rate_limited:
                self.slots.slow_down(stamp)
            self.meter.abandon(call) if error.maybe_billed else self.meter.release(call)
            raise
        except EndpointError as error:
            self.meter.release(call)
            self.stop(error)
            raise
        except BaseException:
            self.meter.abandon(call)
            raise
        try:
            keep(answer)
        finally:
            self.meter.settle(call, answer.usage)
        self._note_passed_cap()
        self.slots.speed_up()
        return answer

    def _note_passed_cap(self) -> None:
        budget = self.meter.budget
        accounts = self.meter.accounts
        if budget.passed_by(accounts.committed) and (
            cap := budget.passed_by(Amount.of(accounts.spend))
        ):
            self.note(
                cap,
                f"{cap} was passed: a call or attempt cost more than was held back, and "
                "could not be cut short.",
            )

    def raise_if_stopped(self) -> None:
        if self._fatal:
            raise self._fatal

    async def _probe_once(self) -> None:
        if self.probes:
            async with self._probing:
                for name in list(self.probes):
                    await self.probes[name]()
                    del self.probes[name]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
