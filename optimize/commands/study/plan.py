"""What a study can show and what it is likely to cost, before any call."""

from dataclasses import replace

from directives.store import Store
from evaluators.measure.statistics import (
    ASSUMED_SPREAD,
    detectable_lift,
    families_needed,
    power,
    sign_test,
    smallest_passing_lift,
)
from evaluators.models.accounts import NOTHING, Amount
from evaluators.tasks.splits import count_families
from optimize.commands.study.design import Condition, Design
from optimize.commands.study.manifest import Manifest
from optimize.commands.study.scenarios import read_scenarios
from optimize.commands.study.selection import fewest_families
from optimize.job.planning.estimates import contest_cost, estimate
from optimize.job.planning.notes import assumptions, warnings
from optimize.job.planning.reading import reading
from optimize.job.runtime import Runtime, open_runtime
from optimize.state.events import Plan
from optimize.state.journal import Journal
from optimize.state.ledger import Ledger, alpha_of, looks_by_name

WANTED_MARGIN = 0.1


async def plan_study(design: Design, manifest: Manifest) -> Plan:
    config = design.config
    hashes = [task.hash for task in manifest.tasks]
    ledger = Ledger(Store(), manifest.name)
    look = ledger.look(manifest.look_id)
    examples = manifest.selection(design).tasks
    number = look.number if look else 1 + ledger.looks_at(examples)
    each: dict[str, Amount] = {}
    priced = True
    for condition in design.conditions:
        keyless = condition.experiment.with_settings({"dry_run": True})
        async with open_runtime(keyless, Journal(), None) as runtime:
            each[condition.label] = _cost_of_a_task(
                runtime, condition, len(hashes or manifest.pilot), design
            )
            priced = priced and runtime.priced
            basis = assumptions(runtime)
            notes = warnings(runtime)
    parts = {"pilot": sum(each.values(), NOTHING) * len(manifest.pilot)} if manifest.pilot else {}
    parts |= {label: cost * len(hashes) for label, cost in each.items() if hashes}
    if cap := config.budget.passed_by(sum(parts.values(), NOTHING)):
        notes.append(
            f"The estimate passes {cap}. If that runs out, the study stops as inconclusive."
        )
    for name in looks_by_name(Store(), examples).keys() - {ledger.folder.name}:
        notes.append(
            f"Some of these tasks were tested under the name {name}. Only name={name} counts "
            "those looks."
        )
    families = len({task.family for task in manifest.tasks})
    sizes = {"train": len(manifest.pilot), "heldout": 0, "test": len(hashes)}
    return Plan(
        sizes=sizes,
        parts=parts,
        priced=priced,
        families=families,
        look=number,
        alpha=alpha_of(number),
        notes=tuple(notes),
        basis=basis,
        reading=reading(design.first),
    )


def state_power(design: Design, manifest: Manifest, plan: Plan) -> list[str]:
    """Say, in sentences, what a study of this size can prove."""
    settings = design.config.study
    bar = design.config.gate.min_lift
    n = plan.families
    alpha = plan.alpha
    wanted = settings.wanted_lift or min(1.0, bar + WANTED_MARGIN)
    lines = []
    if manifest.is_pilot:
        selection = manifest.selection(design)
        lines.append(
            f"This is a pilot, and can prove nothing: it has {count_families(selection.pilot)} "
            "families, and a study needs "
            f"{fewest_families(design, alpha) + settings.pilot.families}. No later study can use "
            "its tasks."
        )
    elif "lift" in settings.rule:
        usual = 100 * detectable_lift(n, alpha, bar)
        least = 100 * max(bar, smallest_passing_lift(n, alpha))
        lines.append(
            f"With {n:,} independent tasks, a gain of {usual:.0f} points would usually be proven, "
            f"and one under {least:.0f} points never."
        )
    if "lift" in settings.rule:
        needed = families_needed(wanted, alpha, bar)
        enough = (
            f"80% power takes {needed:,} families"
            if needed
            else "no number of families gives 80% power"
        )
        has = (
            ""
            if manifest.is_pilot
            else f"the power is about {power(wanted, n, alpha, bar):.0%}, and "
        )
        lines.append(f"For a true lift of {wanted:g} (study.wanted_lift), {has}{enough}.")
        each = ""
        if len(design.conditions) > 1:
            each = f" They are for each of the {len(design.conditions)} conditions."
        lines.append(
            "These figures assume that the families' differences have a spread of "
            f"{ASSUMED_SPREAD}.{each}"
        )
    if n and settings.counts_effort:
        wins = next(
            (wins for wins in range(n // 2, n + 1) if sign_test(wins, n - wins) <= alpha), n + 1
        )
        lines.append(
            f"If both arms pass in all {n:,} families and none ties, the sign test needs a saving "
            f"in {wins:,}."
        )
    if n and "steers" in settings.rule:
        must = list(read_scenarios(manifest.selection(design).tasks, settings.steer).values())
        lines.append(
            f"A steer must fire on {sum(must)} tasks and must not on {must.count(False)}. One "
            "miss fails it."
        )
    return lines


def _cost_of_a_task(runtime: Runtime, condition: Condition, tasks: int, design: Design) -> Amount:
    experiment = runtime.experiment
    repeats = design.config.gate.fixed_repeats
    # A study runs `current` on the condition's model, and meets no other version.
    opponents = replace(runtime.gate.opponents, deploy=runtime.lineup.on_this_model, best=None)
    cost = replace(
        contest_cost(
            runtime, runtime.gate.claim, opponents.facing(experiment.current, None), tasks
        ),
        trials=tasks * repeats,
        choices=(1,),
    )
    directive_cost = estimate(runtime, condition.directive)
    if "lift" in design.config.study.rule:
        return cost(directive_cost, estimate(runtime, experiment.base)) * (1 / tasks)
    return (
        directive_cost + estimate(runtime, experiment.current or experiment.base) + cost.grading * 2
    ) * repeats
