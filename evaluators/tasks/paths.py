"""Dotted paths into a row, such as `inputs.question` or `answers.0`, in any case and spacing."""

from collections.abc import Mapping
from typing import Any

from evaluators.tasks.files.cells import unpacked
from evaluators.tasks.files.headers import fold


def follow(value: Any, path: str) -> Any:
    """None if the path leads nowhere."""
    value = unpacked(value)
    step = _first_step(value, path)
    if step is None:
        return None
    name, rest = step
    return follow(value[name], rest) if rest else value[name]


def without(value: Any, path: str) -> Any:
    """A copy that lacks what `path` leads to.

    An item of a list becomes None, so that the others keep their places.
    """
    inner = unpacked(value)
    step = _first_step(inner, path)
    if step is None:
        return value
    name, rest = step
    copy = list(inner) if isinstance(inner, list) else dict(inner)
    copy[name] = without(inner[name], rest) if rest else None
    if not rest and isinstance(copy, dict):
        del copy[name]
    return copy


def known_paths(cells: Mapping[str, Any]) -> list[str]:
    paths = []
    for name, cell in cells.items():
        inner = unpacked(cell)
        paths += (
            [f"{name}.{path}" for path in known_paths(inner)]
            if isinstance(inner, Mapping) and inner
            else [name]
        )
    return paths


def _first_step(value: Any, path: str) -> tuple[Any, str] | None:
    """The name or index that `path` starts with, and the rest of it.

    The longest name wins, as a name may hold dots.
    """
    if isinstance(value, list):
        index, _, rest = path.partition(".")
        is_index = index.removeprefix("-").isdecimal() and -len(value) <= int(index) < len(value)
        return (int(index), rest) if is_index else None
    if not isinstance(value, Mapping):
        return None
    if path in value:
        return path, ""
    parts = path.split(".")
    names = {fold(name): name for name in reversed(list(value))}
    for end in range(len(parts), 0, -1):
        start = ".".join(parts[:end])
        if start in value or fold(start) in names:
            return start if start in value else names[fold(start)], ".".join(parts[end:])
    return None
