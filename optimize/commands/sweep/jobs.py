"""The jobs of a sweep: searches with the test sealed, each on a fixed share of the budget."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import PositiveFloat

from directives.errors import InputError
from evaluators.measure.controls import Controls
from evaluators.measure.rereading import require_same_rules
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.meter import UNITS, Budget
from evaluators.models.model import connect
from evaluators.settings import Settings
from optimize.commands.sweep.questions import LEAST_BUDGET, Question, caps_of, naming, portion
from optimize.gate.cost import ContestCost
from optimize.job.experiment import Experiment
from optimize.job.main import conclude, finish_search
from optimize.job.planning.estimates import look_cost
from optimize.job.planning.plan import first_control_depth, make_plan
from optimize.job.resume import adopt_search
from optimize.job.runtime import Connect, Runtime, open_runtime
from optimize.job.teacher import for_search, teach
from optimize.search.config import PURPOSE
from optimize.state.events import TEACHER, Decision, Plan
from optimize.state.journal import Journal
from optimize.state.ledger import unspoiled_by
from optimize.state.record import Record

# Tokens and dollars are only guessed before the first call, so a guess may not take the whole
# budget.
MOST_GUESSED_SHARE = 2 / 3
# How those notes of a plan begin that hold for one job alone.
_OWN_HELDOUT = "The search can afford"
SEALED = Decision(
    "ungated",
    "This is one job of a sweep, which gates only its winner.",
    "See result.json in the folder above.",
)


class SweepConfig(Settings):
    # For each task: dollars if every model is priced, else tokens.
    max_cost: PositiveFloat | None = None


@dataclass(frozen=True)
class GateShare:
    """What is `held` for the gate before any job starts.

    `pools` counts the settings that controls are drawn under.
    """

    cost: ContestCost | None
    pools: int
    held: Amount = NOTHING

    def __call__(self, rollout: Amount, blind: Amount, repeats: int | None = None) -> Amount:
        if self.cost is None:
            return NOTHING
        repeats = repeats or self.cost.held_repeats(rollout, blind)
        with_one_pool = self.cost(rollout, blind, repeats)
        return with_one_pool + self.cost.controls(rollout, blind, repeats) * (self.pools - 1)

    def shortfall(self, rollout: Amount, blind: Amount, repeats: int | None = None) -> Amount:
        """What the gate needs beyond what is `held`. A job keeps that back from its own share."""
        need = self(rollout, blind, repeats or 1)
        return Amount(*(max(0, getattr(need, unit) - getattr(self.held, unit)) for unit in UNITS))


@dataclass(frozen=True)
class Shares:
    """How a question's budget is divided.

    `plan` is the gate's, for the job that would cost most to gate. `share` is one job's budget.

    A sweep whose searches have all ended keeps the `fewest_heldout` tasks that they used.
    """

    plan: Plan
    share: Budget
    held: Amount
    pools: int
    fewest_heldout: int = 0


@dataclass(frozen=True)
class Job:
    """All that a worker needs, so that it reads none of the driver's data or texts."""

    label: str
    experiment: Experiment
    plan: Plan
    gate: GateShare

    @property
    def max_calls(self) -> int:
        return self.experiment.config.search.max_calls

    def on_heldout(self, size: int) -> "Job":
        notes = tuple(note for note in self.plan.notes if not note.startswith(_OWN_HELDOUT))
        return replace(
            self, plan=replace(self.plan, sizes={**self.plan.sizes, "heldout": size}, notes=notes)
        )

    def capped(self, max_calls: int) -> "Job":
        experiment = self.experiment.with_settings({"search.max_calls": max_calls})
        return replace(self, experiment=experiment)


