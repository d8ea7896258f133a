"""The claim that a text scores more than anything else that its cost could buy."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from evaluators.measure.compare import AS_LONG, BLIND, INCUMBENT, RANDOM, VOTE, Comparison
from evaluators.measure.statistics import ZERO, detectable_lift, spread_after
from evaluators.strategies.arm import Arm
from optimize.gate.claims.claim import Forecast, GateClaim
from optimize.gate.config import GateConfig
from optimize.gate.cost import MatchedCost
from optimize.gate.evidence import all_scored_zero
from optimize.gate.matched import MatchedContest
from optimize.gate.opponents import Opponent
from optimize.gate.rules import beats, passes
from optimize.gate.wording import figures, not_proven, plain_name, points, promoted, shortfall
from optimize.state.events import Decision, Look

# From this many times the text's cost, what is in use could be replaced as cheaper instead.
MUCH_DEARER = 1.25


class Better(GateClaim):
    """`gate.goal=better`: the lift over every control must pass."""

    contest = MatchedContest
    cost = MatchedCost
    most_trials = 1200

    def with_thresholds(self, look: Look, config: GateConfig) -> Look:
        return replace(look, min_lift=config.min_lift)

    def forecast(self, config: GateConfig, families: int, alpha: float, repeats: int) -> Forecast:
        return Forecast(detectable_lift(families, alpha, config.min_lift, spread_after(repeats)))

    def cannot_replace(self, base: Arm, opponents: Sequence[Opponent]) -> list[Opponent]:
        return [Opponent("base", base), *opponents]

    def needs_rehearsal(self, opponents: Sequence[Opponent]) -> bool:
        """Only if another text is in use. The search has met the base prompt already."""
        return any(opponent.role != "base" for opponent in opponents)

    def lost_rehearsal(self, comparison: Comparison, look: Look) -> str:
        incumbent = comparison.controls.get(INCUMBENT)
        if incumbent is None or incumbent.lift.mean > 0:
            return ""
        return (
            f"No candidate led the incumbent on held-out data ({points(incumbent.lift.mean)}), "
            "so the test stays sealed."
        )

    def _lacks_evidence(self, comparison: Comparison, look: Look) -> Decision | None:
        evolved = [key for key, text in look.finalist.evolved.items() if text]
        return unmeasurable(comparison, evolved, look.max_attempts) or all_scored_zero(comparison)

    def _weigh_means(self, comparison: Comparison, look: Look) -> Decision:
        controls = comparison.controls
        failed = [
            name
            for name, control in controls.items()
            if not passes(control.lift, look.alpha, look.min_lift)
        ]
        if failed:
            return _short_of(failed, comparison, look)
        # Each lift has passed. What `beats` adds is that lost tasks count against the text.
        if not all(beats(control, look.alpha, look.min_lift) for control in controls.values()):
            return Decision(
                "not_proven",
                "The lift does not hold once the tasks lost in the directive's own calls score 0 "
                "for it.",
                "See whether the text makes the model hang on hard tasks, or raise model.timeout; "
                "then use fresh tasks.",
            )
        strongest = controls[comparison.strongest]
        reason = (
            f"It beat every control on {comparison.n} sealed tasks. Against the strongest, "
            f"{plain_name(comparison.strongest, strongest)}: {figures(strongest.lift)}."
        )
        return promoted(reason, look)

    def _trails(self, comparison: Comparison, look: Look) -> bool:
        return any(control.lift.mean <= 0 for control in comparison.controls.values())


def unmeasurable(
    comparison: Comparison, evolved: Collection[str], max_attempts: int
) -> Decision | None:
    """Why no lift in this comparison could count. `evolved` are the keys of the evolved texts."""
    if evolved and set(evolved).isdisjoint(comparison.texts_used):
        return Decision(
            "inconclusive",
            "The evolved text never reached a model, so nothing was learned about it.",
            "A refine or analyst text is used only after a first attempt fails the check. "
            "Use a stricter check or harder tasks, or evolve surface=system.",
        )
    if not (comparison.controls[RANDOM].reaches_cost or comparison.controls[VOTE].reaches_cost):
        return Decision(
            "inconclusive",
            f"The directive costs more than {max_attempts} blind attempts, so no control could "
            "match it.",
            "Shorten the text, lower k, or raise gate.max_attempts.",
        )
    return None


def _short_of(failed: Sequence[str], comparison: Comparison, look: Look) -> Decision:
    """The verdict `not_proven`, naming the failed control that the text fares worst against."""
    controls = comparison.controls
    name = min(
        failed, key=lambda name: (round(controls[name].lift.mean, 12), name not in (BLIND, RANDOM))
    )
    control = controls[name]
    opening = "Worse than" if control.lift.ci[1] < -ZERO else "Not shown to be better than"
    if BLIND not in failed:
        opening = f"It beats your prompt, but is {opening.lower()}"
    reason = f"{opening} {plain_name(name, control)}: {figures(control.lift)}."
    reason = f"{reason} {shortfall(control.lift, look)}".strip()
    decision = not_proven(reason, control.lift, comparison, look)
    if name == AS_LONG and control.lift.ci[0] <= ZERO:
        advice = "If the longer replies are truly better, gate.labels=80 lets a person say so."
        return replace(decision, next_step=f"{decision.next_step} {advice}")
    if name == INCUMBENT and control.cost_ratio >= MUCH_DEARER and control.lift.ci[1] >= -ZERO:
        advice = "To replace it for the saving instead, use gate.goal=cheaper."
        return replace(decision, next_step=f"{decision.next_step} {advice}")
    return decision
