"""What a look can show: guessed for the plan, and stated again from held-out data."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.measure.compare import Comparison
from evaluators.measure.statistics import (
    ASSUMED_NOISE_SHARE,
    EQUAL_NOISE_SHARE,
    detectable_lift,
    spread_after,
)
from evaluators.tasks.splits import count_families, without_copies_of
from evaluators.tasks.task import Example
from optimize.gate.protect import FEWEST_IN_A_SLICE
from optimize.gate.schedule import LAST_SHARE, plan_rounds
from optimize.job.judge_limits import least_provable
from optimize.job.resume import needs_search
from optimize.job.runtime import Runtime
from optimize.state.events import Look, Plan
from optimize.state.ledger import alpha_of

LEAST_SPREAD = 0.1


def with_power(plan: Plan, runtime: Runtime, look: Look | None, repeats: int) -> Plan:
    """The plan with its look, and the smallest lift that the look would usually prove.

    `look` is the one that the run will end in again, if any. `repeats` multiply the fixed ones.
    """
    experiment = runtime.experiment
    config = runtime.experiment.config.gate
    examples, number = _tasks_and_number(runtime, look)
    families = count_families(examples)
    alpha = alpha_of(number)
    rounds = len(plan_rounds(len(examples), families, repeats)) if config.repeats == "auto" else 1
    repeats *= config.fixed_repeats
    forecast = runtime.gate.claim.forecast(
        config,
        families,
        alpha=alpha * LAST_SHARE if rounds > 1 else alpha,
        repeats=1 if experiment.template.temperature == 0 else repeats,
    )
    notes = list(plan.notes)
    if runtime.journal.record.look and not look:
        notes.append(
            "This run has taken a look already. With these settings, any further test is look "
            f"{number}."
        )
    test = experiment.splits.test
    if spoiled := len(test) - len(runtime.gate.ledger.unspoiled(test)):
        notes.append(
            f"{spoiled} test tasks are left out, because they once helped to choose a text of "
            "this name."
        )
    notes += filter(None, [forecast.warning, _small_slices(runtime, examples)])
    detectable = forecast.detectable
    if experiment.config.judge.class_metric:
        least, note = least_provable(examples, runtime.gate.protected.classes, alpha)
        detectable = max(detectable, least)
        notes.append(note)
    return replace(
        plan,
        families=families,
        look=number,
        alpha=alpha,
        rounds=rounds,
        goal=config.goal,
        repeats=repeats,
        labels=runtime.gate.most_labels,
        detectable_lift=detectable,
        notes=tuple(notes),
    )


def measured_power(runtime: Runtime, heldout: Comparison) -> str:
    """The plan's guess again, from how the finalist and its control differed on held-out tasks."""
    opened = runtime.journal.record.opened
    config = runtime.experiment.config.gate
    assert opened
    examples, number = runtime.gate.next_look()
    spread = max(heldout.lift.spread, LEAST_SPREAD)
    noise_share = ASSUMED_NOISE_SHARE
    if heldout.noise is not None:
        noise_share = min(EQUAL_NOISE_SHARE, heldout.noise / spread**2)
    spread = spread_after(opened.plan.repeats, spread, noise_share)
    lift = detectable_lift(count_families(examples), alpha_of(number), config.min_lift, spread)
    test = "the test, with enough labels," if opened.plan.labels else "the test"
    gain = f"a gain of {100 * lift:.0f} points"
    return f"Going by the held-out tasks, {test} would usually prove {gain}."


def _tasks_and_number(runtime: Runtime, look: Look | None) -> tuple[list[Example], int]:
    experiment = runtime.experiment
    if look:
        frozen = set(look.tasks)
        tasks = [example for example in experiment.splits.test if example.task.hash in frozen]
        return tasks, look.number
    if experiment.job == "gate":
        return runtime.gate.next_look(replace(experiment.template, texts=experiment.seeds[0].texts))
    # The ledger hears of a search's tasks only at its first rollout.
    splits = experiment.splits
    record = runtime.journal.record
    test = without_copies_of([*splits.train, *splits.heldout], splits.test)
    is_over = record.decision and not needs_search(record, experiment.config.limits)
    if is_over and record.searched and not record.searched.leads and len(test) < len(splits.test):
        return splits.test, 1  # it ended with nothing to test, so it repeats with no test task left
    return replace(runtime.gate, test=test).next_look()


def _small_slices(runtime: Runtime, examples: Sequence[Example]) -> str:
    tested = {example.task.id for example in examples}
    sizes = {name: len(tested & tasks) for name, tasks in runtime.gate.protected.slices.items()}
    small = [f"{name} has {size}" for name, size in sizes.items() if size < FEWEST_IN_A_SLICE]
    return (
        f"On so few test tasks only great harm can show: {', '.join(small[:5])}." if small else ""
    )
