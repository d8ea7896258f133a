"""The main job: search, then gate the finalist. `beatblind gate` is the same job with no search."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any, Protocol

from directives.directive import REFUSED_FIELDS, Directive
from evaluators.measure.rollout import Rollout
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.usage import total
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from optimize.gate.claims.better import unmeasurable
from optimize.gate.config import GateConfig
from optimize.gate.opponents import replaced_by_promotion
from optimize.job.lookup import note_lookup
from optimize.job.planning.estimates import estimate, look_cost
from optimize.job.planning.power import measured_power
from optimize.job.resume import adopt_search, keep_search, needs_search
from optimize.job.runtime import Runtime
from optimize.job.seeds import starting_seeds
from optimize.job.teacher import for_search, teach
from optimize.search.config import Problem
from optimize.search.length import EARNS_NOTHING, LengthPrice
from optimize.search.loop import search
from optimize.search.objective.choice import objective_for
from optimize.state.events import Decided, Decision, Event, Searched
from optimize.state.journal import Journal
from optimize.state.record import Record

SAMPLED_GRADES = 50


class GateCost(Protocol):
    def __call__(self, rollout: Amount, blind: Amount, repeats: int | None = None, /) -> Amount:
        """The gate's cost, from that of a finalist's rollout and of a blind attempt.

        With no `repeats`, it is the amount to set aside.
        """


async def optimize(runtime: Runtime) -> Decision:
    if runtime.experiment.job != "optimize":
        return conclude(runtime, await _gate_given(runtime))
    splits = runtime.experiment.splits
    earlier = copy(runtime.journal.record)
    has_gate = runtime.gate.config.enabled
    gate_cost: GateCost = _with_scorers(runtime) if has_gate else lambda *costs: NOTHING
    record_use_when_paid(runtime, [*splits.train, *splits.heldout])
    await finish_search(runtime, gate_cost)
    decision = await gate_finalist(runtime, gate_cost)
    return conclude(runtime, _or_earlier_verdict(decision, earlier, runtime.journal))


def record_use_when_paid(runtime: Runtime, examples: Sequence[Example]) -> None:
    """At the first rollout, so that a run which never got a reply spoils no task."""
    recorded = False

    def listen(event: Event) -> None:
        nonlocal recorded
        if not recorded and isinstance(event, Rollout):
            recorded = True
            runtime.gate.ledger.record_use(examples)

    runtime.journal.listeners.append(listen)
    for rollout in islice(runtime.journal.record.rollouts.values(), 1):
        listen(rollout)


def _with_scorers(runtime: Runtime) -> GateCost:
    """The look's cost. What MLflow's judges cost is known only once they have graded."""
    planned = look_cost(runtime)
    rollouts = runtime.journal.record.rollouts

    def cost(rollout: Amount, blind: Amount, repeats: int | None = None) -> Amount:
        latest = islice(reversed(rollouts.values()), SAMPLED_GRADES)
        paid = [graded.grade.usage for graded in latest if graded.grade.usage.calls]
        measured = Amount.of(total(paid)) * (1 / max(1, len(paid)))
        return replace(planned, grading=planned.grading.at_least(measured))(rollout, blind, repeats)

    return cost


def conclude(runtime: Runtime, decision: Decision) -> Decision:
    record = runtime.journal.record
    limits = runtime.experiment.limits
    if decision != record.decision or limits != record.limits:
        runtime.journal.emit(Decided(decision, limits))
    return decision


async def finish_search(runtime: Runtime, gate_cost: GateCost) -> None:
    """Run the search to its end.

    It keeps `gate_cost` of the budget back, and touches neither the test split nor the ledger.
    """
    adopt_search(runtime)
    if needs_search(runtime.journal.record, runtime.experiment.limits):
        await teach(runtime, _heldout_size(runtime), gate_cost(Amount(calls=1), Amount(calls=1)))
        runtime.journal.emit(await _search(runtime, gate_cost))
        keep_search(runtime)


async def gate_finalist(runtime: Runtime, gate_cost: GateCost) -> Decision:
    record = runtime.journal.record
    gate_config = runtime.gate.config
    searched = record.searched
    assert searched
    finalist = record.candidates[searched.best].directive(runtime.experiment.template)
    if not record.look:
        await note_lookup(runtime, _heldout(runtime))
    if not gate_config.enabled and (record.look is None or record.look_is_open):
        state = "its look stays unfinished" if record.look else "the test is sealed"
        next_step = "Run the same command with gate.enabled=true to test the best text."
        return Decision(
            "ungated",
            f"The gate is off, so {state} and nothing is proven.",
            next_step,
            not record.look,
            follow_up="enable",
        )
    if not record.look and (sealed := _no_finalist(searched, finalist, gate_config)):
        return sealed
    if (
        not record.look
        and gate_config.goal == "better"
        and (heldout := searched.standings[searched.best].heldout)
    ):
        runtime.journal.note(measured_power(runtime, heldout))
    cost = partial(gate_cost, searched.best_cost, searched.blind_cost)
    learned = partial(_refused_fields, runtime)
    return await runtime.gate.run(
        finalist, _heldout(runtime), cost(1), provenance(runtime), cost, learned
    )


async def _gate_given(runtime: Runtime) -> Decision:
    (seed,) = runtime.experiment.seeds
    finalist = runtime.experiment.directive
    runtime.admit_given("c0", runtime.arm(finalist), seed.source)
    if not runtime.gate.config.enabled:
        return Decision(
            "ungated",
            "The gate is off, so nothing was measured.",
            "Remove gate.enabled=false.",
            follow_up="enable",
        )
    cost = partial(
        look_cost(runtime), estimate(runtime, finalist), estimate(runtime, runtime.experiment.base)
    )
    learned = partial(_refused_fields, runtime)
    return await runtime.gate.run(finalist, (), NOTHING, provenance(runtime), cost, learned)


async def _search(runtime: Runtime, gate_cost: GateCost) -> Searched:
    experiment = runtime.experiment
    config = experiment.config
    train = for_search(runtime, experiment.splits.train)
    grading = config.judge.grading(train)
    if experiment.is_judged_by_model:
        grading = replace(grading, explanation=f"{grading.explanation} {EARNS_NOTHING}")
    problem = Problem(
        config=config.search,
        template=runtime.arm(experiment.template),
        base=runtime.base,
        seeds=starting_seeds(runtime),
        fixed=experiment.fixed,
        train=train,
        heldout=_heldout(runtime),
        reflector=runtime.models.get("reflector"),
        engine=runtime.engine,
        meter=runtime.meter,
        journal=runtime.journal,
        gate_cost=gate_cost,
        max_attempts=config.gate.max_attempts,
        concurrency=config.concurrency,
        seed=config.seed,
        grading=grading,
        objective=objective_for(config.gate),
        in_use=partial(_arm_in_use, runtime),
        test_tasks=len(runtime.gate.test),
        length=LengthPrice(is_a_model=experiment.is_judged_by_model),
    )
    runtime.cap_search()
    runtime.meter.set_aside = gate_cost(Amount(calls=1), Amount(calls=1))
    try:
        return await search(problem, experiment.limits)
    finally:
        runtime.meter.max_asked.clear()
        runtime.meter.set_aside = NOTHING


def _arm_in_use(runtime: Runtime) -> Arm:
    gate = runtime.gate
    return replaced_by_promotion(gate.facing()).arm


def _or_earlier_verdict(decision: Decision, earlier: Record, journal: Journal) -> Decision:
    """A search that went on and found nothing to test must not undo what was tested before."""
    fruitless = decision.verdict == "inconclusive" and decision.final and not journal.record.look
    searched = journal.record.searched
    before = earlier.searched
    if not (fruitless and searched and before and earlier.look and earlier.decision):
        return decision
    journal.note(f"The search went on, and the earlier verdict stands. {decision.reason}")
    journal.emit(replace(searched, best=before.best, leads=True, best_cost=before.best_cost))
    journal.emit(earlier.look)
    return earlier.decision


def _no_finalist(
    searched: Searched, finalist: Directive, gate_config: GateConfig
) -> Decision | None:
    """Why the test stays sealed."""
    more = f"Raise {searched.bound_by} and run the same command again"
    step = f"raise {searched.bound_by}" if searched.bound_by else "search"
    standing = searched.standings.get(searched.best)
    if standing is None or standing.heldout is None:
        return Decision(
            "inconclusive",
            f"{searched.bound_by} ran out before any candidate was scored.",
            f"{more}.",
            False,
            follow_up=step,
        )
    if searched.leads:
        return None
    evolved = {key for key, text in finalist.evolved.items() if text}
    if evolved and evolved.isdisjoint(standing.heldout.texts_used):
        return unmeasurable(standing.heldout, evolved, gate_config.max_attempts)
    if searched.bound_by.startswith("budget") and len(searched.standings) == 1:
        reason = (
            f"{searched.bound_by} ran out before any new text was scored, so the test stays sealed."
        )
        return Decision("inconclusive", reason, f"{more}.", final=False, follow_up=step)
    if not standing.heldout.score and not searched.bound_by:
        reason = "Even the best text scored 0 on held-out data, so the test stays sealed."
        return Decision(
            "inconclusive",
            reason,
            "Check data.answer and the judge: the plan shows how a key is read.",
            follow_up="plan",
        )
    requirement = objective_for(gate_config).requirement
    return Decision(
        "inconclusive",
        f"No candidate {requirement} on held-out data, so the test stays sealed.",
        f"{more}, or try a stronger reflector or another surface."
        if searched.bound_by
        else "Try other seeds, harder tasks, a stronger reflector or another surface.",
        follow_up=step,
    )


def _heldout(runtime: Runtime) -> list[Example]:
    return for_search(runtime, runtime.experiment.splits.heldout[: _heldout_size(runtime)])


def _heldout_size(runtime: Runtime) -> int:
    opened = runtime.journal.record.opened
    assert opened
    return opened.plan.sizes["heldout"]


def _refused_fields(runtime: Runtime) -> dict[str, Any]:
    """What the worker's endpoint turned down, so that `directive.request` leaves it out too."""
    worker = runtime.models.get("worker")
    return (
        {REFUSED_FIELDS: sorted(worker.refused_fields)} if worker and worker.refused_fields else {}
    )


def provenance(runtime: Runtime) -> dict[str, Any]:
    """What a promoted directive's evidence says of where it came from."""
    tracked = runtime.journal.record.tracked
    return {
        "model": runtime.experiment.worker_name,
        "data_hash": runtime.experiment.digests["test"],
        "judge": runtime.experiment.config.judge.kind,
        "mlflow_run_id": tracked and tracked.run_id,
        "code_version": version("beatblind"),
        **runtime.lineup.evidence(),
        **_model_labelled(runtime),
    }


def _model_labelled(runtime: Runtime) -> dict[str, Any]:
    """Which teacher's keys steered the search, and whether its worked examples may show them."""
    experiment = runtime.experiment
    keys = runtime.journal.record.model_labelled
    if not (keys and experiment.config.teacher):
        return {}
    about = {"teacher": experiment.config.teacher.name, "keys": keys}
    return {"model_labelled": {**about, "examples": experiment.chooses_examples}}
