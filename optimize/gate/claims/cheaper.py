"""The claim that a text costs less than all that is in use, and scores within a margin of it."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.measure.compare import INCUMBENT, Comparison, Control, Saving
from evaluators.measure.statistics import (
    EQUAL_NOISE_SHARE,
    detectable_lift,
    families_needed,
    spread_after,
)
from evaluators.strategies.arm import Arm
from optimize.gate.claims.claim import Forecast, GateClaim
from optimize.gate.config import GateConfig
from optimize.gate.contest import Contest
from optimize.gate.cost import ContestCost
from optimize.gate.evidence import nothing_to_lose, unpriced_saving
from optimize.gate.opponents import Opponent
from optimize.gate.rules import beats, passes
from optimize.gate.schedule import MOST_REPEATS
from optimize.gate.wording import (
    figures,
    margin_of,
    not_proven,
    points,
    promoted,
)
from optimize.state.events import Decision, Look
from optimize.state.names import control_name

_SAVE_MORE = "Shorten the text, lower k, or try a cheaper model."


class Cheaper(GateClaim):
    """`gate.goal=cheaper`: both the saving and the score within the margin must be proven."""

    contest = Contest
    cost = ContestCost
    # A margin is mostly smaller than the lifts that are sought, so it takes more trials to show.
    most_trials = 2400

    def with_thresholds(self, look: Look, config: GateConfig) -> Look:
        return replace(look, margin=config.margin, min_saving=config.min_saving)

    def forecast(self, config: GateConfig, families: int, alpha: float, repeats: int) -> Forecast:
        spread = spread_after(repeats, noise_share=EQUAL_NOISE_SHARE)
        margin = detectable_lift(families, alpha, 0, spread)
        if margin <= config.margin:
            return Forecast(margin)
        least_spread = spread_after(MOST_REPEATS, noise_share=EQUAL_NOISE_SHARE)
        needed = families_needed(config.margin, alpha, 0, least_spread)
        return Forecast(
            margin,
            f"Even an equal text may well fail: {families:,} test tasks suit a gate.margin of "
            f"about {margin:.2f}. A margin of {config.margin:g} takes about {needed:,} tasks at "
            f"{MOST_REPEATS} repeats.",
        )

    def cannot_replace(self, base: Arm, opponents: Sequence[Opponent]) -> list[Opponent]:
        """Only the texts in use. The base prompt may well be cheaper than they are."""
        return [opponent for opponent in opponents if opponent.role != "best"]

    def needs_rehearsal(self, opponents: Sequence[Opponent]) -> bool:
        return True

    def lost_rehearsal(self, comparison: Comparison, look: Look) -> str:
        saving = _saving(comparison)
        # An equal text often trails by a margin on a few tasks, so only a clear loss counts.
        clearly_worse = any(
            control.within and control.within.ci[1] <= 0 for control in comparison.controls.values()
        )
        if saving.share > look.min_saving and not clearly_worse:
            return ""
        return (
            f"On held-out data the best candidate saves {saving.share:.0%}, and changes the score "
            f"by {points(comparison.lift.mean)}. That could not pass, so the test stays sealed."
        )

    def _lacks_evidence(self, comparison: Comparison, look: Look) -> Decision | None:
        if all(beats(control, look.alpha) for control in comparison.controls.values()):
            return None
        return nothing_to_lose(comparison, look.margin or 0.0)

    def _weigh_means(self, comparison: Comparison, look: Look) -> Decision:
        saving = _saving(comparison)
        margin = margin_of(look.margin or 0.0)
        share = _share_saved(saving)
        beside = f" beside {saving.against}" if saving.against else ""
        if saving.share <= look.min_saving:
            reason = f"It does not save {look.min_saving:.0%}{beside}: the saving is {share}."
            return Decision("not_proven", reason, _SAVE_MORE, follow_up="search")
        for name, control in comparison.controls.items():
            assert control.within
            if not passes(control.within, look.alpha):
                reason = f"{_short_of_margin(name, control, look)} The saving is {share}."
                return not_proven(reason, control.within, comparison, look)
        if saving.p > look.alpha:
            reason = (
                f"As good within {margin}, but not shown to save {look.min_saving:.0%}{beside}: "
                f"the saving is {share}."
            )
            return Decision("not_proven", reason, _SAVE_MORE, follow_up="search")
        if doubt := unpriced_saving(saving, look.min_saving):
            return doubt
        change = figures(comparison.controls[INCUMBENT].lift, "change")
        reason = (
            f"It is cheaper, and at most {margin} below what is in use, on {comparison.n} sealed "
            f"tasks: {change}. It saves {share}{beside}: {_amount(saving, comparison)} for each "
            f"1,000 tasks. {_if_cache_is_cold(saving, look)}"
        ).strip()
        if comparison.unit.startswith("estimated"):
            reason += " Usage was missing, so both sides are counted by the length of their texts."
        return promoted(reason, look)

    def _trails(self, comparison: Comparison, look: Look) -> bool:
        return _saving(comparison).share <= look.min_saving or any(
            control.within and control.within.mean <= 0 for control in comparison.controls.values()
        )


def _share_saved(saving: Saving) -> str:
    """The interval is left out if it is narrower than the rounding."""
    low, high = (f"{end:.0%}" for end in saving.ci)
    share = f"{saving.share:.0%}"
    return share if low == high == share else f"{share}, 95% interval {low} to {high}"


def _saving(comparison: Comparison) -> Saving:
    assert comparison.saving
    return comparison.saving


def _short_of_margin(name: str, control: Control, look: Look) -> str:
    margin = look.margin or 0.0
    if control.lift.ci[1] < -margin:
        opening = f"Worse than {control_name(name, control)} by more than"
    else:
        opening = f"Not shown to be as good as {control_name(name, control)}, within"
    return f"{opening} the margin of {margin_of(margin)}: {figures(control.lift, 'change')}."


def _amount(saving: Saving, comparison: Comparison) -> str:
    if not comparison.unit.endswith("usd"):
        return f"{saving.per_1000:,.0f} {comparison.unit}"
    return f"${saving.per_1000:,.2f}" if saving.per_1000 >= 0.1 else f"${saving.per_1000:.4f}"


def _if_cache_is_cold(saving: Saving, look: Look) -> str:
    """A warning, if the saving rests on the provider's cache.

    A test keeps that cache warm, and light traffic in production may not.
    """
    cold = saving.cold_share
    if cold is None or (cold > look.min_saving and cold > saving.share / 2):
        return ""
    effect = f"saves only {cold:.0%}" if cold > 0 else f"costs {1 - cold:.2f} times as much"
    return f"That saving rests on the provider's cache staying warm: with a cold one it {effect}."
