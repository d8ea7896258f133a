"""The calls of an attempt's first reply, and when two calls are the same."""

import json
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from directives.tools import FunctionCall, parsed_arguments, read_call
from evaluators.scoring.attempt import Attempt


def first_calls(attempt: Attempt) -> list[FunctionCall]:
    """The tool calls that an attempt made first.

    Words that merely spell a call make none. An agent that shows no turns gives all its calls.
    """
    made = [
        FunctionCall(call.name, parsed_arguments(call.arguments)) for call in attempt.tool_calls
    ]
    steers = [at for at, message in enumerate(attempt.messages) if message["role"] == "user"]
    for message in attempt.messages[steers[-1] if steers else 0 :]:
        if listed := message.get("tool_calls"):
            return made[: len(listed)] or [call for sent in listed if (call := read_call(sent))]
    return made


def vote_of(calls: Iterable[FunctionCall]) -> str:
    """Equal for the same calls in any order. To make no call is a vote too."""
    spellings = (f"{call.name}({spelled(call.arguments)})" for call in calls)
    return ", ".join(sorted(spellings)) or "no call"


def spelled(value: Any) -> str:
    """One spelling of a JSON value: 1.0 is 1, and a field that is null is left out."""
    text = json.dumps(_plain(value), ensure_ascii=False, sort_keys=True)
    return unicodedata.normalize("NFC", text).encode(errors="backslashreplace").decode()


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > 50:  # no tool's arguments nest so deep, and Python's stack must not run out
        return "..."
    if isinstance(value, Mapping):
        return {name: _plain(item, depth + 1) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
