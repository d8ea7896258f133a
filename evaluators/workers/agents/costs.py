"""What an agent's attempt would cost in production, on which arms are matched."""

import math
from collections.abc import Mapping
from dataclasses import replace

from directives.compose import text_of
from evaluators.models.backend import Request, estimate_tokens
from evaluators.models.usage import Price, Usage
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Task


def without_replay(usage: Usage, first: Usage, price: Price | None) -> Usage:
    """`usage` as if the provider's cache had held no more than it did for the task's `first` run.

    A repeat finds its whole prompt there, as no new task in production would.
    """
    replayed = usage.cached_tokens - first.cached_tokens
    if replayed <= 0 or not first.tokens:
        return usage
    unwritten = max(0, first.cache_write_tokens - usage.cache_write_tokens)
    fresh = replace(
        usage,
        cached_tokens=first.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens + min(replayed, unwritten),
    )
    if price and math.isclose(usage.priced(price).known_usd, usage.known_usd):
        dollars = fresh.priced(price).known_usd
    elif usage.usd is not None:
        # The agent named its own dollars, at rates that only the first run tells.
        dollars = max(usage.usd, first.known_usd * usage.known_tokens / first.tokens)
    else:
        return fresh
    return replace(fresh, known_usd=dollars, replay_usd=dollars - usage.known_usd)


def with_lengths(
    attempt: Attempt, task: Task, texts: Mapping[str, str], price: Price | None
) -> Usage:
    """The attempt's usage, with a count of what can be seen: the task, the texts and its words."""
    usage = attempt.usage
    if not usage.known_tokens and not usage.known_usd:
        # No attempt is free. Libraries give zeros where the endpoint sent no counts.
        usage = Usage(calls=1, unreported_calls=1)
    # A program's reading cannot be seen, so all that it was handed counts.
    read = [texts.get(key, "") for key in attempt.texts_used or texts]
    read += [call.result or "" for call in attempt.tool_calls]
    written = [text_of(turn) for turn in attempt.messages if turn["role"] == "assistant"]
    written += [call.name + call.arguments for call in attempt.tool_calls]
    asked = Request(task.messages, temperature=None, max_tokens=0).estimate_prompt_tokens()
    return usage.with_lengths(
        asked + sum(map(estimate_tokens, read)), sum(map(estimate_tokens, written)), price
    )