async def settle_shares(
    question: Question,
    root: Record,
    records: Sequence[Record],
    gone: Amount,
    pools: int,
    connect: Connect = connect,
) -> Shares:
    """Divide a question's budget between its gate and its jobs.

    `records` has an item for each job. `gone` is the spend of jobs that have left the sweep.
    """
    spent = [record.accounts.committed for record in records]
    all_ended = all(record.searched for record in records)
    if not all_ended:
        await _require_same_rules(question, records, connect)
    # Nothing else that the sweep has done may move its estimates. A run that has been opened is
    # never refused on an estimate.
    history = Record()
    history.look = root.look
    history.opened = root.opened if all_ended else None
    plans = await _plans(question, history, len(records), connect)
    used = sum(spent, gone)
    is_short = any(question.budget.passed_by(used + _gate_estimate(plan, pools)) for plan in plans)
    if is_short and not root.look:
        plans = await _plans(question, history, len(records), connect, rounds=False)
    estimates = [_gate_estimate(plan, pools) for plan in plans]
    caps = caps_of(question.budget)
    looked = Amount.of(root.accounts.by_purpose["look"]) if root.look else NOTHING
    gate_is_over = root.look is not None and not root.look_is_open
    held, share = {}, {}
    for unit in UNITS:
        cap = getattr(caps, unit)
        guess = max(getattr(estimate, unit) for estimate in estimates)
        held[unit] = guess if unit == "calls" else min(guess, MOST_GUESSED_SHARE * cap)
        for_gate = max(0 if gate_is_over else held[unit], getattr(looked, unit))
        free = cap - for_gate - getattr(gone, unit)
        even_share = _even_share(free, [getattr(amount, unit) for amount in spent])
        if cap and even_share < getattr(LEAST_BUDGET, unit) and not all_ended:
            raise InputError(
                f"budget.{unit} leaves nothing for a job, once the gate's share is set aside. "
                "Raise it, make the test split smaller, or sweep fewer jobs."
            )
        share[unit] = min(even_share, _earlier_share(unit, cap, root, records))
    sizes = [record.opened.plan.sizes["heldout"] for record in records if record.opened]
    return Shares(
        plan=_gate_plan(question, plans, pools),
        share=portion(question.budget, Amount(**share)),
        held=Amount(**held),
        pools=pools,
        fewest_heldout=min(sizes) if all_ended else 0,
    )


async def _require_same_rules(
    question: Question, records: Sequence[Record], connect: Connect
) -> None:
    """Refuse a change of scoring rules, since ended jobs are ranked against those to come."""
    stored = [rollout for record in records for rollout in record.rollouts.values()]
    if stored:
        experiment = next(iter(question.experiments.values()))  # they all have one judge
        async with open_runtime(experiment, Journal(), None, connect) as runtime:
            require_same_rules(runtime.engine.judge, experiment.template, stored)


def _earlier_share(unit: str, cap: float, root: Record, records: Sequence[Record]) -> float:
    """What a job had, unless the cap was raised since. A larger share would restart its search."""
    key = f"budget.{unit}"
    earlier_cap = root.limits.get(key)
    if earlier_cap is None or cap > earlier_cap:
        return math.inf
    shares = [record.limits.get(key) for record in records]
    return min((share for share in shares if share), default=math.inf)


def _gate_plan(question: Question, plans: Sequence[Plan], pools: int) -> Plan:
    """The plan of the job that would cost most to gate, with controls for each of the `pools`."""
    plan = max(plans, key=lambda plan: _gate_estimate(plan, pools).tokens)
    parts = {name: part * (pools if name == "controls" else 1) for name, part in plan.parts.items()}
    notes = list(plan.notes)
    spoiled = len(next(iter(question.experiments.values())).splits.test) - plan.sizes["test"]
    if spoiled:
        notes.append(
            f"{spoiled} test tasks are left out, because other jobs of this name train or select "
            "on them."
        )
    return replace(plan, parts=parts, notes=tuple(notes))


async def _plans(
    question: Question, history: Record, jobs: int, connect: Connect, *, rounds: bool = True
) -> list[Plan]:
    """Plan each job as if it were gated.

    Without `rounds`, for a sweep whose jobs have already spent what those would take.
    """
    plans = []
    for label, experiment in question.experiments.items():
        adjusted = _without_used(experiment, question)
        if not rounds:
            repeats = experiment.config.gate.fixed_repeats
            adjusted = adjusted.with_settings({"gate.repeats": repeats})
        with naming(label):
            async with open_runtime(adjusted, Journal(history), None, connect) as runtime:
                plans.append(make_plan(_as_at_the_look(runtime), jobs))
    return plans


