"""Removes what a model thought aloud from what it said."""

import re

_NAMES = "think|thinking|reasoning"
_TAG = re.compile(rf"<(/?)(?:{_NAMES})>", re.IGNORECASE)
_FENCE_OR_OPENING = re.compile(
    rf"(?P<fence>`{{3,}}+)|^[ \t]*+<(?P<leading>{_NAMES})>"
    rf"|(?<![`'\"])<(?P<inline>{_NAMES})>(?=[\w\r\n])",
    re.IGNORECASE | re.MULTILINE,
)
_GAP = re.compile(r"[ \t]*+(?:[ \t\r]*+\n)*+")


def strip_reasoning(text: str) -> str:
    """Remove think, thinking and reasoning blocks. An unfinished block runs to the end.

    Tags inside a code fence, or only mentioned in a sentence, stay: a rewritten prompt may well ask
    for them.
    """
    first = _TAG.search(text)
    if first is None:
        return text
    # Some chat templates put the opening tag in the prompt, so the reply holds only the closing
    # one.
    before, after = text[first.start() - 1 : first.start()], text[first.end() : first.end() + 1]
    is_quoted = before == after and before in ("`", "'", '"')
    return _without_blocks(
        text[_past_gap(text, first.end()) :] if first[1] and not is_quoted else text
    )


def _without_blocks(text: str) -> str:
    kept: list[str] = []
    never_closed: set[str] = set()  # searching again for each opening tag would be quadratic
    start = position = fence = 0
    while found := _FENCE_OR_OPENING.search(text, position):
        position = found.end()
        if ticks := len(found["fence"] or ""):
            if not fence:
                fence = ticks
            elif ticks >= fence:
                fence = 0
            continue
        if fence:
            continue
        name = (found["leading"] or found["inline"]).lower()
        closing = (
            None
            if name in never_closed
            else re.compile(f"</{name}>", re.IGNORECASE).search(text, position)
        )
        opens_line = found["leading"] or found.start() == start
        if closing:
            kept.append(text[start : found.start()])
            start = position = _past_gap(text, closing.end()) if opens_line else closing.end()
        elif opens_line:
            return "".join([*kept, text[start : found.start()]]).rstrip()
        else:
            never_closed.add(name)
    return "".join([*kept, text[start:]])


def _past_gap(text: str, position: int) -> int:
    """Skips blank lines but not the next line's indentation, which matters in code."""
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
