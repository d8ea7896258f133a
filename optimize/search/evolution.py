"""The body of a search: steps run side by side, and each result is taken in as it arrives."""

from collections.abc import Awaitable, Callable
from functools import partial

from evaluators.models.meter import BudgetError
from optimize.search.breeding import Breeder
from optimize.search.budget import MAX_CALLS, SearchBudget, key_of_cap
from optimize.search.candidate import Candidate
from optimize.search.config import Problem
from optimize.search.endings import StopRules, count_proposals
from optimize.search.population import Population
from optimize.search.schedule import Breed, Measure, Merge, Step
from optimize.search.workload import Workload
from optimize.state.events import Refused

# For each failure shown: the parent's second try, and the child's screen.
ROLLOUTS_FOR_A_FAILURE = 3


class Evolution:
    """Starts the steps that the schedule picks, for as long as the budget allows.

    After `run`, `bound_by` names the cap that stopped it, unless `stop_rules` met a dead end.
    """

    def __init__(
        self,
        problem: Problem,
        population: Population,
        breeder: Breeder,
        budget: SearchBudget,
        workload: Workload,
    ) -> None:
        self.stop_rules = StopRules(problem)
        self.bound_by = ""
        self.proposals = count_proposals(problem.journal.record)
        self._population = population
        self._breeder = breeder
        self._budget = budget
        self._workload = workload
        self._config = problem.config
        self._breeding = 0
        self._leaders: list[Candidate] = []
        self._calls_each = float(problem.template.directive.k)  # of one rollout

    async def run(self) -> None:
        workload = self._workload
        unscreened = self._population.restore(self._breeder.training)
        self._review()
        for child in unscreened:
            parent_score = (
                self._population.schedule.estimate(child.parents[0]) if child.parents else 0.0
            )
            self._launch_breeding(partial(self._breeder.screen, child, parent_score))
        try:
            self._start_steps()
            # Steps under way are paid for, so they finish before an error is raised.
            while not workload.idle:
                await workload.changed()
                self._start_steps()
        finally:
            workload.cancel()
        if isinstance(workload.failure, BudgetError):
            self.bound_by = key_of_cap(workload.failure.cap)
        elif workload.failure:
            raise workload.failure

    def _start_steps(self) -> None:
        """Start steps while there is room and budget. New candidates are measured first."""
        population = self._population
        workload = self._workload
        while workload.has_room and self.stop_rules.can_go_on():
            if population.unmeasured:
                newcomer = population.unmeasured.popleft()
                batch = self._config.batch
                if newcomer.mended is False:  # a failed screen counts against it, but is no veto
                    batch = (batch + 1) // 2
                self._launch_measuring(newcomer, batch)
                continue
            any_measured = any(candidate.heldout for candidate in population.candidates.values())
            if not workload.idle and not any_measured:
                return  # nothing is known of the seeds yet
            if self._breeding >= self._budget.most_breeding:
                return
            self.bound_by = self._budget.stops_at(
                workload.promised + self._breeding_calls, self._leaders
            )
            if not self.bound_by and self.proposals >= self._budget.most_proposals:
                self.bound_by = MAX_CALLS
            if self.bound_by:
                return
            self._start(population.schedule.next_step())

    def _start(self, step: Step) -> None:
        match step:
            case Measure():
                self._launch_measuring(step.candidate, self._config.batch)
            case Breed():
                self.proposals += 1
                parent_score = self._population.schedule.estimate(step.parent)
                self._launch_breeding(partial(self._breeder.breed, step.parent, parent_score))
            case Merge():
                if child := self._breeder.admit(step.texts, "merge", step.parents):
                    self._population.admit(child)

    def _launch_measuring(self, candidate: Candidate, size: int) -> None:
        examples = self._population.claim(candidate, size)

        async def measure() -> None:
            await self._population.measure(candidate, examples)
            self._review()

        self._workload.launch(measure, len(examples) * self._calls_each, len(examples))

    def _launch_breeding(self, breed: Callable[[], Awaitable[Candidate | Refused]]) -> None:
        async def adopt() -> None:
            try:
                outcome = await breed()
            finally:
                self._breeding -= 1
            self.stop_rules.count(outcome)
            if isinstance(outcome, Candidate):
                self._population.admit(outcome)

        self._breeding += 1
        self._workload.launch(adopt, self._breeding_calls, self._config.failures)

    @property
    def _breeding_calls(self) -> float:
        """The calls that one breeding step is expected to make.

        They pay for the parent's train tasks, the proposal, the screen, and the child's first
        held-out tasks.
        """
        rollouts = ROLLOUTS_FOR_A_FAILURE * self._config.failures + 2 * self._config.batch
        return 1 + rollouts * self._calls_each

    def _review(self) -> None:
        """Update the leaders, what is set aside for the gate, and the stop rules."""
        ranking = self._population.schedule.ranking()
        self._leaders = self._budget.leaders(self._budget.eligible(ranking))
        self._budget.keep_for_gate(self._leaders)
        if self._leaders:
            self._calls_each = max(1.0, self._leaders[0].cost.calls)
        self.stop_rules.follow(ranking)
