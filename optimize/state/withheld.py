"""Keeping texts out of a stored look. Users commit the ledger, and a text may quote their rows."""

from collections.abc import Collection, Mapping
from typing import Any

from directives.digest import digest

_PREFIX = "withheld: "


def stand_in(text: str) -> str:
    return _PREFIX + digest(text)


def is_stand_in(text: str) -> bool:
    return text.startswith(_PREFIX)


def withhold(content: Any, texts: Collection[str]) -> Any:
    """Replace each of `texts` by its stand-in, wherever `content` holds a directive's texts."""
    return _swap(content, {text: stand_in(text) for text in texts if text})


def restore(content: Any, texts: Collection[str]) -> Any:
    """Undo `withhold` for each of `texts`. Other stand-ins stay."""
    return _swap(content, {stand_in(text): text for text in texts})


def _swap(content: Any, swaps: Mapping[str, str], *, holds_texts: bool = False) -> Any:
    """A label or a strategy's name may equal a short text, so only places for texts are changed."""
    if isinstance(content, str):
        return swaps.get(content, content) if holds_texts else content
    if isinstance(content, list):
        return [_swap(item, swaps, holds_texts=holds_texts) for item in content]
    # A stored version is in the promoted folder already.
    if not isinstance(content, dict) or content.get("version") is not None:
        return content
    return {
        key: _swap(value, swaps, holds_texts=holds_texts or key in ("texts", "base", "replaces"))
        for key, value in content.items()
    }
