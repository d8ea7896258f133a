"""What a look can show: guessed for the plan, and stated again from held-out data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from directives.errors import InputError
from evaluators.measure.compare import Comparison
from evaluators.measure.statistics import (
    ASSUMED_NOISE_SHARE,
    EQUAL_NOISE_SHARE,
    detectable_lift,
    smallest_passing_lift,
    spread_after,
)
from evaluators.tasks.splits import count_families, without_copies_of
from evaluators.tasks.task import Example
from optimize.gate.protect import FEWEST_IN_A_SLICE
from optimize.gate.schedule import LAST_SHARE, plan_rounds
from optimize.job.inputs.data import stories_note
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
    gate_config = runtime.gate.config
    examples, number = _tasks_and_number(runtime, look)
    families = count_families(examples)
    alpha = alpha_of(number)
    rounds = (
        len(plan_rounds(len(examples), families, repeats)) if gate_config.repeats == "auto" else 1
    )
    repeats *= gate_config.fixed_repeats
    forecast = runtime.gate.claim.forecast(
        gate_config,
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
        least, note = _least_provable(examples, runtime.gate.protected.classes, alpha)
        detectable = max(detectable, least)
        notes.append(note)
    return replace(
        plan,
        families=families,
        look=number,
        alpha=alpha,
        rounds=rounds,
        goal=gate_config.goal,
        repeats=repeats,
        labels=runtime.gate.most_labels,
        detectable_lift=detectable,
        notes=tuple(notes),
    )


def measured_power(runtime: Runtime, heldout: Comparison) -> str:
    """The plan's guess again, from how the finalist and its control differed on held-out tasks."""
    opened = runtime.journal.record.opened
    gate_config = runtime.gate.config
    assert opened
    examples, number = runtime.gate.next_look()
    spread = max(heldout.lift.spread, LEAST_SPREAD)
    noise_share = ASSUMED_NOISE_SHARE
    if heldout.noise is not None:
        noise_share = min(EQUAL_NOISE_SHARE, heldout.noise / spread**2)
    spread = spread_after(opened.plan.repeats, spread, noise_share)
    lift = detectable_lift(count_families(examples), alpha_of(number), gate_config.min_lift, spread)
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
        return runtime.gate.next_look(experiment.directive)
    # The ledger hears of a search's tasks only at its first rollout.
    splits = experiment.splits
    record = runtime.journal.record
    test = without_copies_of([*splits.train, *splits.heldout], splits.test)
    is_over = record.decision and not needs_search(record, experiment.limits)
    if is_over and record.searched and not record.searched.leads and len(test) < len(splits.test):
        return splits.test, 1  # it ended with nothing to test, so it repeats with no test task left
    try:
        return replace(runtime.gate, test=test).next_look()
    except InputError as error:
        raise InputError(f"{error} {stories_note(splits)}".strip()) from error


def _small_slices(runtime: Runtime, examples: Sequence[Example]) -> str:
    tested = {example.task.id for example in examples}
    sizes = {name: len(tested & tasks) for name, tasks in runtime.gate.protected.slices.items()}
    small = [f"{name} has {size}" for name, size in sizes.items() if size < FEWEST_IN_A_SLICE]
    return (
        f"On so few test tasks only great harm can show: {', '.join(small[:5])}." if small else ""
    )


def _least_provable(
    tested: Sequence[Example], classes: Mapping[str, str], alpha: float
) -> tuple[float, str]:
    """About the least gain that a look can prove where classes count alike, and a note on why."""
    families = {(classes[example.task.id], example.family) for example in tested}
    sizes = Counter(dict.fromkeys(sorted(set(classes.values())), 0))
    sizes.update(name for name, _ in families)
    absent = [name for name, size in sizes.items() if not size]
    rarest = min(+sizes, key=sizes.__getitem__, default="")
    least = smallest_passing_lift(len(sizes) * sizes[rarest], alpha) + len(absent) / len(sizes)
    cause = f'"{rarest}" has {sizes[rarest]:,} test tasks'
    if absent:
        cause = f'no test task has {len(absent)} of them, such as "{absent[0]}"'
    least = min(1.0, least)
    return least, (
        f"judge.metric counts all classes alike, and {cause}. A gain below about "
        f"{100 * least:.0f} points cannot be proven. More rows of the rarest classes lower that."
    )
