"""The search: steps run side by side, and each result is taken in as it arrives."""

import asyncio
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from directives.errors import BeatblindError
from evaluators.measure.controls import Controls
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Rollout, kept
from evaluators.models.books import Amount
from evaluators.models.meter import BudgetError
from evaluators.models.usage import total
from optimize.search.allowance import MAX_CALLS, Allowance
from optimize.search.config import PURPOSE, Problem
from optimize.search.population import Candidate
from optimize.search.proposals import NO_FAILURES, NO_FIX, Breeder
from optimize.search.schedule import Breed, Measure, Merge, Racing, Schedule, Step, next_batch
from optimize.search.standings import choose_finalist, standing
from optimize.state.events import Led, Limits, Refused, Searched

MOST_REFUSALS_IN_A_ROW = 15
FEW_PROPOSALS = 5
LEAST_GAIN = 0.01
# More is started than the endpoint takes at once, so that it stays busy while a step waits for its last call.
OVERLAP = 1.25

ScheduleFactory = Callable[[Problem, Pool], Schedule]


async def search(problem: Problem, limits: Limits, make_schedule: ScheduleFactory = Racing) -> Searched:
    """Go on from whatever the journal holds. `limits` are recorded with the outcome."""
    breeder = Breeder(problem, random.Random(f"{problem.seed}/{len(problem.journal.record.rollouts)}"))
    for seed in problem.seeds:
        breeder.propose(seed.texts, "seed", source=seed.source)
    directive = problem.template.directive
    controls = Controls(problem.engine, problem.base, problem.heldout, PURPOSE)
    try:
        # Two attempts are the fewest that tell what retries are worth.
        await controls.deepen(min(problem.max_attempts, 2 if directive.selector == "check" else max(2, directive.k)))
    except BudgetError as error:
        reason = f"{error.cap} ran out before any candidate was scored."
        return Searched({}, next(iter(problem.journal.record.candidates)), False, reason, limits, _key_of(error))
    if not any(map(controls.pool.holds, controls.pool.draws)):
        raise BeatblindError("Outages took every held-out task. Run the same command again when the endpoint is well.")
    run = _Search(problem, breeder, make_schedule(problem, controls.pool), Allowance(problem, controls.pool))
    await run.evolve()
    return await run.finish(controls, limits)


