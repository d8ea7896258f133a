"""Comparing strategies and directives on the train and held-out tasks, against one shared pool."""

import math
from collections.abc import Sequence
from dataclasses import replace

from directives.digest import digest
from directives.directive import Directive
from directives.errors import BeatblindError, InputError
from evaluators.measure.controls import REPEAT_SAMPLE, Controls
from evaluators.measure.rollout import Rollout, kept
from evaluators.measure.statistics import detectable_lift
from evaluators.measure.turns import Turns
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.meter import BudgetError
from evaluators.tasks.splits import count_families
from evaluators.tasks.task import Example
from optimize.commands.bench.arms import Bench
from optimize.commands.bench.scoreboard import Contender, Scoreboard, build_scoreboard
from optimize.gate.cost import MatchedCost
from optimize.job.main import record_use_when_paid
from optimize.job.planning.estimates import estimate
from optimize.job.planning.reading import reading
from optimize.job.prices import price_of
from optimize.job.runtime import Runtime
from optimize.state.events import Plan
from optimize.state.ledger import FIRST_ALPHA, Ledger

# Not "search": the replies that made a directive win a search would make it win here too.
PURPOSE = "bench"
STAGE_GROWTH = 1.5


async def run_bench(bench: Bench, runtime: Runtime) -> Scoreboard:
    """Measure every arm against the controls.

    If the budget runs out, the table is that of the last stage that every arm and control finished.
    """
    cautions = _cautions(bench, runtime)
    record_use_when_paid(runtime, bench.tasks)
    for label, directive in bench.arms.items():
        runtime.admit_given(label, runtime.arm(directive), label)
    board = await _finished_board(bench, runtime)
    turns, controls = _contest(bench, runtime)
    for size in () if board else _stages(bench):
        try:
            board = await _measure(bench, turns, controls, bench.tasks[:size])
        except BudgetError as error:
            if board is None:
                raise
            cautions.append(
                f"{error.cap} ran out, so the table covers {board.n:,} of the "
                f"{len(bench.tasks):,} tasks. Raise it and run the same command again to go on."
            )
            break
    assert board
    return replace(board, notes=[*bench.notes, *board.notes, *cautions])


def _contest(bench: Bench, runtime: Runtime) -> tuple[Turns, Controls]:
    purpose = _purpose(bench, runtime)
    engine = replace(runtime.engine, given_up=set())
    controls = Controls(engine, runtime.base, (), purpose)
    arms = [runtime.arm(directive) for directive in bench.arms.values()]
    return Turns(engine, purpose, arms, [controls]), controls


async def _finished_board(bench: Bench, runtime: Runtime) -> Scoreboard | None:
    """The whole table, if it takes no call. A stage might want controls that the whole did not."""
    if len(_stages(bench)) == 1 or not runtime.journal.record.rollouts:
        return None
    runtime.meter.set_aside = Amount(math.inf, math.inf, math.inf)
    try:
        return await _measure(bench, *_contest(bench, runtime), bench.tasks)
    except BudgetError:
        return None
    finally:
        runtime.meter.set_aside = NOTHING


def plan_bench(bench: Bench, runtime: Runtime) -> Plan:
    """Estimate the cost. Raise InputError if the budget surely cannot pay for the first stage."""
    config = bench.config
    k = bench.template.k
    repeats = bench.settings.repeats
    trials = len(bench.tasks) * repeats
    blind = estimate(runtime, bench.base)
    costs = {label: estimate(runtime, directive) for label, directive in bench.arms.items()}
    pools = [
        MatchedCost(bench.arms[label], trials, 0, config.gate.max_attempts, False).controls(
            cost, blind
        )
        for label, cost in costs.items()
    ]
    parts = {label: cost * trials for label, cost in costs.items()}
    parts["controls"] = max([blind * (k * trials), *pools], key=lambda amount: amount.calls)
    fewest = _stages(bench)[0] * repeats * k
    cap = config.budget.passed_by(Amount(calls=fewest, tokens=fewest))
    if cap and not runtime.journal.record.rollouts:
        raise InputError(
            f"{cap} cannot pay for even the controls on {_stages(bench)[0]} tasks, which take at "
            f"least {fewest:,} calls. Raise it, or lower k or bench.tasks."
        )
    lift = detectable_lift(count_families(bench.tasks), FIRST_ALPHA / max(1, len(bench.arms)))
    basis = "The estimates assume that every attempt is used, and guess the length of replies."
    notes = [*bench.notes]
    if fresh := len(runtime.gate.ledger.unspoiled(bench.tasks)):
        notes.append(
            f"{fresh:,} fresh tasks will count as used: they can never be test tasks of "
            f"{config.name}."
        )
    if bench.arms:
        notes.append(
            f"A lone winner among these arms needs a lift of about {lift:.2f} to show, at 80% "
            "power."
        )
    if cap := config.budget.passed_by(sum(parts.values(), NOTHING)):
        notes.append(
            f"The estimate passes {cap}. If it runs out, the table will cover fewer tasks."
        )
    train = min(len(bench.splits.train), len(bench.tasks))
    sizes = {"train": train, "heldout": len(bench.tasks) - train, "test": 0}
    prices = [
        *map(price_of, bench.models.values()),
        *[config.worker.price] * config.worker.is_agent,
    ]
    return Plan(sizes, parts, all(prices), notes=tuple(notes), basis=basis, reading=reading(bench))


