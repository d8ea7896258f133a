"""What a job is likely to cost and what it can show, worked out before any call."""

from dataclasses import replace

from directives.compose import compose_system
from directives.directive import Directive
from directives.errors import InputError
from evaluators.models.accounts import NOTHING, Amount
from evaluators.strategies.builtin import find_strategy
from optimize.gate.cost import ContestCost
from optimize.job.planning.estimates import (
    dearest_seed,
    estimate,
    grading_cost,
    look_cost,
    mean_prompt_tokens,
    search_call_cost,
)
from optimize.job.planning.notes import assumptions, warnings
from optimize.job.planning.outlook import spread
from optimize.job.planning.power import with_power
from optimize.job.planning.reading import reading
from optimize.job.resume import needs_search
from optimize.job.runtime import Runtime
from optimize.job.teacher import teaching_cost, teaching_notes
from optimize.state.events import TEACHER, Look, Plan

# Before any search, the finalist is taken to cost this much more than the dearest seed.
ASSUMED_GROWTH = 1.3
# The held-out controls and one finalist may take this share of the search's calls.
HELDOUT_SHARE = 0.5
FEWEST_HELDOUT = 8
FEWEST_SEARCH_CALLS = 20
SHORT_REPLY_SHARE = 1 / 3
FEWEST_MEASURED_CALLS = 20


def make_plan(runtime: Runtime, searches: int = 1) -> Plan:
    """Estimate a job's cost and power before any call.

    Raises InputError if no result could pass the gate, for want of tasks or of budget, which
    `searches` share.
    """
    plan = _assumed_plan(runtime, searches)
    spend = runtime.journal.record.accounts.spend
    if spend.calls < FEWEST_MEASURED_CALLS or not spend.tokens:
        return replace(
            plan,
            basis=assumptions(runtime),
            spread=_spread(runtime, plan),
            most_usd=runtime.meter.budget.usd,
        )
    # What was measured changes only the figures shown. Sizes and refusals never rest on it.
    each = Amount.of(spend) * (1 / spend.calls)
    basis = (
        "The estimates are for the whole run, at the mean size of its "
        f"{spend.calls:,} calls so far."
    )
    parts = {
        name: replace(each * part.calls, calls=part.calls) for name, part in plan.parts.items()
    }
    return replace(plan, parts=parts, basis=basis)


def _spread(runtime: Runtime, plan: Plan) -> tuple[float, float] | None:
    """None for an agent, whose calls have no cap, and for the embedded model, which is free."""
    worker = runtime.models.get("worker")
    if worker is None or worker.config.provider == "local":
        return None
    system = compose_system(runtime.experiment.base.texts)
    prompt = round(mean_prompt_tokens(system, runtime.experiment.examples))
    return spread(runtime.models.values(), prompt, priced=plan.priced, repeats=plan.repeats)


def _assumed_plan(runtime: Runtime, searches: int) -> Plan:
    experiment = runtime.experiment
    max_calls = experiment.config.search.max_calls
    cost = look_cost(runtime) if runtime.gate.config.enabled else None  # before any model is priced
    rollout = dearest_seed(runtime)
    sizes = {name: len(examples) for name, examples in experiment.splits.named().items()}
    plan = Plan(
        sizes, {}, runtime.priced, notes=tuple(warnings(runtime)), reading=reading(experiment)
    )
    if experiment.job == "gate":
        return _with_look(plan, runtime, cost, rollout, NOTHING) if cost else plan
    call = search_call_cost(runtime, rollout)
    if cost:
        finalist = replace(rollout * ASSUMED_GROWTH, calls=rollout.calls)
        plan = _with_look(plan, runtime, cost, finalist, call * (max_calls * searches))
    return _with_search(plan, runtime, call, max_calls)


def _with_look(
    plan: Plan, runtime: Runtime, cost: ContestCost, finalist: Amount, searching: Amount
) -> Plan:
    """Add the look, with as many repeats as the budget leaves room for after `searching`."""
    blind = estimate(runtime, runtime.experiment.base)
    look = _own_look(runtime)
    fitting = (
        choice
        for choice in cost.choices
        if not runtime.meter.budget.passed_by(searching + cost(finalist, blind, choice))
    )
    repeats = max(next(fitting, 1), cost.held_repeats(finalist, blind))
    repeats = look.repeats // runtime.gate.config.fixed_repeats if look else repeats
    plan = with_power(plan, runtime, look, repeats)
    # A run that has begun is stopped by what it really spends, never by an estimate.
    if not (runtime.journal.record.opened or look):
        _require_budget(runtime, cost.trials, blind)
    parts = {
        "controls": cost.controls(finalist, blind, repeats),
        "gate": cost.finalist(finalist, repeats),
    }
    return replace(plan, parts=parts)


