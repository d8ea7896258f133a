"""Hard budgets. Each call reserves the most that it can cost before it is sent, so concurrency cannot overshoot."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt

from directives.errors import BeatblindError
from evaluators.models.accounts import NOTHING, Accounts, Amount, Answered, CallEvent, Released, Reserved, Reused
from evaluators.models.usage import Usage
from evaluators.settings import Settings

UNITS = ("calls", "tokens", "usd")
_ROUNDING = 1e-9


class Budget(Settings):
    """Caps on the spend of a whole run, across resumes."""

    calls: PositiveInt | None = None
    tokens: PositiveInt | None = None
    usd: PositiveFloat | None = None

    def passed_by(self, amount: Amount) -> str | None:
        """The first cap that `amount` passes, written as its override."""
        for unit in UNITS:
            cap = getattr(self, unit)
            if cap is not None and getattr(amount, unit) > cap + _ROUNDING:
                return f"budget.{unit}={cap}"
        return None

    def room(self, used: Amount, each: Amount) -> float:
        """How many times `each` fits beside `used`."""
        caps = [(getattr(self, unit), getattr(used, unit), getattr(each, unit)) for unit in UNITS]
        return min(((cap - spent) / size for cap, spent, size in caps if cap and size), default=float("inf"))


class BudgetError(BeatblindError):
    """The next call does not fit under `cap`."""

    def __init__(self, cap: str) -> None:
        super().__init__(f"{cap} is used up. Raise it and run the same command again to go on.")
        self.cap = cap


@dataclass(frozen=True, slots=True)
class Order:
    """A call that is wanted. Orders with one key are the same call, and `most` bounds what it can cost."""

    key: str
    role: str
    purpose: str
    most: Amount


class Meter:
    """`emit` must hand each event to `accounts`; a journal does so after writing it down."""

    def __init__(
        self,
        budget: Budget | None = None,
        accounts: Accounts | None = None,
        emit: Callable[[CallEvent], None] | None = None,
    ) -> None:
        self.budget = budget or Budget()
        self.accounts = accounts or Accounts()
        self.set_aside = NOTHING  # kept for later work: no call may use it
        self.max_asked: dict[str, int] = {}  # for each purpose, a cap on distinct requests
        self._emit = emit or self.accounts.apply
        self._in_flight = 0
        self._settled = asyncio.Event()

    async def reserve(self, order: Order) -> int:
        """Waits while calls in flight, which mostly cost less than they reserved, may still make room."""
        while cap := self.budget.passed_by(self.accounts.committed + self.set_aside + order.most):
            if not self._in_flight:
                raise BudgetError(cap)
            self._settled.clear()
            await self._settled.wait()
        self._admit(order)
        call = self.accounts.reservations
        self._emit(Reserved(call, order.role, order.purpose, order.key, order.most))
        self._in_flight += 1
        return call

    def settle(self, call: int, usage: Usage) -> None:
        self._end(Answered(call, usage))

    def release(self, call: int) -> None:
        self._end(Released(call))

    def abandon(self) -> None:
        """A call ended with its bill unknown, so its reservation stands."""
        self._end(None)

    def reuse(self, order: Order) -> None:
        if order.key not in self.accounts.asked[order.purpose]:
            self._admit(order)
            self._emit(Reused(order.purpose, order.key))

    def _admit(self, order: Order) -> None:
        asked, cap = self.accounts.asked[order.purpose], self.max_asked.get(order.purpose)
        if cap is not None and len(asked) >= cap and order.key not in asked:
            raise BudgetError(f"{order.purpose}.max_calls")

    def _end(self, event: Answered | Released | None) -> None:
        self._in_flight -= 1
        self._settled.set()
        if event:
            self._emit(event)
