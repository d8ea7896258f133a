"""What a worker makes of a task, and what is said of it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

from directives.compose import Message
from evaluators.models.backend import Status, ToolCall
from evaluators.models.usage import NO_USAGE, Usage

MAX_FEEDBACK_CHARACTERS = 20_000
SCORE = "score"


@dataclass(frozen=True, slots=True)
class Score:
    """`value` decides, and is from 0 to 1. `usage` is what a grader that calls a model used.

    `metrics` are further figures by name, on any scale. One that does not apply to a task is
    absent.
    """

    value: float
    feedback: str = ""
    usage: Usage = NO_USAGE
    metrics: Mapping[str, float] = field(default_factory=dict, hash=False)

    @staticmethod
    def of(given: object, metric: str | None = None) -> Score:
        """Read a Score, a number, a bool or a dict of those, alone or paired with feedback.

        `metric` names the figure that decides. Without it, that is `score`, or the only figure
        there is.
        """
        figures, feedback, usage = _parts(given)
        metrics = {
            str(name): float(figure) for name, figure in figures.items() if _is_finite(figure)
        }
        name = metric or (
            next(iter(metrics)) if len(metrics) == 1 and SCORE not in figures else SCORE
        )
        if metrics and name not in metrics and (metric or SCORE not in figures):
            raise UndecidedError(f'it returned no number as "{name}", but {", ".join(metrics)}')
        if not 0 <= metrics.get(name, math.nan) <= 1:
            raise ValueError(
                f"it returned {given!r:.200}, not a bool, a number from 0 to 1, "
                "or (score, feedback)"
            )
        value = metrics.pop(SCORE) if name == SCORE else metrics[name]
        said = str(feedback or "")[:MAX_FEEDBACK_CHARACTERS]
        return Score(value, said.encode(errors="replace").decode(), usage, metrics)


class UndecidedError(ValueError):
    """There are figures, but not the one that should decide."""


def _parts(given: object) -> tuple[dict[Any, Any], object, Usage]:
    if isinstance(given, Score):
        return {**given.metrics, SCORE: given.value}, given.feedback, given.usage
    value, feedback = given if isinstance(given, tuple | list) and len(given) == 2 else (given, "")
    if not isinstance(value, Mapping):
        return {SCORE: value}, feedback, NO_USAGE
    figures = {name: figure for name, figure in value.items() if name != "feedback"}
    nested = figures.pop("metrics") if isinstance(figures.get("metrics"), Mapping) else {}
    return {**nested, **figures}, feedback or value.get("feedback"), NO_USAGE


def _is_finite(given: Any) -> bool:
    try:
        return (
            isinstance(given, SupportsFloat) and not isinstance(given, str) and math.isfinite(given)
        )
    except (TypeError, ValueError, OverflowError):  # such as an array
        return False


@dataclass(frozen=True, slots=True)
class Attempt:
    """`messages` follow the task's own. `state` is an environment's final state, as JSON values.

    `score` is set by a worker that brings its own deployable check. `texts_used` names the texts
    that it was shown.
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
