"""Counts of calls, tokens and dollars, in which unknown is never zero."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field, NonNegativeFloat

# Dollars for a million prompt and completion tokens.
# Then, if known, for those read from a cache and written to it.
Price = Annotated[tuple[NonNegativeFloat, ...], Field(min_length=2, max_length=4, strict=False)]


@dataclass(frozen=True, slots=True)
class Usage:
    """What some calls used. Cached and cache-write tokens are parts of the prompt tokens."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    known_usd: float = 0.0
    priced_calls: int = 0
    estimated_calls: int = 0  # some counts were missing, and come from the length of the text
    unreported_calls: int = 0  # an outside agent reported no usage at all
    cache_write_tokens: int = 0
    # Of `known_usd`: not billed, but only because the same request had been sent before.
    replay_usd: float = 0.0
    # The same calls, counted from the length of their texts whatever was reported.
    by_length: Usage | None = field(default=None, compare=False, repr=False)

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
        """The same usage at `price`.

        Where `price` gives none for them, a cache's tokens cost what other prompt tokens do.
        """
        if price is None or self.unreported_calls:
            return self
        prompt, completion, read, write = (*price, price[0], price[0])[:4]
        millionths = self.prompt_tokens * prompt + self.completion_tokens * completion
        millionths += self.cached_tokens * (read - prompt) + self.cache_write_tokens * (
            write - prompt
        )
        return replace(self, known_usd=millionths / 1e6, priced_calls=self.calls)

    def with_lengths(self, sent: int, written: int, price: Price | None) -> Usage:
        """Adds the count by length, from the estimated tokens that were `sent` and `written`."""
        return replace(self, by_length=Usage(self.calls, sent, written).priced(price))

    def __add__(self, other: Usage) -> Usage:
        by_length = None
        if self.by_length or other.by_length:
            by_length = (self.by_length or self) + (other.by_length or other)
        return Usage(
            calls=self.calls + other.calls,
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            known_usd=self.known_usd + other.known_usd,
            priced_calls=self.priced_calls + other.priced_calls,
            estimated_calls=self.estimated_calls + other.estimated_calls,
            unreported_calls=self.unreported_calls + other.unreported_calls,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            replay_usd=self.replay_usd + other.replay_usd,
            by_length=by_length,
        )


NO_USAGE = Usage()


def total(usages: Iterable[Usage]) -> Usage:
    return sum(usages, NO_USAGE)
