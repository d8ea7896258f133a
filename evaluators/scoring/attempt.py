"""What a worker makes of a task, and what is said of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, SupportsFloat

from directives.compose import Message
from evaluators.models.backend import Status, ToolCall
from evaluators.models.usage import NO_USAGE, Usage

MAX_FEEDBACK_CHARACTERS = 20_000


@dataclass(frozen=True, slots=True)
class Score:
    """From 0 to 1. `usage` is what a grader that calls a model used."""

    value: float
    feedback: str = ""
    usage: Usage = NO_USAGE

    @staticmethod
    def of(given: object) -> Score:
        """Reads a number, a bool, `(score, feedback)` or `{"score": ..., "feedback": ...}`."""
        value, feedback, usage = given, "", NO_USAGE
        if isinstance(given, Score):
            value, feedback, usage = given.value, given.feedback, given.usage
        elif isinstance(given, tuple | list) and len(given) == 2:
            value, feedback = given
        elif isinstance(given, Mapping):
            value, feedback = given.get("score"), given.get("feedback", "")
        if isinstance(value, str) or not isinstance(value, SupportsFloat) or not 0 <= float(value) <= 1:
            raise ValueError(f"it returned {given!r:.200}, not a bool, a number from 0 to 1, or (score, feedback)")
        said = str(feedback or "")[:MAX_FEEDBACK_CHARACTERS]
        return Score(float(value), said.encode(errors="replace").decode(), usage)


@dataclass(frozen=True, slots=True)
class Attempt:
    """`messages` follow the task's own. `state` is an environment's final state, as JSON values.

    `score` is set by a worker that brings its own deployable check. `texts_used` names the texts that it was shown.
    """

    output: str
    messages: tuple[Message, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    state: Any = None
    status: Status = "ok"
    seconds: float = 0.0
    usage: Usage = NO_USAGE
    score: Score | None = None
    texts_used: tuple[str, ...] = ()


FAILURES: dict[Status, str] = {
    "empty": "The reply was empty.",
    "cut_off": "The reply was cut off at the length limit.",
    "malformed": "The reply was malformed.",
    "overflow": "The request did not fit in the model's context.",
    "refused": "The request was refused.",
    "turn_limit": "The turn limit was reached before the task was done.",
}
