"""The rule that a lift must pass, and the verdict in plain words. Pure."""

from dataclasses import replace

from pydantic import Field

from evaluators.measure.compare import BLIND, INCUMBENT, RANDOM, VOTE, Comparison, Control, Lift
from evaluators.measure.controls import MAX_ATTEMPTS
from evaluators.measure.statistics import ZERO, families_needed
from evaluators.settings import Settings
from evaluators.strategies.strategy import idle_warning
from optimize.state.events import Decision, Look
from optimize.state.ledger import FIRST_ALPHA

MAX_LOST_SHARE = 0.05
# A small sample can show next to no spread, which would promise too much of a few more tasks.
LEAST_SPREAD = 0.2
HOPELESS_TASKS = 100_000

_PLAIN_NAMES = {
    BLIND: "one attempt with your prompt",
    RANDOM: "the same cost in retries",
    VOTE: "a vote of the same cost",
    INCUMBENT: "the incumbent at the same cost",
}


class GateConfig(Settings):
    enabled: bool = True
    require: bool = False  # exit 3 unless something is promoted
    min_lift: float = Field(0.0, ge=0, lt=1)
    max_attempts: int = Field(MAX_ATTEMPTS, ge=1)
    repeats: int = Field(1, ge=1)  # of each test task; they are averaged, not counted


def passes(lift: Lift, alpha: float, min_lift: float = 0.0) -> bool:
    return lift.ci[0] > ZERO and lift.mean >= min_lift - ZERO and lift.task_mean > ZERO and lift.p <= alpha


def beats(control: Control, alpha: float, min_lift: float = 0.0) -> bool:
    """The lift passes, and still does if the tasks lost in the candidate's own calls score 0 for it."""
    return all(passes(lift, alpha, min_lift) for lift in (control.lift, control.with_losses) if lift)


def hardest(first: Comparison, second: Comparison, alpha: float, min_lift: float) -> Comparison:
    """Of each control, the one that is harder to beat, so that to pass is to pass against both."""

    def hardness(control: Control) -> tuple[bool, bool, float]:
        lift, with_losses = control.lift, control.with_losses or control.lift
        return not passes(lift, alpha, min_lift), not passes(with_losses, alpha, min_lift), control.score

    controls = {name: max(own, second.controls.get(name, own), key=hardness) for name, own in first.controls.items()}
    return replace(first, controls=controls, lost=max(first.lost, second.lost))


def decide(comparison: Comparison | None, look: Look) -> Decision:
    """Promote only if the rule holds against every control."""
    decision = _obstacle(comparison, look) or _weigh(comparison, look)  # type: ignore[arg-type]
    if comparison and not comparison.steered and (warning := idle_warning(look.finalist.strategy)):
        decision = replace(decision, reason=f"{decision.reason} The driver {look.finalist.strategy} {warning}")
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


def _obstacle(comparison: Comparison | None, look: Look) -> Decision | None:
    if comparison is None or comparison.lost > MAX_LOST_SHARE * len(look.tasks):
        lost = comparison.lost if comparison else len(look.tasks)
        return Decision(
            "inconclusive",
            f"Outages took {lost} of {len(look.tasks)} test tasks, which is over {MAX_LOST_SHARE:.0%}.",
            "Run the same command again when the endpoint is well. It retries those tasks in the same look.",
            final=False,
        )
    evolved = {key for key, text in look.finalist.evolved.items() if text}
    return unmeasurable(comparison, evolved, look.max_attempts)


def _weigh(comparison: Comparison, look: Look) -> Decision:
    controls = comparison.controls
    failed = [name for name, control in controls.items() if not passes(control.lift, look.alpha, look.min_lift)]
    if failed:
        worst = min(failed, key=lambda name: (round(controls[name].lift.mean, 12), name not in (BLIND, RANDOM)))
        lead = "Not shown to be better than" if BLIND in failed else "Better than your prompt, but not than"
        lift = controls[worst].lift
        reason = f"{lead} {_PLAIN_NAMES[worst]}: {_figures(lift)}. {_shortfall(lift, look)}"
        return Decision("not_proven", reason.strip(), _what_would_settle(lift, look))
    if not all(beats(control, look.alpha, look.min_lift) for control in controls.values()):
        return Decision(
            "not_proven",
            "The lift does not hold once the tasks lost in the directive's own calls score 0 for it.",
            "See whether the text makes the model hang on hard tasks, or raise model.timeout; then use fresh tasks.",
        )
    strongest = comparison.strongest
    return Decision(
        "promoted",
        f"It beat every control on {comparison.n} sealed tasks. "
        f"Against the strongest, {_PLAIN_NAMES[strongest]}: {_figures(controls[strongest].lift)}.",
        f"Load it with directives.load({look.finalist.name!r}), and commit the promoted folder.",
    )


def _figures(lift: Lift) -> str:
    return f"lift {lift.mean:+.3f}, 95% interval {lift.ci[0]:+.3f} to {lift.ci[1]:+.3f}"


def _shortfall(lift: Lift, look: Look) -> str:
    """Said only where the interval alone would mislead."""
    if lift.ci[0] <= ZERO:
        return ""
    if lift.mean < look.min_lift - ZERO:
        return f"That is below gate.min_lift={look.min_lift:g}."
    if lift.task_mean <= ZERO:
        return "It gains on small families, but not over all tasks."
    return f"But p = {lift.p:.2g}, and look {look.number} at these tasks needs at most {look.alpha:.2g}."


def _what_would_settle(lift: Lift, look: Look) -> str:
    needed = families_needed(lift.mean, FIRST_ALPHA, look.min_lift, max(lift.spread, LEAST_SPREAD))
    if needed is None or needed > HOPELESS_TASKS or lift.task_mean <= ZERO:
        return "Keep what you have. More tasks are unlikely to help; try a stronger reflector or another surface."
    unit = "tasks" if lift.n == len(look.tasks) else "task families"
    return (
        f"If the true lift is {lift.mean:+.3f}, about {needed:,} fresh {unit} would show it four times in five. "
        "Put the best text through `beatblind gate` with data.test=<their file>."
    )
