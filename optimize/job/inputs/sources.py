"""Where a text comes from: itself, a path, or a version in the store or the registry."""

import os
import re
from collections.abc import Mapping
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from directives.directive import Directive
from directives.errors import InputError
from directives.loading import load
from directives.names import is_name
from directives.registry import ALIAS, REGISTRY_SCHEME, read_prompt
from directives.store import Store
from optimize.job.config import Inline, TextsSource
from optimize.state.journal import first_config

_REFERENCE = re.compile(r"(promoted:|starter:|prompts:/)\S+|\S+\.(md|txt)")
# A slash and one word, such as /no_think, is a command to a model.
_PATH = re.compile(r"(?!/\w*\Z)[\w.~:@-]*([/\\][\w.~@=-]*)+")
_ALTERNATIVES = re.compile(r"[^\W_]++(?:/[^\W_]++)++[.:]?")  # as in yes/no
_USUAL_FOLDERS = {"runs", "best", "out", "promoted", "prompt", "prompts"}


def source_of(given: Any) -> Any:
    """Tell a text from the name of a text's source.

    From Python a string is the text itself, unless it reads as the name of one. `{"text": ...}` is
    always a text.
    """
    if isinstance(given, str):
        # Unlike Path, these raise nothing for a prompt that is too long to be a file's name.
        if _REFERENCE.fullmatch(given):
            return given
        if os.path.exists(os.path.expanduser(given)):  # noqa: PTH110, PTH111
            return given
        if _PATH.fullmatch(given) and not _lists_alternatives(given):
            raise InputError(
                f"{given} reads as a path, and does not exist from {Path.cwd()}. Check it. "
                f'If it is the text, pass {{"text": "{given}"}}.'
            )
        return Inline(text=given)
    if isinstance(given, Mapping):
        return (
            given
            if list(given) == ["text"]
            else {key: source_of(value) for key, value in given.items()}
        )
    return [source_of(value) for value in given] if isinstance(given, list | tuple) else given


def _lists_alternatives(given: str) -> bool:
    words = given.split("/")
    is_in_a_folder = os.path.isdir(words[0]) or not _USUAL_FOLDERS.isdisjoint(words)  # noqa: PTH112
    return bool(_ALTERNATIVES.fullmatch(given)) and not is_in_a_folder


def promoted(source: TextsSource | None) -> Directive | None:
    """The directive at `promoted:<name>`, `promoted:<name>@<version>` or a registry URI."""
    return found if isinstance(found := read_stored(source), Directive) else None


def read_stored(source: TextsSource | None) -> Directive | dict[str, str] | Inline | None:
    """A chat prompt comes as texts by surface."""
    if not isinstance(source, str):
        return None
    if source.startswith(REGISTRY_SCHEME):
        content = read_prompt(source).content
        return Inline(text=content) if isinstance(content, str) else content
    match = re.fullmatch(r"promoted:(.*?)(?:@v?(\d+))?", source)
    return load(match[1], int(match[2]) if match[2] else None) if match else None


def pinned_sources(sources: Mapping[str, Any], out: Path | None) -> dict[str, Any]:
    """Give each stored text its version.

    A run keeps the versions that it began with, though it promoted another.
    """
    before = first_config(out) if out else {}

    def pinned(source: Any, earlier: Any) -> Any:
        if isinstance(source, tuple):
            return tuple(
                map(
                    pinned,
                    source,
                    chain(earlier if isinstance(earlier, list) else (), repeat(None)),
                )
            )
        if isinstance(source, dict):
            return {
                key: pinned(member, isinstance(earlier, dict) and earlier.get(key))
                for key, member in source.items()
            }
        if isinstance(source, str) and source.startswith(REGISTRY_SCHEME):
            name, _, alias = source.partition("@")
            moves_with_a_run = alias in ("", ALIAS, "latest")
            return (
                earlier
                if moves_with_a_run and str(earlier).startswith(f"{name}/")
                else read_prompt(source).uri
            )
        if not isinstance(source, str) or not source.startswith("promoted:") or "@" in source:
            return source
        if isinstance(earlier, str) and earlier.startswith(f"{source}@"):
            return earlier
        name = source.removeprefix("promoted:")
        version = Store().current(name) if is_name(name) else None
        # An unknown name is reported where it is read.
        return f"{source}@{version}" if version is not None else source

    return {key: pinned(source, before.get(key)) for key, source in sources.items()}
