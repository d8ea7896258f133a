"""The main job: search, then gate the finalist. `beatblind gate` is the same job with no search."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from typing import Any

from directives.directive import Directive
from evaluators.measure.rollout import Rollout
from evaluators.models.books import NOTHING, Amount
from evaluators.tasks.task import Example
from optimize.gate.rules import unmeasurable
from optimize.jobs.lab import Lab
from optimize.jobs.plan import look_cost
from optimize.jobs.resume import adopt_search, keep_search, needs_search
from optimize.search.config import PURPOSE, Problem
from optimize.search.loop import search
from optimize.state.events import Admitted, Decided, Decision, Event, Proposed, Searched

GateCost = Callable[[Amount, Amount], Amount]  # from the cost of a finalist's rollout, and of a blind attempt


async def optimize(lab: Lab) -> Decision:
    if lab.experiment.job != "optimize":
        return conclude(lab, await _gate_given(lab))
    record, splits = lab.journal.record, lab.experiment.splits
    record_use_when_paid(lab, [*splits.train, *splits.heldout])
    cost, searched, look, tested = look_cost(lab), record.searched, record.look, record.decision
    await finish_search(lab, cost if lab.experiment.config.gate.enabled else lambda rollout, blind: NOTHING)
    decision = await gate_finalist(lab, cost)
    fruitless = decision.verdict == "inconclusive" and decision.final and not record.look
    if fruitless and searched and look and tested and record.searched:
        # The search went on and found nothing to test, which must not undo what was tested before.
        lab.journal.note(f"The search went on, and the earlier verdict stands. {decision.reason}")
        lab.journal.emit(replace(record.searched, best=searched.best, leads=True, best_cost=searched.best_cost))
        lab.journal.emit(look)
        decision = tested
    return conclude(lab, decision)


def record_use_when_paid(lab: Lab, examples: Sequence[Example]) -> None:
    """At the first rollout, so that a run which never got a reply spoils no task."""
    recorded = False

    def listen(event: Event) -> None:
        nonlocal recorded
        if not recorded and isinstance(event, Rollout):
            recorded = True
            lab.gate.ledger.record_use(examples)

    lab.journal.listeners.append(listen)
    for rollout in islice(lab.journal.record.rollouts.values(), 1):
        listen(rollout)


def conclude(lab: Lab, decision: Decision) -> Decision:
    record, limits = lab.journal.record, lab.experiment.config.limits
    if decision != record.decision or limits != record.limits:
        lab.journal.emit(Decided(decision, limits))
    return decision


async def finish_search(lab: Lab, gate_cost: GateCost) -> None:
    """It keeps `gate_cost` of the budget back, and touches neither the test split nor the ledger."""
    adopt_search(lab)
    if needs_search(lab.journal.record, lab.experiment.config.limits):
        lab.journal.emit(await _search(lab, gate_cost))
        keep_search(lab)


async def gate_finalist(lab: Lab, gate_cost: GateCost) -> Decision:
    record, config = lab.journal.record, lab.experiment.config
    searched = record.searched
    assert searched
    finalist = replace(lab.experiment.template, texts=record.candidates[searched.best].texts)
    if not config.gate.enabled and (record.look is None or record.look_is_open):
        state = "its look stays unfinished" if record.look else "the test is sealed"
        next_step = "Run the same command with gate.enabled=true to test the best text."
        return Decision("ungated", f"The gate is off, so {state} and nothing is proven.", next_step, not record.look)
    if not record.look and (sealed := _no_finalist(searched, finalist, config.gate.max_attempts)):
        return sealed
    cost = gate_cost(searched.best_cost, searched.blind_cost)
    return await lab.gate.run(finalist, _heldout(lab), cost, provenance(lab))


async def _gate_given(lab: Lab) -> Decision:
    (seed,) = lab.experiment.seeds
    finalist = replace(lab.experiment.template, texts=seed.texts)
    if not lab.journal.record.candidates:
        lab.journal.emit(Proposed("c0", (), seed.texts, "seed", lab.arm(finalist).id, source=seed.source))
        lab.journal.emit(Admitted("c0"))
    if not lab.experiment.config.gate.enabled:
        return Decision("ungated", "The gate is off, so nothing was measured.", "Remove gate.enabled=false.")
    return await lab.gate.run(finalist, (), NOTHING, provenance(lab))


async def _search(lab: Lab, gate_cost: GateCost) -> Searched:
    experiment, config = lab.experiment, lab.experiment.config
    problem = Problem(
        config.search,
        lab.arm(experiment.template),
        lab.base,
        experiment.seeds,
        experiment.fixed,
        experiment.splits.train,
        _heldout(lab),
        lab.models["reflector"],
        lab.engine,
        lab.meter,
        lab.journal,
        gate_cost,
        config.gate.max_attempts,
        config.concurrency,
        config.seed,
    )
    # The probes come out of the search's calls, so that the endpoint never sees more than `search.max_calls`.
    lab.meter.max_asked[PURPOSE] = config.search.max_calls - len(lab.gateway.probes)
    lab.meter.set_aside = gate_cost(Amount(calls=1), Amount(calls=1))
    try:
        return await search(problem, config.limits)
    finally:
        lab.meter.max_asked.clear()
        lab.meter.set_aside = NOTHING


def _no_finalist(searched: Searched, finalist: Directive, max_attempts: int) -> Decision | None:
    """Why the test stays sealed."""
    more = f"Raise {searched.bound_by} and run the same command again"
    standing = searched.standings.get(searched.best)
    if standing is None or standing.heldout is None:
        return Decision(
            "inconclusive", f"{searched.bound_by} ran out before any candidate was scored.", f"{more}.", False
        )
    if searched.leads:
        return None
    evolved = {key for key, text in finalist.evolved.items() if text}
    if evolved and evolved.isdisjoint(standing.heldout.texts_used):
        return unmeasurable(standing.heldout, evolved, max_attempts)
    if searched.bound_by.startswith("budget") and len(searched.standings) == 1:
        reason = f"{searched.bound_by} ran out before any new text was scored, so the test stays sealed."
        return Decision("inconclusive", reason, f"{more}.", final=False)
    return Decision(
        "inconclusive",
        "No candidate led its strongest control on held-out data, so the test stays sealed.",
        f"{more}, or try a stronger reflector or another surface."
        if searched.bound_by
        else "Try other seeds, harder tasks, a stronger reflector or another surface.",
    )


def _heldout(lab: Lab) -> list[Example]:
    opened = lab.journal.record.opened
    assert opened
    return lab.experiment.splits.heldout[: opened.plan.sizes["heldout"]]


def provenance(lab: Lab) -> dict[str, Any]:
    """What a promoted directive's evidence says of where it came from."""
    tracked = lab.journal.record.tracked
    return {
        "model": lab.experiment.worker_name,
        "data_hash": lab.experiment.digests["test"],
        "judge": lab.experiment.config.judge.kind,
        "mlflow_run_id": tracked and tracked.run_id,
        "code_version": version("beatblind"),
    }
