"""Taking an old system prompt out of a logged chat, so that only the text in its place is sent."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from directives.compose import Message, fill, text_of
from directives.errors import InputError
from directives.examples import INSTRUCTING_ROLES


def without_prompts(
    messages: Sequence[Message], prompts: Sequence[str], fields: Mapping[str, Any]
) -> list[Message]:
    """The chat with each of `prompts` cut out of its system messages, whatever their spacing.

    What else a system message says stays. One that is left empty is dropped.
    """
    kept: list[Message] = []
    for message in messages:
        if prompts and message.get("role") in INSTRUCTING_ROLES:
            rest = text = text_of(message)
            # The longest first, since a later version often holds an earlier one.
            for prompt in sorted(_as_sent(prompts, fields), key=len, reverse=True):
                rest = _pattern(prompt).sub("\n\n", rest)
            if rest != text:
                kept += [{**message, "content": rest.strip()}] if rest.strip() else []
                continue
        kept.append(message)
    return kept


def _as_sent(prompts: Sequence[str], fields: Mapping[str, Any]) -> Iterator[str]:
    for prompt in filter(str.strip, prompts):
        yield prompt
        if "{{" in prompt:
            with suppress(InputError):
                yield fill(prompt, fields).strip() or prompt


@lru_cache(maxsize=64)
def _pattern(prompt: str) -> re.Pattern[str]:
    """It must be whole sentences: "Be brief" is no copy within "Be brief only when asked"."""
    words = r"\s+".join(map(re.escape, prompt.split()))
    end = r"(?:\s+|$)" if prompt.rstrip()[-1] in ".!?" else r"[^\S\n]*(?:\n\s*|$)"
    return re.compile(rf"(?:^\s*|\n\s*|(?<=[.!?>])\s+){words}{end}")
