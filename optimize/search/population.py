"""Admits the candidates of a search, measures them on held-out tasks, and restores them."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from evaluators.measure.rollout import Rollout, kept
from evaluators.models.meter import BudgetError
from evaluators.tasks.task import Example
from optimize.search.candidate import Candidate
from optimize.search.config import PURPOSE, Problem
from optimize.search.schedule import Schedule
from optimize.search.screen import recall_screen
from optimize.search.training import Training
from optimize.search.workload import Workload


class Population:
    """The population, and its measurement on the held-out split.

    `unmeasured` holds the candidates that have yet to claim a held-out task.
    """

    def __init__(self, problem: Problem, schedule: Schedule, workload: Workload) -> None:
        self.schedule = schedule
        self.candidates: dict[str, Candidate] = {}
        self.unmeasured: deque[Candidate] = deque()
        self._problem = problem
        self._workload = workload

    def admit(self, candidate: Candidate) -> None:
        self.candidates[candidate.id] = candidate
        for parent in candidate.parents[:1]:
            parent.children.append(candidate)
        self.schedule.admit(candidate)
        self.unmeasured.append(candidate)

    def is_complete(self, candidate: Candidate) -> bool:
        return len(candidate.claimed) == len(self._problem.heldout)

    def claim(self, candidate: Candidate, size: int) -> list[Example]:
        """Reserve up to `size` held-out tasks that the candidate has not had.

        Candidates start at different places, so that a lineage is not fitted to the first few
        tasks.
        """
        heldout = self._problem.heldout
        examples: list[Example] = []
        start = int(candidate.id[1:]) * self._problem.config.batch + len(candidate.claimed)
        for step in range(len(heldout)):
            example = heldout[(start + step) % len(heldout)]
            if example.task.id not in candidate.claimed:
                examples.append(example)
            if len(examples) == size:
                break
        candidate.claimed.update(example.task.id for example in examples)
        return examples

    async def measure(self, candidate: Candidate, claimed: Sequence[Example]) -> None:
        trials = [(example, 0) for example in claimed]
        try:
            await self._workload.evaluate(
                candidate.arm, trials, lambda rollouts: self._take(candidate, rollouts)
            )
        except BudgetError:
            candidate.claimed -= {
                example.task.id for example in claimed if example.task.id not in candidate.heldout
            }
            raise

    def restore(self, training: Training) -> list[Candidate]:
        """Rebuild the population from the journal. Return those whose screen was cut short."""
        record = self._problem.journal.record
        heldout = {example.task.id for example in self._problem.heldout}
        stored: defaultdict[str, list[Rollout]] = defaultdict(list)
        for rollout in kept(record.rollouts.values()):
            if rollout.purpose == PURPOSE:
                stored[rollout.arm].append(rollout)
        unscreened = []
        for proposal in record.proposals:
            parents = tuple(self.candidates[parent] for parent in proposal.parents)
            template = self._problem.template
            candidate = Candidate(
                proposal,
                replace(template, directive=proposal.directive(template.directive)),
                parents,
            )
            training.keep(candidate, stored[proposal.arm])
            training.times_shown.update(proposal.shown)
            if proposal.id in record.pending:
                unscreened.append(candidate)
                continue
            recall_screen(candidate, self.schedule.estimate(parents[0]) if parents else 0.0)
            self.admit(candidate)
            if scored := [rollout for rollout in stored[proposal.arm] if rollout.task in heldout]:
                self.unmeasured.pop()
                self._take(candidate, scored)
        return unscreened

    def _take(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        candidate.add_heldout(rollouts)
        self._problem.objective.observe(candidate, rollouts)
        self.schedule.observe(candidate, rollouts)
