"""Matches the columns that the config asks for to the names that a file has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from directives.errors import InputError, did_you_mean

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\ud800-\udfff]")


class MissingColumnError(InputError):
    column = ""


def tidy(header: str) -> str:
    return (header if header.isascii() else _INVISIBLE.sub("", header)).strip()


@lru_cache(maxsize=4096)
def fold(header: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", tidy(header)).casefold().split())


def count_matches(headers: Iterable[str], columns: Sequence[str]) -> int:
    folded = {fold(header) for header in headers if len(header) < 1000}
    return sum(fold(column) in folded or not folded.isdisjoint(roots(column)) for column in columns)


def roots(column: str) -> list[str]:
    """The folded names that a dotted path may start from, the longest first.

    A name may itself hold dots.
    """
    parts = fold(column).split(".")
    return [".".join(parts[:end]) for end in range(len(parts) - 1, 0, -1)]


def positions(headers: Sequence[str], columns: Sequence[str], place: str) -> dict[str, int]:
    """Where each cell of a row comes from.

    Asked columns take the asked spelling, and unnamed ones are left out.
    """
    names = [tidy(header) for header in headers]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(
                f'{place}: {count} columns are named "{name}". Rename or remove all but one.'
            )
    asked: dict[int, list[str]] = {}
    for column in columns:
        alike = [index for index, name in enumerate(names) if fold(name) == fold(column)]
        found = [index for index in alike if names[index] == tidy(column)] or alike
        if len(found) > 1:
            raise InputError(
                f'{place}: both "{names[found[0]]}" and "{names[found[1]]}" could be the '
                f'column "{column}". '
                "Spell it exactly as one of them."
            )
        if found:
            asked.setdefault(found[0], []).append(column)
    return {
        key: index for index, name in enumerate(names) if name for key in asked.get(index, [name])
    }


def require(columns: Sequence[str], present: Iterable[str], source: str) -> None:
    names = list(present)
    for column in columns:
        if column not in names and not count_matches(names, [column]):
            raise missing_column(column, names, source, columns)


def missing_column(
    column: str, names: Sequence[str], source: str, claimed: Sequence[str]
) -> MissingColumnError:
    shown = ", ".join(f'"{name[:60]}"' for name in names[:30]) + (
        ", ..." if len(names) > 30 else ""
    )
    unclaimed = [name for name in names if name not in claimed and len(name) < 200]
    error = MissingColumnError(
        f'{source} has no column "{column}". Its columns are {shown or "unnamed"}.'
        f"{did_you_mean(column, unclaimed)} Name one of them in the config (such as data.prompt or "
        "data.answer), or fix the file's header."
    )
    error.column = column
    return error
