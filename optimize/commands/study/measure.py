"""One condition of a study: its arms on the same tasks, then its rules."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

from evaluators.measure.compare import Comparison, by_family, paired_lift
from evaluators.measure.rollout import kept
from evaluators.tasks.task import Example
from optimize.commands.study.config import Rule, StudySettings
from optimize.commands.study.design import Condition
from optimize.commands.study.reduction import Pair, rule_on_reduction
from optimize.commands.study.scenarios import read_scenarios, rule_on_steers
from optimize.gate.claims import CLAIMS
from optimize.gate.evidence import MAX_LOST_SHARE
from optimize.gate.protect import Protected
from optimize.job.runtime import Runtime
from optimize.state.events import Look
from optimize.state.findings import Measured, Outcome, Ruling

STUDY, PILOT = "study", "pilot"
ARMS: tuple[Literal["directive", "baseline"], ...] = ("directive", "baseline")


def arm_name(arm: str, label: str) -> str:
    """The name under which the journal holds the arm as a candidate."""
    return f"{arm} on {label}"


async def measure(
    runtime: Runtime,
    condition: Condition,
    settings: StudySettings,
    look: Look,
    examples: Sequence[Example],
    purpose: str,
) -> tuple[Measured, list[Pair]]:
    """Run both arms and apply the rules. A pilot gets figures, and no rulings."""
    # What an outage took stays lost until a resume, so that no arm gets more tries than the retry
    # rule's.
    engine = replace(runtime.engine, given_up=set())
    # Each condition names a model, on which every text runs.
    opponents = replace(runtime.gate.opponents, deploy=runtime.lineup.on_this_model)
    gate = replace(runtime.gate, engine=engine, opponents=opponents)
    current = runtime.experiment.current
    look = replace(look, finalist=condition.directive, incumbent=current)
    arms = [
        runtime.arm(condition.directive),
        gate.opponents.arm_of(current) if current else runtime.base,
    ]
    for name, arm in zip((arm_name(role, condition.label) for role in ARMS), arms, strict=True):
        runtime.admit_given(name, arm, name)
    wants_lift = "lift" in settings.rule
    if not (look.rounds and wants_lift):  # otherwise the gate has them take turns with the controls
        await engine.evaluate(arms, examples, purpose, range(look.repeats))
    comparison = await gate.compare(look, examples, purpose) if wants_lift else None
    treated, baseline = await engine.evaluate(arms, examples, purpose, range(look.repeats))
    pairs = list(zip(treated, baseline, strict=True))
    rules = dict.fromkeys(settings.rule) if purpose != PILOT else ()
    rulings = tuple(_ruling(rule, pairs, comparison, look, examples, settings) for rule in rules)
    return replace(_figures(condition, pairs, comparison), rulings=rulings), pairs


def _figures(
    condition: Condition, pairs: Sequence[Pair], comparison: Comparison | None
) -> Measured:
    about = condition.label, condition.experiment.worker_name, condition.budget
    if comparison:
        against = comparison.strongest
        return Measured(
            *about,
            comparison.score,
            against,
            comparison.controls[against].score,
            comparison.lift,
            comparison,
        )
    whole = [(treated, other) for treated, other in pairs if not (treated.lost or other.lost)]
    if not whole:
        return Measured(*about, None, "baseline", None, None, None)
    rollouts = [treated for treated, _ in whole]
    score, baseline = (
        fmean(by_family(rollouts, [pair[side].score for pair in whole])) for side in (0, 1)
    )
    lift = paired_lift(rollouts, [treated.score - other.score for treated, other in whole])
    return Measured(*about, score, "baseline", baseline, lift, None)


def _ruling(
    rule: Rule,
    pairs: Sequence[Pair],
    comparison: Comparison | None,
    look: Look,
    examples: Sequence[Example],
    settings: StudySettings,
) -> Ruling:
    if rule == "lift":
        decision = CLAIMS["better"].decide(comparison, look, Protected())
        outcome: Outcome = "not_proven" if decision.verdict == "not_proven" else "inconclusive"
        return Ruling(
            rule,
            "proven" if decision.verdict == "promoted" else outcome,
            decision.reason,
            {},
            decision.final,
        )
    studied = {key for key, text in look.finalist.evolved.items() if text}
    made = kept(treated for treated, _ in pairs)
    unused = (
        made and studied and all(studied.isdisjoint(rollout.work.texts_used) for rollout in made)
    )
    idle = Ruling(
        rule,
        "inconclusive",
        "The text under study never reached a model, so nothing was learned about it.",
    )
    if rule == "steers":
        ruling = rule_on_steers(
            [treated for treated, _ in pairs], read_scenarios(examples, settings.steer)
        )
        return idle if unused and ruling.outcome == "proven" else ruling
    lost = len({treated.task for treated, other in pairs if treated.lost or other.lost})
    if lost > MAX_LOST_SHARE * len(examples):
        reason = (
            f"Outages took {lost} of {len(examples)} tasks, which is over {MAX_LOST_SHARE:.0%}."
        )
        return Ruling(rule, "inconclusive", reason, final=False)
    return idle if unused else rule_on_reduction(pairs, rule, settings, look.alpha)
