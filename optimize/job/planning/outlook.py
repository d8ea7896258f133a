"""The range of a job's spend, and what its estimate assumes of reasoning and caches."""

from collections.abc import Iterable

from evaluators.models.accounts import Amount
from evaluators.models.model import ASSUMED_REPLY_TOKENS, Model
from evaluators.models.usage import Usage

SHORT_REPLY_TOKENS = 1
FEWEST_CACHED_TOKENS = 512
LONG_REPLY_TOKENS = 4 * ASSUMED_REPLY_TOKENS
LONG_REASONING_FACTOR = 8
# A look's first round may take this share of its tasks, and a search may run out of ideas as early.
EARLIEST_END = 1 / 3


def spread(
    models: Iterable[Model], prompt_tokens: int, *, priced: bool, repeats: int
) -> tuple[float, float]:
    """The least and the most that a job should use, as multiples of its estimate.

    The least has short replies, no reasoning, cached prompts and an early end. The most has long
    replies and long reasoning, as far as each cap allows, and prompts that are only ever written.
    """
    lows, highs = [1.0], [1.0]
    for model in models:
        hits = prompt_tokens if prompt_tokens >= FEWEST_CACHED_TOKENS else 0
        short = Usage(1, prompt_tokens, SHORT_REPLY_TOKENS, cached_tokens=hits)
        low = Amount.of(short.priced(model.config.price))
        longest = LONG_REPLY_TOKENS + LONG_REASONING_FACTOR * model.assumed_reasoning
        high = model.at_most(prompt_tokens, min(model.config.cap, longest))
        unit = "usd" if priced else "tokens"
        if likely := getattr(model.estimate(prompt_tokens), unit):
            highs.append(getattr(high, unit) / likely)
            if model.role == "worker":  # which makes most of the calls
                lows.append(getattr(low, unit) / likely)
    return min(lows) * EARLIEST_END / repeats, max(highs)


def reasoning_assumed(models: Iterable[Model]) -> str:
    guesses = {
        f'{model.assumed_reasoning:,} in a call of the {model.role} "{model.config.name}"': None
        for model in models
        if model.assumed_reasoning
    }
    return f"They also guess at hidden reasoning tokens: {', '.join(guesses)}." if guesses else ""


def caching_assumed(worker: Model | None) -> str:
    """Nothing for a model with no price for cached tokens, since no cost then rests on a cache."""
    if worker is None or len(worker.config.price or ()) < 3:
        return ""
    config = worker.config
    if config.marks_prefix:
        return (
            "They assume no cached tokens. The run marks the fixed start of a long prompt for the "
            "provider's cache, and measures costs with that cache warm, as steady traffic keeps "
            "it. For rare calls, add model.cache_marks=false."
        )
    return (
        "They assume no cached tokens. The run marks no prefix, and counts any cache hit as billed."
    )