async def make_job(
    question: Question,
    shares: Shares,
    label: str,
    experiment: Experiment,
    connect: Connect = connect,
) -> Job:
    ungated = {"gate.enabled": False, "gate.require": False}
    sealed = experiment.with_settings(
        {"out": question.folder(label), "budget": shares.share, **ungated}
    )
    async with open_runtime(sealed, Journal(), None, connect) as runtime:
        cost = look_cost(runtime) if experiment.config.gate.enabled else None
        return Job(label, sealed, make_plan(runtime), GateShare(cost, shares.pools, shares.held))


async def make_jobs(question: Question, shares: Shares, connect: Connect = connect) -> list[Job]:
    """Make the question's jobs, on the same held-out tasks so that they can be ranked."""
    jobs = [
        await make_job(question, shares, label, experiment, connect)
        for label, experiment in question.experiments.items()
    ]
    fewest = min(job.plan.sizes["heldout"] for job in jobs)
    return [job.on_heldout(max(fewest, shares.fewest_heldout)) for job in jobs]


async def draw_first_controls(runtime: Runtime, job: Job) -> None:
    """Draw the control attempts that a search begins with.

    The search finds them in its journal, on whatever machine it runs.
    """
    adopt_search(runtime)
    if not runtime.journal.record.candidates:
        experiment = job.experiment
        await teach(runtime, job.plan.sizes["heldout"])
        runtime.cap_search()
        controls = Controls(
            runtime.engine,
            runtime.base,
            for_search(runtime, experiment.splits.heldout[: job.plan.sizes["heldout"]]),
            PURPOSE,
        )
        depth = first_control_depth(experiment.template)
        await controls.deepen(min(depth, runtime.gate.config.max_attempts))


async def search_sealed(runtime: Runtime, job: Job) -> None:
    if job.gate.cost:
        runtime.gate.facing()  # so that a model in use which is gone stops the sweep now
    await finish_search(runtime, job.gate.shortfall)
    conclude(runtime, SEALED)


def whole_plan(shares: Shares, jobs: Sequence[Job], searches: int) -> Plan:
    """The plan of a sweep that runs `searches` jobs like these."""
    search = sum((job.plan.parts["search"] for job in jobs), NOTHING) * (searches / len(jobs))
    parts: Mapping[str, Amount] = {**shares.plan.parts, "search": search}
    if teaching := [job.plan.parts[TEACHER] for job in jobs if TEACHER in job.plan.parts]:
        parts = {**parts, TEACHER: max(teaching, key=lambda amount: amount.calls)}
    used = jobs[0].plan.sizes["heldout"]
    available = len(jobs[0].experiment.splits.heldout)
    notes = [note for note in shares.plan.notes if not note.startswith(_OWN_HELDOUT)]
    if used < available:
        notes.append(
            f"Every job uses {used} of the {available} held-out tasks. "
            "To use them all, raise search.max_calls, or the budget if that is what limits it."
        )
    notes += [note for job in jobs for note in job.plan.notes]
    sizes = {**shares.plan.sizes, "heldout": used}
    return replace(shares.plan, parts=parts, sizes=sizes, notes=tuple(dict.fromkeys(notes)))


def _gate_estimate(plan: Plan, pools: int) -> Amount:
    return plan.parts.get("gate", NOTHING) + plan.parts.get("controls", NOTHING) * pools


def _even_share(free: float, spent: Sequence[float]) -> float:
    """Divide `free` evenly between the jobs.

    A job that has spent more than an even share, before the sweep was extended, leaves less for the
    others.
    """
    left = sorted(spent)
    while len(left) > 1 and left[-1] > free / len(left):
        free -= left.pop()
    return free / len(left)


def _without_used(experiment: Experiment, question: Question) -> Experiment:
    """The test split as the ledger will leave it, once the use of the other splits is recorded."""
    test = unspoiled_by({example.task.hash for example in question.used}, experiment.splits.test)
    return replace(experiment, splits=replace(experiment.splits, test=test))


def _as_at_the_look(runtime: Runtime) -> Runtime:
    """The runtime without the sweep's own promotion as an incumbent.

    With it, a repeat would divide the budget in another way.
    """
    look = runtime.journal.record.look
    return replace(
        runtime, gate=replace(runtime.gate, unopposed=bool(look and look.incumbent is None))
    )
