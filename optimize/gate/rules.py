"""The rule that a lift must pass, and the verdict that follows. Pure."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from evaluators.measure.compare import (
    BEST,
    BLIND,
    INCUMBENT,
    RANDOM,
    VOTE,
    Comparison,
    Control,
    Lift,
)
from evaluators.measure.controls import MAX_ATTEMPTS
from evaluators.measure.statistics import ZERO
from evaluators.settings import Settings, one_or_many
from evaluators.strategies.strategy import idle_warning
from optimize.gate.wording import (
    PLAIN_NAMES,
    below_deployed,
    figures,
    harms,
    margin_of,
    not_proven,
    plain_name,
    shortfall,
)
from optimize.state.events import Decision, Look

MAX_LOST_SHARE = 0.05
_AFTER_A_VETO = (
    "Mend the text where it does harm, or say in search.goal what must not suffer and search again."
)
# They change what follows from a verdict, and not the verdict.
BESIDE_THE_QUESTION = {"enabled", "require", "promote"}


def _protected(given: Any) -> Any:
    if isinstance(given, Mapping):
        return [
            f"{column}:{value}" for column, values in given.items() for value in one_or_many(values)
        ]
    return ["classes"] * given if isinstance(given, bool) else one_or_many(given)


class GateConfig(Settings):
    enabled: bool = True
    require: bool = False  # exit 3 unless the text passes
    promote: bool = True  # if false, a text that passes is recorded as proven, and not put in use
    goal: Literal["better", "cheaper"] = "better"
    min_lift: float = Field(0.0, ge=0, lt=1)
    margin: float = Field(0.05, gt=0, le=0.5)  # the loss that still counts as no worse
    min_saving: float = Field(0.2, ge=0, lt=1)
    protect: Annotated[tuple[str, ...], BeforeValidator(_protected)] = ()
    max_attempts: int = Field(MAX_ATTEMPTS, ge=1)
    repeats: PositiveInt | Literal["auto"] = (
        "auto"  # of each test task; they are averaged, not counted
    )

    @property
    def fixed_repeats(self) -> int:
        return 1 if self.repeats == "auto" else self.repeats

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """Release 1's default was one repeat, and its looks must keep their ids."""
        return super().hashed(exclude) | {"repeats": self.fixed_repeats}


def passes(lift: Lift, alpha: float, min_lift: float = 0.0) -> bool:
    return (
        lift.ci[0] > ZERO
        and lift.mean >= min_lift - ZERO
        and lift.task_mean > ZERO
        and lift.p <= alpha
    )


def beats(control: Control, alpha: float, min_lift: float = 0.0) -> bool:
    """The lift passes, and still does if the tasks lost in the candidate's own calls score 0 for it."""
    return all(
        passes(lift, alpha, min_lift) for lift in (control.lift, control.with_losses) if lift
    )


def trails(comparison: Comparison, look: Look) -> bool:
    """Whether the figures so far fall short of the claim, even if taken at face value."""
    if comparison.saving and comparison.saving.share <= look.min_saving:
        return True
    return any(
        (control.within or control.lift).mean <= 0 for control in comparison.controls.values()
    )


def hardest(first: Comparison, second: Comparison, alpha: float, min_lift: float) -> Comparison:
    """Of each control, the one that is harder to beat, so that to pass is to pass against both."""

    def hardness(control: Control) -> tuple[bool, bool, float]:
        lift, with_losses = control.lift, control.with_losses or control.lift
        return (
            not passes(lift, alpha, min_lift),
            not passes(with_losses, alpha, min_lift),
            control.score,
        )

    controls = {
        name: max(own, second.controls.get(name, own), key=hardness)
        for name, own in first.controls.items()
    }
    return replace(first, controls=controls, lost=max(first.lost, second.lost))


def decide(comparison: Comparison | None, look: Look) -> Decision:
    """Promote only if the rule holds against every control, and nothing that is protected was harmed."""
    if comparison is None or comparison.lost > MAX_LOST_SHARE * len(look.tasks):
        decision = _outage(comparison.lost if comparison else len(look.tasks), look)
    elif look.margin is not None:
        decision = _vetoed(_weigh_saving(comparison, look, look.margin), comparison)
    else:
        evolved = {key for key, text in look.finalist.evolved.items() if text}
        obstacle = unmeasurable(comparison, evolved, look.max_attempts)
        decision = obstacle or _vetoed(_weigh_lift(comparison, look), comparison)
    if comparison and not comparison.steered and (warning := idle_warning(look.finalist.strategy)):
        decision = replace(
            decision, reason=f"{decision.reason} The driver {look.finalist.strategy} {warning}"
        )
    return replace(decision, look=look.number, alpha=look.alpha, comparison=comparison)


