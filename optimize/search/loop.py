"""The search from start to end: controls, evolution, the last round, and the finalist."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from directives.errors import BeatblindError
from evaluators.measure.controls import Controls
from evaluators.measure.pool import Pool
from evaluators.models.meter import BudgetError
from optimize.search.breeding import Breeder, next_number
from optimize.search.budget import MOST_LEADERS, SearchBudget, key_of_cap
from optimize.search.candidate import Candidate
from optimize.search.config import PURPOSE, Problem
from optimize.search.evolution import Evolution
from optimize.search.population import Population
from optimize.search.schedule import Racing, Schedule
from optimize.search.standings import choose_finalist, standing
from optimize.search.workload import Workload
from optimize.state.events import Admitted, Limits, Proposed, Searched

ScheduleFactory = Callable[[Problem, Pool], Schedule]


async def search(
    problem: Problem, limits: Limits, make_schedule: ScheduleFactory = Racing
) -> Searched:
    """Run the search, going on from what the journal holds. `limits` are recorded with it."""
    _admit_seeds(problem)
    try:
        controls = await _first_controls(problem)
    except BudgetError as error:
        return Searched(
            standings={},
            best=next(iter(problem.journal.record.candidates)),
            leads=False,
            reason=f"{error.cap} ran out before any candidate was scored.",
            limits=limits,
            bound_by=key_of_cap(error.cap),
        )
    budget = SearchBudget(problem, controls.pool)
    workload = Workload(problem.engine, problem.concurrency)
    breeder = Breeder(problem, workload, budget.blind.tokens)
    population = Population(problem, make_schedule(problem, controls.pool), workload)
    evolution = Evolution(problem, population, breeder, budget, workload)
    await evolution.run()
    with suppress(BudgetError):
        await _last_round(problem, population, budget, controls)

    ranking = population.schedule.ranking()
    stop_rules = evolution.stop_rules
    standings = {
        name: standing(candidate, controls.pool, len(problem.heldout))
        for name, candidate in population.candidates.items()
    }
    finalist = choose_finalist(ranking, standings, problem, budget.affords_gate)
    best = finalist or _best_to_report(population, ranking)
    stop_rules.announce(best)
    reason = stop_rules.reason(budget.explain(evolution.bound_by, evolution.proposals))
    bound_by = "" if stop_rules.dead_end else evolution.bound_by
    return Searched(
        standings=standings,
        best=best.id,
        leads=bool(finalist),
        reason=reason,
        limits=limits,
        bound_by=bound_by,
        blind_cost=budget.blind,
        best_cost=best.cost,
    )


def _best_to_report(population: Population, ranking: Mapping[Candidate, float]) -> Candidate:
    """With no finalist, the first in the ranking that had every task, or else the first of all."""
    complete = [candidate for candidate in ranking if population.is_complete(candidate)]
    in_order = [*complete, *ranking, *population.candidates.values()]
    return in_order[0]


def _admit_seeds(problem: Problem) -> None:
    record = problem.journal.record
    for seed in problem.seeds:
        strategy = seed.strategy or problem.template.directive.strategy
        arm = problem.template.running(texts=seed.texts, strategy=strategy).id
        if all(arm != known.arm for known in record.proposals):
            name = f"c{next_number(record)}"
            proposal = Proposed(name, (), seed.texts, "seed", arm, source=seed.source)
            problem.journal.emit(replace(proposal, strategy=seed.strategy))
            problem.journal.emit(Admitted(name))


async def _first_controls(problem: Problem) -> Controls:
    """Measure what the candidates will be compared with."""
    controls = Controls(problem.engine, problem.base, problem.heldout, PURPOSE)
    await controls.deepen(1)
    if not any(map(controls.pool.holds, controls.pool.draws)):
        raise BeatblindError(
            "Outages took every held-out task. Run the same command again when the endpoint is "
            "well."
        )
    await problem.objective.start(problem, controls)
    await problem.length.measure(
        problem.engine,
        arms=(problem.base, problem.template),
        heldout=problem.heldout,
        purpose=PURPOSE,
        search_calls=problem.config.max_calls,
    )
    return controls


async def _last_round(
    problem: Problem, population: Population, budget: SearchBudget, controls: Controls
) -> None:
    """Finish the held-out set for the leaders, and then for the controls.

    Leaders go one by one, since each result may change who is next.
    """
    newcomers = [
        population.measure(newcomer, population.claim(newcomer, problem.config.batch))
        for newcomer in population.unmeasured
    ]
    for outcome in await asyncio.gather(*newcomers, return_exceptions=True):
        if outcome:
            raise outcome
    for _ in range(MOST_LEADERS):
        if leader := _next_to_finish(population, budget):
            await population.measure(leader, population.claim(leader, len(problem.heldout)))
    for leader in filter(population.is_complete, population.schedule.ranking()):
        await controls.match(
            leader.arm.directive, list(leader.heldout.values()), None, budget.pool_depth
        )


def _next_to_finish(population: Population, budget: SearchBudget) -> Candidate | None:
    """The best leader that has held-out tasks left."""
    eligible = budget.eligible(population.schedule.ranking())
    # A late result can put a candidate first whose tasks there is no money left for.
    affordable = [
        candidate
        for candidate in eligible
        if population.is_complete(candidate) or not budget.stops_at(0, [candidate])
    ]
    for leader in budget.leaders(affordable or eligible):
        if not population.is_complete(leader):
            return leader
    return None
