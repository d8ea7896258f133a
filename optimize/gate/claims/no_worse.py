"""An audit's claim: that a text has lost nothing. It promotes nothing, and may find a gain too."""

from dataclasses import replace
from typing import Literal, cast

from evaluators.measure.compare import INCUMBENT, Comparison, Control
from evaluators.measure.statistics import past_margin, smallest_passing_lift
from optimize.gate.claims.claim import Claim
from optimize.gate.config import GateConfig
from optimize.gate.evidence import doubt_of_a_pass, nothing_to_lose
from optimize.gate.protect import Protected
from optimize.gate.rules import beats, passes
from optimize.gate.vetoes import assurance, untested_fall, veto, watched_changes
from optimize.gate.wording import figures, margin_of
from optimize.state.events import Decision, Look
from optimize.state.names import control_name

Outcome = Literal["better", "no_worse", "unclear", "worse", "awaiting_labels"]


class NoWorse(Claim):
    """The claim that a text is no worse, within a margin.

    It runs the arms of the claim `measured_as`. `again` is for a version that was promoted.
    """

    def __init__(self, measured_as: Claim, margin: float, *, again: bool) -> None:
        self.contest = measured_as.contest
        self.cost = measured_as.cost
        self.most_trials = measured_as.most_trials
        self._measured_as = measured_as
        self._margin = margin
        self._again = again

    def with_thresholds(self, look: Look, config: GateConfig) -> Look:
        look = self._measured_as.with_thresholds(look, config)
        return replace(look, min_lift=config.min_lift, min_saving=0.0)

    def is_settled(self, decision: Decision, look: Look, *, saw_protected: bool) -> bool:
        comparison = decision.comparison
        outcome = outcome_of(decision)
        if comparison is None or not decision.final or outcome == "worse":
            return True
        gain_may_show = outcome == "no_worse" and look.margin is None and comparison.lift.mean > 0
        harm_may_show = not saw_protected or any(
            change.p_harm < 1 for change in watched_changes(comparison, self._margin)
        )
        return not (outcome == "unclear" or gain_may_show or harm_may_show)

    def holds(self, decision: Decision, look: Look) -> bool:
        """Whether the decision upholds the claim.

        A version that was promoted as better must still be better.
        """
        if look.margin is None:
            return outcome_of(decision) == "better"
        return outcome_of(decision) in ("better", "no_worse")

    def is_hopeless(self, at_best: Decision) -> bool:
        """Labels could still show the text to be worse."""
        return False

    def _weigh(self, comparison: Comparison, look: Look, protected: Protected) -> Decision:
        if harm := veto(comparison, self._margin):
            return _found("worse", harm)
        outcome, reason = self._weigh_means(comparison, look)
        if outcome == "worse":
            return _found(outcome, reason)
        doubt = None
        if outcome != "unclear":
            margin = 0.0 if outcome == "better" else self._margin
            doubt = untested_fall(comparison) or doubt_of_a_pass(comparison, margin)
        if outcome != "better":
            doubt = nothing_to_lose(comparison, self._margin) or doubt
        if doubt:
            return _found("unclear", f"Inconclusive. {doubt.reason}", doubt.next_step)
        if outcome != "unclear":
            reason = f"{reason} {assurance(comparison, protected)}".strip()
        return _found(outcome, reason)

    def _weigh_means(self, comparison: Comparison, look: Look) -> tuple[Outcome, str]:
        """The reason names the control that the text fares worst against."""
        controls = comparison.controls.values()
        strongest = comparison.controls[comparison.strongest]
        other = self._name(comparison.strongest, strongest)
        change = figures(strongest.lift, "change")
        margin = margin_of(self._margin)
        if all(beats(control, look.alpha, look.min_lift) for control in controls):
            return "better", f"It {'still beats' if self._again else 'beats'} {other}: {change}."
        had_a_gain = self._again and not strongest.within
        gone = ""
        if had_a_gain:
            least = f" of at least gate.min_lift={look.min_lift:g}" if look.min_lift else ""
            gone = f"Its gain{least} is no longer shown. "
        if all(self._is_within(control, look.alpha) for control in controls):
            return "no_worse", f"{gone}It is at most {margin} below {other}: {change}."
        if strongest.lift.ci[1] < 0 and strongest.p_worse <= look.alpha:
            return "worse", f"It is worse than {other}: {change}."
        reason = (
            f"{gone}These tasks cannot tell whether it is within {margin} of {other}: {change}."
        )
        return "unclear", reason

    def _is_within(self, control: Control, alpha: float) -> bool:
        if control.within:
            return passes(control.within, alpha)
        # An interval from a few tasks that all agree has no width, and misses any rare loss.
        lift, margin = control.lift, self._margin
        has_enough_tasks = past_margin(lift.mean, margin) >= smallest_passing_lift(lift.n, alpha)
        return lift.ci[0] > -margin and has_enough_tasks

    def _name(self, name: str, control: Control) -> str:
        if self._again and name == INCUMBENT:
            return "the best earlier version"
        return control_name(name, control)


def outcome_of(decision: Decision) -> Outcome:
    if decision.verdict == "awaiting_labels":
        return "awaiting_labels"
    return cast(Outcome, decision.outcome or "unclear")


def _found(outcome: Outcome, reason: str, next_step: str = "") -> Decision:
    return Decision("ungated", reason, next_step, outcome=outcome)