def unmeasurable(comparison: Comparison, evolved: set[str], max_attempts: int) -> Decision | None:
    """Why no lift in this comparison could count."""
    if evolved and evolved.isdisjoint(comparison.texts_used):
        return Decision(
            "inconclusive",
            "The evolved text never reached a model, so nothing was learned about it.",
            "A refine or analyst text is used only after a first attempt fails the check. "
            "Use a stricter check or harder tasks, or evolve surface=system.",
        )
    if not (comparison.controls[RANDOM].reaches_cost or comparison.controls[VOTE].reaches_cost):
        return Decision(
            "inconclusive",
            f"The directive costs more than {max_attempts} blind attempts, so no control could match it.",
            "Shorten the text, lower k, or raise gate.max_attempts.",
        )
    return None


def _outage(lost: int, look: Look) -> Decision:
    return Decision(
        "inconclusive",
        f"Outages took {lost} of {len(look.tasks)} test tasks, which is over {MAX_LOST_SHARE:.0%}.",
        "Run the same command again when the endpoint is well. It retries those tasks in the same look.",
        final=False,
        follow_up="resume",
    )


def _weigh_lift(comparison: Comparison, look: Look) -> Decision:
    controls = comparison.controls
    failed = [
        name
        for name, control in controls.items()
        if not passes(control.lift, look.alpha, look.min_lift)
    ]
    if failed:
        worst = min(
            failed,
            key=lambda name: (round(controls[name].lift.mean, 12), name not in (BLIND, RANDOM)),
        )
        lift, worse = controls[worst].lift, controls[worst].lift.ci[1] < -ZERO
        leads = ("Not shown to be better than", "Worse than")
        lead = (
            leads
            if BLIND in failed
            else [f"It beats your prompt, but is {one.lower()}" for one in leads]
        )
        reason = f"{lead[worse]} {plain_name(worst, controls[worst])}: {figures(lift)}. {shortfall(lift, look)}"
        return not_proven(reason.strip(), lift, comparison, look)
    if not all(beats(control, look.alpha, look.min_lift) for control in controls.values()):
        return Decision(
            "not_proven",
            "The lift does not hold once the tasks lost in the directive's own calls score 0 for it.",
            "See whether the text makes the model hang on hard tasks, or raise model.timeout; then use fresh tasks.",
        )
    strongest = controls[comparison.strongest]
    reason = (
        f"It beat every control on {comparison.n} sealed tasks. Against the strongest, "
        f"{plain_name(comparison.strongest, strongest)}: {figures(strongest.lift)}.{below_deployed(comparison, look)}"
    )
    return promoted(reason, look)


def _weigh_saving(comparison: Comparison, look: Look, margin: float) -> Decision:
    saving, names = comparison.saving, {INCUMBENT: "what is in use", BEST: PLAIN_NAMES[BEST]}
    assert saving
    share = f"{saving.share:.0%}, 95% interval {saving.ci[0]:.0%} to {saving.ci[1]:.0%}"
    dearer = "Shorten the text, lower k, or try a cheaper model."
    if saving.share <= look.min_saving:
        reason = f"It does not save {look.min_saving:.0%}: the saving is {share}."
        return Decision("not_proven", reason, dearer, follow_up="search")
    for name, control in comparison.controls.items():
        assert control.within
        if not passes(control.within, look.alpha):
            other, is_worse = names.get(name, "the promoted version"), control.lift.ci[1] < -margin
            lead = (
                f"Worse than {other} by more than"
                if is_worse
                else f"Not shown to be as good as {other}, within"
            )
            reason = f"{lead} the margin of {margin_of(margin)}: {figures(control.lift, 'change')}. The saving is {share}."
            return not_proven(reason, control.within, comparison, look)
    if saving.p > look.alpha:
        reason = f"As good within {margin_of(margin)}, but not shown to save {look.min_saving:.0%}: the saving is {share}."
        return Decision("not_proven", reason, dearer, follow_up="search")
    unit, amount = comparison.unit, saving.per_1000
    saved = (
        f"${amount:,.{2 if amount >= 0.1 else 4}f}" if unit == "usd" else f"{amount:,.0f} {unit}"
    )
    reason = (
        f"It is cheaper, and at most {margin_of(margin)} below what is in use, on {comparison.n} sealed tasks: "
        f"{figures(comparison.controls[INCUMBENT].lift, 'change')}. It saves {share}: {saved} for each 1,000 tasks."
    )
    return promoted(reason, look)


def promoted(reason: str, look: Look) -> Decision:
    next_step = (
        f"Load it with directives.load({look.finalist.name!r}), and commit the promoted folder."
    )
    return Decision("promoted", reason, next_step)


def _vetoed(decision: Decision, comparison: Comparison) -> Decision:
    if not harms(comparison):
        calm = " No harm was detected where gate.protect looks." * bool(comparison.slices)
        return (
            replace(decision, reason=decision.reason + calm)
            if decision.verdict == "promoted"
            else decision
        )
    veto = f"Vetoed by gate.protect: {harms(comparison)}."
    if decision.verdict != "promoted":
        return replace(
            decision,
            reason=f"{decision.reason} {veto}",
            next_step=_AFTER_A_VETO,
            follow_up="search",
        )
    return Decision(
        "not_proven",
        f"{veto} Over all tasks it would have passed.",
        _AFTER_A_VETO,
        follow_up="search",
    )
