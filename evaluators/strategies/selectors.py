"""Picking one attempt without the key."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from directives.directive import Selector
from evaluators.scoring.answers import normalize
from evaluators.scoring.answers.tool_calls import first_calls, vote_of
from evaluators.scoring.attempt import Attempt, Score


@dataclass(frozen=True, slots=True)
class Shot:
    """An attempt with what is known of it without the key: its check and normalized answer."""

    attempt: Attempt
    check: Score | None = None
    answer: str | None = None
    steered: bool = False

    @property
    def output(self) -> str:
        return self.attempt.output

    @property
    def score(self) -> float:
        return self.check.value if self.check else 0.0

    @property
    def feedback(self) -> str:
        return self.check.feedback if self.check else ""


def vote_in(attempt: Attempt, normalizer: str, labels: Sequence[str]) -> str | None:
    """The answer that an attempt votes for, if it holds one."""
    if normalizer == "tool_call":
        return vote_of(first_calls(attempt))
    return normalize(normalizer, attempt.output, labels)


def stops(shot: Shot, selector: Selector) -> bool:
    """Whether the selector stops at this shot. Only `check` does; a vote needs every attempt."""
    return selector == "check" and shot.score >= 1


def select(shots: Sequence[Shot], selector: Selector, *, keeps_best: bool = True) -> int:
    """The position of the chosen shot.

    The earliest wins ties, and a shot with no answer has no vote.
    """
    if not keeps_best:
        return len(shots) - 1
    best = max(shot.score for shot in shots)
    standing = [at for at, shot in enumerate(shots) if selector == "vote" or shot.score == best]
    if selector == "check":
        return standing[0]
    votes = Counter(shots[at].answer for at in standing if shots[at].answer is not None)
    return max(standing, key=lambda at: votes[shots[at].answer])
