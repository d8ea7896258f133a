"""Vets a research brief before a worker sees it: short, cited, and with code that parses."""

import ast
import json
import re
import textwrap
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evaluators.scoring.citations import citations

MAX_CHARACTERS = 2400
UNCHECKED = "(The syntax of this block was not checked.)"

_PIECE = re.compile(
    r"(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<language>[\w+#-]*+)[^\n`]*+\n(?P<code>.*?)"
    r"(?:(?P=fence)|\Z)"
    r"|(?:(?!```|~~~)[^\n])+|[^\n]+",
    re.DOTALL,
)
_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("python", "python3", "py"), ast.parse),
    "json": json.loads,
    "toml": tomllib.loads,
}


@dataclass(frozen=True, slots=True)
class Vetted:
    """A brief after vetting.

    `text` is the draft without the lines and blocks that `faults` name, and `sources` are those
    that it cites.
    """

    text: str
    sources: tuple[str, ...]
    faults: tuple[str, ...]


def vet(draft: str, read: Sequence[str], *, must_cite: bool) -> Vetted:
    """Code is parsed and never run. What is too long is cut between lines or blocks."""
    kept = list[str]()
    faults = list[str]()
    for piece in _PIECE.finditer(draft):
        if fault := _syntax_fault(piece) if piece["fence"] else citations(piece[0], read).fault:
            faults.append(fault)
        elif piece[0].strip():
            unchecked = piece["fence"] and piece["language"].lower() not in _PARSERS
            kept.append(f"{piece[0]}\n{UNCHECKED}" if unchecked else piece[0])
    if (length := len("\n".join(kept))) > MAX_CHARACTERS:
        faults.append(f"It has {length:,} characters, and the limit is {MAX_CHARACTERS:,}.")
    while length > MAX_CHARACTERS:
        length -= len(kept.pop()) + 1
    text = "\n".join(kept)
    sources = citations(text, read).sound
    if must_cite and not sources:
        return Vetted("", (), (*faults, "It cites no document that was read. Cite each as [name]."))
    return Vetted(text, sources, tuple(faults))


def _syntax_fault(block: re.Match[str]) -> str:
    if parse := _PARSERS.get(language := block["language"].lower()):
        try:
            parse(textwrap.dedent(block["code"]))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return f"A block of {language} does not parse: {error!s:.200}."
    return ""
