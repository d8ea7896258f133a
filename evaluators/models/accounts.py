"""The accounts of a run, as a fold of its call events."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from evaluators.models.usage import Usage, total


@dataclass(frozen=True, slots=True)
class Amount:
    """A quantity in each of the units that a budget can cap."""

    calls: float = 0
    tokens: float = 0
    usd: float = 0

    @staticmethod
    def of(usage: Usage) -> Amount:
        return Amount(usage.calls, usage.known_tokens, usage.known_usd)

    def __add__(self, other: Amount) -> Amount:
        return Amount(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)

    def __mul__(self, factor: float) -> Amount:
        return Amount(self.calls * factor, self.tokens * factor, self.usd * factor)

    def at_least(self, other: Amount) -> Amount:
        return Amount(
            max(self.calls, other.calls), max(self.tokens, other.tokens), max(self.usd, other.usd)
        )


NOTHING = Amount()


@dataclass(frozen=True, slots=True)
class Reserved:
    """The event that is written before a call is sent.

    With no later event, the call may have been billed, and counts against caps.
    """

    call: int
    role: str
    purpose: str
    key: str
    most: Amount


@dataclass(frozen=True, slots=True)
class Answered:
    call: int
    usage: Usage


@dataclass(frozen=True, slots=True)
class Released:
    """The endpoint turned the call away, so it cost nothing."""

    call: int


@dataclass(frozen=True, slots=True)
class Reused:
    """A reply that another run paid for."""

    purpose: str
    key: str


CallEvent = Reserved | Answered | Released | Reused


class Accounts:
    def __init__(self) -> None:
        self.by_role: defaultdict[str, Usage] = defaultdict(Usage)
        self.by_purpose: defaultdict[str, Usage] = defaultdict(Usage)
        # The most that one call of a role has cost.
        self.dearest: defaultdict[str, Amount] = defaultdict(Amount)
        self.unanswered: dict[int, Reserved] = {}
        # Distinct requests, cache hits included.
        self.asked: defaultdict[str, set[str]] = defaultdict(set)
        self.committed = NOTHING  # spend, plus the most that the unanswered calls can have cost
        self.reservations = 0
        self.cache_hits = 0

    @property
    def spend(self) -> Usage:
        return total(self.by_role.values())

    def apply(self, event: CallEvent) -> None:
        match event:
            case Reserved():
                self.reservations += 1
                self.unanswered[event.call] = event
                self.asked[event.purpose].add(event.key)
                self.committed += event.most
            case Answered():
                reserved = self._close(event.call)
                self.by_role[reserved.role] += event.usage
                self.by_purpose[reserved.purpose] += event.usage
                self.committed += (cost := Amount.of(event.usage))
                self.dearest[reserved.role] = self.dearest[reserved.role].at_least(cost)
            case Released():
                self._close(event.call)
            case Reused():
                self.asked[event.purpose].add(event.key)
                self.cache_hits += 1

    def _close(self, call: int) -> Reserved:
        reserved = self.unanswered.pop(call)
        self.committed += reserved.most * -1
        return reserved