def _with_search(plan: Plan, runtime: Runtime, call: Amount, max_calls: int) -> Plan:
    """Add the teacher, and as many of a search's calls as the rest of the budget pays for."""
    budget = runtime.meter.budget
    opened = runtime.journal.record.opened
    sizes = plan.sizes
    share = sum(plan.parts.values(), teaching_cost(runtime, heldout_in_use(runtime, max_calls)))
    calls = min(max_calls, max(0, budget.room(share, call)))
    # Tokens and dollars are guessed, mostly too high, and a held-out split cut too small would
    # mislead the search.
    hoped = min(max_calls, max(0, budget.room(_if_short(share), _if_short(call))))
    if cap := budget.passed_by(share + call * FEWEST_SEARCH_CALLS):
        needs = "the teacher and the gate need" if TEACHER in runtime.models else "the gate needs"
        note = (
            f"By this estimate {needs} all of {cap}, so the run may well end inconclusive. "
            "Raise it."
        )
        plan = replace(plan, notes=(*plan.notes, note))
    used = max(heldout_in_use(runtime, hoped), opened.plan.sizes["heldout"] if opened else 0)
    if used < sizes["heldout"]:
        note = (
            f"The search can afford {used} of the {sizes['heldout']} held-out tasks. "
            "To use them all, raise search.max_calls, or the budget if that is what limits it."
        )
        plan = replace(plan, notes=(*plan.notes, note), sizes={**sizes, "heldout": used})
    teaching = teaching_cost(runtime, used)
    parts = {TEACHER: teaching} if teaching.calls else {}
    return replace(
        plan,
        parts={**parts, "search": call * int(calls), **plan.parts},
        notes=(*plan.notes, *teaching_notes(runtime.experiment, used)),
    )


def _own_look(runtime: Runtime) -> Look | None:
    """The look of the journal or the ledger, if this command will end in it again."""
    record = runtime.journal.record
    experiment = runtime.experiment
    gate = runtime.gate
    if experiment.job == "gate":
        look = gate.ledger.look(gate.look_id(experiment.directive))
        if look and not gate.ledger.is_void(look.id):
            return look
    if not record.look or runtime.gate.look_id(record.look.finalist) != record.look.id:
        return None
    return (
        None if record.searched and needs_search(record, runtime.experiment.limits) else record.look
    )


def _if_short(guess: Amount) -> Amount:
    return replace(guess * SHORT_REPLY_SHARE, calls=guess.calls)


def first_control_depth(template: Directive) -> int:
    """The blind attempts at each held-out task that a search begins with.

    Any text longer than the base costs more than one attempt, so its controls need a second.
    """
    return 2 if template.selector == "check" else max(2, template.k)


def heldout_in_use(runtime: Runtime, calls: float) -> int:
    """The number of held-out tasks that the search uses.

    A held-out split too large for the search's calls is cut to its first tasks, in hash order.
    """
    available = len(runtime.experiment.splits.heldout)
    pool = first_control_depth(runtime.experiment.template)
    each = (
        pool * estimate(runtime, runtime.experiment.base).calls
        + dearest_seed(runtime).calls
        + (pool + 1) * grading_cost(runtime).calls
    )
    return min(available, max(FEWEST_HELDOUT, int(HELDOUT_SHARE * calls / each)))


def _require_budget(runtime: Runtime, trials: int, blind: Amount) -> None:
    """Refuse a budget that is surely too small.

    It must cover one attempt for each arm, at a fraction of the estimate.
    """
    template = runtime.experiment.template
    attempts = 2 * trials * (1 if template.selector == "check" else template.k)
    # First attempts serve both arms.
    sharing = 0.5 if "refine" in find_strategy(template.strategy).uses else 1
    least = replace(blind * (attempts * sharing * 0.05), calls=attempts * sharing)
    if cap := runtime.meter.budget.passed_by(least):
        raise InputError(
            f"{cap} cannot pay for the gate alone, which needs at least {least.calls:,.0f} "
            f"calls on {trials} test tasks. "
            "Raise it, make the test split smaller, or use gate.enabled=false."
        )