def was_steered(rollout: Rollout, directive: Directive, base: Directive) -> bool:
    """Whether a model saw anything in this rollout that the controls are not given."""
    own_text = any(
        directive.texts.get(key) != base.texts.get(key) for key in rollout.work.texts_used
    )
    return own_text or any(shot.steered for shot in rollout.work.shots)


def _stages(bench: Bench) -> list[int]:
    """The number of tasks in each stage.

    Under a budget the tasks are taken in growing stages, so that running out still leaves a whole
    table.
    """
    sizes = []
    size = REPEAT_SAMPLE
    while any(bench.config.budget.model_dump().values()) and size < len(bench.tasks):
        sizes.append(size)
        size = round(size * STAGE_GROWTH)
    return [*sizes, len(bench.tasks)]


def _purpose(bench: Bench, runtime: Runtime) -> str:
    """The purpose under which this set of arms is measured.

    Other arms get fresh replies for all, or a new arm would meet controls from another day.
    """
    if any(rollout.purpose == PURPOSE for rollout in runtime.journal.record.rollouts.values()):
        return PURPOSE  # a stored bench goes on under the purpose that it began with
    arms = sorted(runtime.arm(directive).id for directive in (bench.base, *bench.arms.values()))
    return f"{PURPOSE}/{digest(arms)[:16]}"


async def _measure(
    bench: Bench, turns: Turns, controls: Controls, examples: Sequence[Example]
) -> Scoreboard:
    k = bench.template.k

    async def match(made: list[list[Rollout]]) -> list[list[Rollout]]:
        await controls.deepen(k)
        lost = {rollout.trial for rollouts in made for rollout in rollouts if rollout.lost}
        # An arm keeps its own losses, because it must also win with those scored 0.
        made = [
            [rollout for rollout in rollouts if rollout.lost or rollout.trial not in lost]
            for rollouts in made
        ]
        for directive, rollouts in zip(bench.arms.values(), made, strict=True):
            await controls.match(directive, rollouts, max_attempts=bench.config.gate.max_attempts)
        return made

    made = await turns.take(examples, bench.settings.repeats, match)
    lost = {rollout.trial for rollouts in made for rollout in rollouts if rollout.lost}
    contenders = []
    for (label, directive), rollouts in zip(bench.arms.items(), made, strict=True):
        steered = frozenset(
            rollout.trial
            for rollout in kept(rollouts)
            if was_steered(rollout, directive, bench.base)
        )
        contenders.append(Contender(label, directive, rollouts, steered))
    pool = controls.pool
    draws = {
        trial: attempts
        for trial, attempts in pool.draws.items()
        if trial not in lost and pool.holds(trial)
    }
    every_rollout = (rollout for rollouts in (*made, *pool.draws.values()) for rollout in rollouts)
    cause = next((rollout.lost for rollout in every_rollout if rollout.lost), "").rstrip(".")
    if not draws:
        raise BeatblindError(
            f"Every task was lost, the first to this: {cause}. The same command retries them."
        )
    notes = []
    if gone := len({task for task, _ in pool.draws.keys() - draws.keys()}):
        notes.append(
            f"Outages took {gone:,} of the tasks ({cause:.200}). They are left out of every row, "
            "and the same command retries them."
        )
    selectors = {f"selector@{k}": bench.template.selector} if k > 1 else {}
    return build_scoreboard(
        pool=replace(pool, draws=draws),
        k=k,
        selectors=selectors,
        contenders=contenders,
        notes=notes,
        legacy_rules=turns.purpose == PURPOSE,
    )


def _cautions(bench: Bench, runtime: Runtime) -> list[str]:
    """Why the row of a promoted directive may differ from its evidence."""
    cautions = []
    for label, directive in bench.arms.items():
        if directive.version is None:
            continue
        fresh = Ledger(runtime.gate.ledger.store, directive.name).unspoiled(bench.tasks)
        if used := len(bench.tasks) - len(fresh):
            cautions.append(
                f"{used:,} of the bench's tasks were used before under the name {directive.name}. "
                f"If they helped to choose {label}, its row is biased upward: quote its gate's "
                "figure."
            )
        model = directive.settings.get("model", {}).get("name")
        if model not in (None, bench.worker_name):
            cautions.append(
                f"{label} was promoted on {model}, and runs here on {bench.worker_name}."
            )
    return cautions
