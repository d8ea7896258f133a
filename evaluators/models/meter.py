"""Hard budgets. Each call first reserves the most it can cost, so none can overshoot."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt

from directives.errors import BeatblindError
from evaluators.models.accounts import (
    NOTHING,
    Accounts,
    Amount,
    Answered,
    CallEvent,
    Released,
    Reserved,
    Reused,
)
from evaluators.models.usage import NO_USAGE, Usage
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
        return min(
            ((cap - spent) / size for cap, spent, size in caps if cap and size),
            default=float("inf"),
        )


class BudgetError(BeatblindError):
    """The next call does not fit under `cap`."""

    def __init__(self, cap: str) -> None:
        super().__init__(f"{cap} is used up. Raise it and run the same command again to go on.")
        self.cap = cap


@dataclass(frozen=True, slots=True)
class Order:
    """A call that is wanted. Orders with one key are the same call.

    `most` bounds its cost if it is `firm`, and is otherwise a guess, as for an agent's attempt.
    `let_finish` says that once it is sent, it is billed whether or not its asker waits.
    """

    key: str
    role: str
    purpose: str
    most: Amount
    firm: bool = False
    let_finish: bool = False

    def __post_init__(self) -> None:
        # A look's id keeps its replies apart in the cache.
        # The accounts go by the kind of work alone.
        object.__setattr__(self, "purpose", self.purpose.partition("/")[0])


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
        self._in_flight: Counter[str] = Counter()  # by role
        self._settled = asyncio.Event()

    async def reserve(self, order: Order) -> int:
        """Reserve the cost of a call.

        It waits while calls in flight, which mostly cost less than they reserved, may still make
        room.
        """
        while (cap := self._passed_with(self._most(order))) or self._must_see_more(order):
            if cap and not self._in_flight.total():
                raise BudgetError(cap)
            self._settled.clear()
            await self._settled.wait()
        self._admit(order)
        call = self.accounts.reservations
        self._emit(Reserved(call, order.role, order.purpose, order.key, self._most(order)))
        self._in_flight[order.role] += 1
        return call

    def settle(self, call: int, usage: Usage) -> None:
        self._end(call, Answered(call, usage))

    def release(self, call: int) -> None:
        self._end(call, Released(call))

    def abandon(self, call: int) -> None:
        """A call ended with its bill unknown, so its reservation stands."""
        self._end(call, None)

    def reuse(self, order: Order) -> None:
        if order.key not in self.accounts.asked[order.purpose]:
            self._admit(order)
            self._emit(Reused(order.purpose, order.key))

    def _passed_with(self, more: Amount) -> str | None:
        return self.budget.passed_by(self.accounts.committed + self.set_aside + more)

    def _most(self, order: Order) -> Amount:
        return order.most if order.firm else order.most.at_least(self.accounts.dearest[order.role])

    def _must_see_more(self, order: Order) -> bool:
        """Whether a call of unknown cost must wait until more have been measured.

        Such calls go one at first, then no more at once than were measured, and fewer near a cap.
        """
        under_way = self._in_flight[order.role]
        if order.firm or not under_way or not (self.budget.tokens or self.budget.usd):
            return False
        measured = self.accounts.by_role.get(order.role, NO_USAGE).calls
        # Each may cost twice the dearest so far.
        margin = self.accounts.dearest[order.role] * (under_way + 1)
        return under_way >= measured or bool(self._passed_with(self._most(order) + margin))

    def _admit(self, order: Order) -> None:
        asked = self.accounts.asked[order.purpose]
        cap = self.max_asked.get(order.purpose)
        if cap is not None and len(asked) >= cap and order.key not in asked:
            raise BudgetError(f"{order.purpose}.max_calls")

    def _end(self, call: int, event: Answered | Released | None) -> None:
        self._in_flight[self.accounts.unanswered[call].role] -= 1
        self._settled.set()
        if event:
            self._emit(event)
