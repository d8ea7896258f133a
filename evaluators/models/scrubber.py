"""Takes out of an endpoint's text what must not be stored: the key, NULs and lone surrogates."""

import re
from collections.abc import Iterator
from typing import Any

QUOTE_LENGTH = 400
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MASK = re.compile(r"\*+|\.{2,}|…|•+|x{3,}|X{3,}")


class Scrubber:
    def __init__(self, *keys: str) -> None:
        self._keys = [_Key(key) for key in keys if key]

    def reply(self, text: str) -> str:
        return _without([key for key in self._keys if not key.is_stand_in], _storable(text))

    def nested(self, value: Any) -> Any:
        """`reply`, on every text within a JSON value."""
        if isinstance(value, dict):
            return {self.reply(key): self.nested(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.nested, value))
        return self.reply(value) if isinstance(value, str) else value

    def quote(self, text: str) -> str:
        """One short, printable line for an error message."""
        # Cut last, because half a key is harder to recognize.
        line = " ".join(_without(self._keys, _storable(text[: 50 * QUOTE_LENGTH])).split())
        line = "".join(filter(str.isprintable, line))
        return line if len(line) <= QUOTE_LENGTH else line[:QUOTE_LENGTH] + "..."


class _Key:
    def __init__(self, key: str) -> None:
        width = min(len(key), 12)
        self._pieces = {key[start : start + width] for start in range(len(key) - width + 1)}
        self._heads = tuple(key[:size] for size in range(width, 1, -1))
        self._tails = tuple(key[-size:] for size in range(width, 1, -1))
        self._telltales = (key[:3], key[-3:])  # every masked echo holds one of these
        # Local servers are given stand-ins such as "EMPTY", and blanking that word would change
        # real answers.
        self.is_stand_in = len(key) < (16 if key.isalpha() else 8)

    def hide(self, text: str) -> str:
        kept = []
        position = 0
        for start, end in sorted([*self._plain_spans(text), *self._masked_spans(text)]):
            if start >= position:
                kept += [text[position:start], "[key]"]
            position = max(position, end)
        return "".join([*kept, text[position:]])

    def _plain_spans(self, text: str) -> Iterator[tuple[int, int]]:
        for piece in self._pieces:
            if piece in text:
                yield from (found.span() for found in re.finditer(re.escape(piece), text))

    def _masked_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Find masked echoes of a key, such as sk-ab****wxyz.

        A few letters beside markdown's stars or an ellipsis are no echo.
        """
        if not any(end in text for end in self._telltales):
            return
        for mask in _MASK.finditer(text):
            start, end = mask.span()
            if text.endswith(self._heads, 0, start) or text.startswith(self._tails, end):
                head = next((len(head) for head in self._heads if text.endswith(head, 0, start)), 0)
                tail = next((len(tail) for tail in self._tails if text.startswith(tail, end)), 0)
                is_markdown = mask[0] in ("*", "**")
                if (head and tail and head + tail >= 5) or (
                    not is_markdown and (head >= 8 or tail >= 4)
                ):
                    yield start - head, end + tail


def _without(keys: list[_Key], text: str) -> str:
    for key in keys:
        text = key.hide(text)
    return text


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)
