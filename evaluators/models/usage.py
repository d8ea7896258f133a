"""Counts of calls, tokens and dollars, in which unknown is never zero."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

Price = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Usage:
    """What some calls used. Cached tokens are a part of the prompt tokens."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    known_usd: float = 0.0
    priced_calls: int = 0
    estimated_calls: int = 0  # the endpoint sent no counts, so they come from the length of the text
    unreported_calls: int = 0  # an outside agent reported no usage at all

    @property
    def known_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def tokens(self) -> int | None:
        return None if self.unreported_calls else self.known_tokens

    @property
    def usd(self) -> float | None:
        return self.known_usd if self.priced_calls == self.calls else None

    def priced(self, price: Price | None) -> Usage:
        """The same usage at `price`, in dollars for a million prompt and completion tokens."""
        if price is None or self.unreported_calls:
            return self
        dollars = (self.prompt_tokens * price[0] + self.completion_tokens * price[1]) / 1e6
        return replace(self, known_usd=dollars, priced_calls=self.calls)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.known_usd + other.known_usd,
            self.priced_calls + other.priced_calls,
            self.estimated_calls + other.estimated_calls,
            self.unreported_calls + other.unreported_calls,
        )


NO_USAGE = Usage()


def total(usages: Iterable[Usage]) -> Usage:
    return sum(usages, NO_USAGE)
