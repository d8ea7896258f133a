"""Figures and texts as a person reads them."""

import re
from collections.abc import Mapping
from difflib import unified_diff

# Control codes and bidirectional overrides, which could redraw a terminal or reorder what it shows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def no_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def diff(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    lines: list[str] = []
    for key in dict.fromkeys([*before, *after]):
        old, new = before.get(key, "").splitlines(), after.get(key, "").splitlines()
        lines += unified_diff(old, new, f"before/{key}", f"after/{key}", lineterm="", n=2)
    return "\n".join(lines)


def spend_line(calls: float, tokens: float | None, usd: float | None) -> str:
    parts = [f"{calls:,.0f} calls", "tokens unknown" if tokens is None else f"{tokens:,.0f} tokens"]
    return ", ".join(parts if usd is None else [*parts, dollars(usd)])


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"


def interval(ci: tuple[float, float], sign: str = "+") -> str:
    return f"[{ci[0]:{sign}.3f}, {ci[1]:{sign}.3f}]"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def percent(share: float) -> str:
    return f"{share:.0%}"


def points(lift: float) -> str:
    return f"{100 * lift:+.1f}"


def span(ci: tuple[float, float]) -> str:
    return " to ".join(map(points, ci))