class _Search:
    def __init__(self, problem: Problem, breeder: Breeder, schedule: Schedule, allowance: Allowance) -> None:
        self.problem, self.breeder, self.schedule, self.allowance = problem, breeder, schedule, allowance
        self.record = problem.journal.record
        self.candidates: dict[str, Candidate] = {}
        self.unmeasured: deque[Candidate] = deque()
        self.running: dict[asyncio.Task[None], float] = {}  # each step with the calls that it may make
        self.width: dict[asyncio.Task[None], int] = {}  # and with those that it makes at once
        self.leaders: list[Candidate] = []
        self.refusals_in_a_row: Counter[str] = Counter()
        self.best_estimate, self.asked_at_gain = -1.0, allowance.asked
        self.bound_by = self.reason = ""

    async def evolve(self) -> None:
        self._restore()
        failure: BaseException | None = None
        try:
            while True:
                if not failure:
                    self._start_steps()
                if not self.running:
                    break
                done, _ = await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    del self.running[task], self.width[task]
                    # Steps under way are paid for, so they finish before an error is raised.
                    failure = (
                        task.exception() or failure if not failure or isinstance(failure, BudgetError) else failure
                    )
                self._review()
        finally:
            for task in self.running:
                task.cancel()
        if isinstance(failure, BudgetError):
            self.bound_by = _key_of(failure)
        elif failure:
            raise failure

    async def finish(self, controls: Controls, limits: Limits) -> Searched:
        """The last round: leaders finish the held-out set, and the controls are drawn to their cost."""
        problem, allowance = self.problem, self.allowance
        with suppress(BudgetError):
            await asyncio.gather(*(self._measure(self._claim(one, problem.config.batch)) for one in self.unmeasured))
            self._review()
            for leader in list(self.leaders):
                await self._measure(self._claim(leader, len(problem.heldout)))
            for leader in (one for one in self.schedule.ranking() if len(one.claimed) == len(problem.heldout)):
                await controls.match(leader.arm.directive, list(leader.heldout.values()), None, allowance.pool_depth)
        ranking = self.schedule.ranking()
        standings = {name: standing(one, controls.pool, len(problem.heldout)) for name, one in self.candidates.items()}
        finalist = choose_finalist(ranking, standings, problem.base.id, allowance.affords_gate)
        complete = [one for one in ranking if standings[one.id].complete]
        best = finalist or next(iter([*complete, *ranking, *self.candidates.values()]))
        self._announce(best)
        proposals = len(self.record.refusals) + sum(bool(one.parents) for one in self.candidates.values())
        reason = self.reason or f"{self.bound_by} was reached."
        if proposals < FEW_PROPOSALS and not self.reason:
            reason += f" It allowed only {proposals} proposals, so this says little; raise it to search properly."
        bound_by = "" if self.reason else self.bound_by
        return Searched(standings, best.id, bool(finalist), reason, limits, bound_by, allowance.blind, best.cost)

    def _restore(self) -> None:
        """Rebuild the population from the journal; for a new run, that is the seeds."""
        stored: defaultdict[str, list[Rollout]] = defaultdict(list)
        for rollout in kept(self.record.rollouts.values()):
            if rollout.purpose == PURPOSE:
                stored[rollout.arm].append(rollout)
        train = {example.task.id for example in self.problem.train}
        heldout = {example.task.id for example in self.problem.heldout}
        for proposal in [*self.record.candidates.values(), *self.record.pending.values()]:
            parents = tuple(self.candidates[parent] for parent in proposal.parents)
            candidate = Candidate(proposal, self.problem.template.running(texts=proposal.texts), parents)
            candidate.train = {one.task: one for one in stored[proposal.arm] if one.task in train}
            for parent in parents:
                parent.times_shown.update(proposal.shown)
            if proposal.id in self.record.pending:
                self._launch(self._adopt(self.breeder.screen(candidate)), len(proposal.shown), len(proposal.shown))
                continue
            self._admit(candidate)
            if scored := [one for one in stored[proposal.arm] if one.task in heldout]:
                self.unmeasured.pop()
                candidate.claimed.update(one.task for one in scored)
                self._take(candidate, scored)
        self._review()

    def _start_steps(self) -> None:
        config = self.problem.config
        while sum(self.width.values()) < OVERLAP * self.problem.concurrency and not self.reason:
            each = self.leaders[0].cost.calls if self.leaders else self.problem.template.directive.k
            if self.unmeasured:
                measure = self._claim(self.unmeasured.popleft(), config.batch)
                self._launch(self._measure(measure), len(measure.examples) * each, len(measure.examples))
                continue
            if not self.leaders and self.running:
                return  # nothing is known of the seeds yet
            breeding = 1 + (3 * config.failures + config.batch) * each
            self.bound_by = self.allowance.stops_at(sum(self.running.values()) + breeding, self.leaders) or ""
            if self.bound_by:
                return
            self._start(self.schedule.next_step(), each, breeding)

    def _start(self, step: Step, each: float, breeding: float) -> None:
        match step:
            case Measure():
                step.candidate.claimed.update(example.task.id for example in step.examples)
                self._launch(self._measure(step), len(step.examples) * each, len(step.examples))
            case Breed():
                self._launch(self._adopt(self.breeder.breed(step.parent)), breeding, self.problem.config.failures)
            case Merge():
                if child := self.breeder.propose(step.texts, "merge", step.parents):
                    self._admit(child)

    def _launch(self, step: Coroutine[Any, Any, None], calls: float, width: int) -> None:
        task = asyncio.create_task(step)
        self.running[task], self.width[task] = calls, width

    def _claim(self, candidate: Candidate, size: int) -> Measure:
        measure = next_batch(self.problem, candidate, size)
        candidate.claimed.update(example.task.id for example in measure.examples)
        return measure

    async def _measure(self, step: Measure) -> None:
        try:
            (rollouts,) = await self.problem.engine.evaluate([step.candidate.arm], step.examples, PURPOSE)
        except BudgetError:
            # What was paid for before the cap still counts.
            keys = {one.task.id: (PURPOSE, step.candidate.arm.id, one.task.id, 0) for one in step.examples}
            step.candidate.claimed -= {task for task, key in keys.items() if key not in self.record.rollouts}
            self._take(step.candidate, kept(filter(None, map(self.record.rollouts.get, keys.values()))))
            raise
        self._take(step.candidate, kept(rollouts))

    def _take(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        candidate.heldout.update({rollout.task: rollout for rollout in rollouts})
        candidate.heldout_usage += total(rollout.usage for rollout in rollouts)
        self.schedule.observe(candidate, rollouts)

    async def _adopt(self, breeding: Coroutine[Any, Any, Candidate | Refused]) -> None:
        child = await breeding
        if isinstance(child, Refused) and child.kind != NO_FIX:
            self.refusals_in_a_row[child.kind] += 1
            return
        self.refusals_in_a_row.clear()
        if isinstance(child, Candidate):
            self._admit(child)

    def _admit(self, candidate: Candidate) -> None:
        self.candidates[candidate.id] = candidate
        self.schedule.admit(candidate)
        self.unmeasured.append(candidate)

    def _review(self) -> None:
        """Follow the leaders, and end a search that can make no progress."""
        ranking, patience = self.schedule.ranking(), self.problem.config.patience
        self.leaders = self.allowance.leaders(list(ranking))
        self.allowance.keep_for_gate(self.leaders)
        enough = min(len(self.problem.heldout), 3 * self.problem.config.batch)
        if leader := next((one for one in ranking if len(one.heldout) >= enough), None):
            if ranking[leader] >= self.best_estimate + LEAST_GAIN:
                self.best_estimate, self.asked_at_gain = ranking[leader], self.allowance.asked
                self._announce(leader)
            if len(leader.heldout) == len(self.problem.heldout) and leader.score >= 1:
                self.reason = f"{leader.id} is perfect on the held-out tasks, so no gain could be seen."
        if self.refusals_in_a_row.total() >= MOST_REFUSALS_IN_A_ROW:
            ((kind, _),) = self.refusals_in_a_row.most_common(1)
            self.reason = (
                "The train tasks showed no failure to learn from."
                if kind == NO_FAILURES
                else f"The last {MOST_REFUSALS_IN_A_ROW} proposals were all refused, mostly as: {kind}."
            )
        if patience and self.allowance.asked - self.asked_at_gain >= patience:
            self.reason = f"Held-out gains stalled for search.patience={patience} calls."

    def _announce(self, leader: Candidate) -> None:
        led = self.record.leaders
        if leader.heldout and not (led and led[-1].id == leader.id):
            spend = Amount.of(self.record.books.spend)
            self.problem.journal.emit(Led(leader.id, leader.score, len(leader.heldout), spend))


def _key_of(error: BudgetError) -> str:
    return MAX_CALLS if error.cap == MAX_CALLS else error.cap.partition("=")[0]
