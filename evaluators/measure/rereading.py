"""Keeps scores that an earlier release read by other rules from being compared with new ones."""

from collections.abc import Iterable

from directives.directive import Directive
from evaluators.measure.judging.kind import Judge, ReadsReplies, read_by_other_rules
from evaluators.measure.rollout import Rollout, kept
from evaluators.scoring.answers import NORMALIZERS
from evaluators.strategies.selectors import vote_in


def require_same_rules(
    judge: Judge | None, directive: Directive, stored: Iterable[Rollout]
) -> None:
    """Reads stored replies again. Raises InputError if a score, or a vote, would now differ."""
    rollouts = kept(stored)
    if isinstance(judge, ReadsReplies):
        judge.go_on_from([rollout for rollout in rollouts if rollout.chosen.attempt.status == "ok"])
    if directive.selector == "check":
        return
    # A version in use may have voted with a normalizer of its own.
    normalizers = (directive.normalizer, *NORMALIZERS)
    for shot in (shot for rollout in rollouts for shot in rollout.work.shots):
        readings = (vote_in(shot.attempt, name, directive.labels) for name in normalizers)
        if shot.answer is not None and shot.answer not in readings:
            raise read_by_other_rules(f"a vote of {shot.answer!r:.60}", shot.output)
