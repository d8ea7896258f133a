"""What a look can show: guessed for the plan, and stated again from held-out data."""

from dataclasses import replace

from evaluators.measure.compare import Comparison
from evaluators.measure.statistics import (
    ASSUMED_NOISE_SHARE,
    detectable_lift,
    families_needed,
    spread_after,
)
from evaluators.tasks.splits import count_families
from optimize.gate.rounds import LAST_SHARE, MOST_REPEATS, plan_rounds
from optimize.job.runtime import Runtime
from optimize.state.events import Look, Plan
from optimize.state.ledger import alpha_of

# Two texts that are about as good agree on most tasks, so nearly all of their difference is the luck of a reply.
EQUAL_NOISE_SHARE = 0.93
LEAST_SPREAD = 0.1
FEWEST_IN_A_SLICE = 20


def with_reach(plan: Plan, runtime: Runtime, look: Look | None, repeats: int) -> Plan:
    """`look` is the one that the run will end in again, if any. `repeats` multiply the fixed ones."""
    experiment, config = runtime.experiment, runtime.experiment.config.gate
    if look:
        frozen = set(look.tasks)
        examples, number = (
            [one for one in experiment.splits.test if one.task.hash in frozen],
            look.number,
        )
    else:
        given = (
            replace(experiment.template, texts=experiment.seeds[0].texts)
            if experiment.job == "gate"
            else None
        )
        examples, number = runtime.gate.next_look(given)
    families, alpha, notes = count_families(examples), alpha_of(number), list(plan.notes)
    if runtime.journal.record.look and not look:
        notes.append(
            f"This run has taken a look already. With these settings, any further test is look {number}."
        )
    if spoiled := len(experiment.splits.test) - len(
        runtime.gate.ledger.unspoiled(experiment.splits.test)
    ):
        notes.append(
            f"{spoiled} test tasks are left out, because they once helped to choose a text of this name."
        )
    rounds = len(plan_rounds(len(examples), families, repeats)) if config.repeats == "auto" else 1
    bar, repeats = alpha * (LAST_SHARE if rounds > 1 else 1), repeats * config.fixed_repeats
    useful = 1 if experiment.template.temperature == 0 else repeats
    if config.goal == "cheaper":
        spread = spread_after(useful, noise_share=EQUAL_NOISE_SHARE)
        lift = detectable_lift(families, bar, 0, spread)
        if lift > config.margin:
            needed = families_needed(
                config.margin, bar, 0, spread_after(MOST_REPEATS, noise_share=EQUAL_NOISE_SHARE)
            )
            notes.append(
                f"Even an equal text may well fail: {families:,} test tasks suit a gate.margin of about {lift:.2f}. "
                f"A margin of {config.margin:g} takes about {needed:,} tasks at {MOST_REPEATS} repeats."
            )
    else:
        lift = detectable_lift(families, bar, config.min_lift, spread_after(useful))
    tested = {one.task.id for one in examples}
    sizes = {name: len(tested & tasks) for name, tasks in runtime.gate.protected.slices.items()}
    if small := [f"{name} has {size}" for name, size in sizes.items() if size < FEWEST_IN_A_SLICE]:
        notes.append(f"On so few test tasks only great harm can show: {', '.join(small[:5])}.")
    about = {
        "families": families,
        "look": number,
        "alpha": alpha,
        "rounds": rounds,
        "goal": config.goal,
    }
    return replace(plan, **about, repeats=repeats, detectable_lift=lift, notes=tuple(notes))  # type: ignore[arg-type]


def measured_reach(runtime: Runtime, heldout: Comparison) -> str:
    """From how the finalist and its control differed on held-out tasks, in place of the plan's guess."""
    assert runtime.journal.record.opened
    config, (examples, number) = runtime.experiment.config.gate, runtime.gate.next_look()
    spread = max(heldout.lift.spread, LEAST_SPREAD)
    share = (
        ASSUMED_NOISE_SHARE
        if heldout.noise is None
        else min(EQUAL_NOISE_SHARE, heldout.noise / spread**2)
    )
    spread = spread_after(runtime.journal.record.opened.plan.repeats, spread, share)
    lift = detectable_lift(count_families(examples), alpha_of(number), config.min_lift, spread)
    return f"Going by the held-out tasks, the test can detect a lift of about {lift:.2f}."
