"""Rollouts on train tasks: making them, pooling them along a lineage, and choosing those to show the reflector."""

import asyncio
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from directives.surfaces import kind_of
from evaluators.measure.rollout import Rollout
from evaluators.tasks.task import Example
from optimize.search.edits import Edit
from optimize.search.population import Candidate
from optimize.search.proposer import Case
from optimize.search.workload import Workload

# An ancestor's rollouts count for its descendants, but for less with each generation.
GENERATIONS, FADE = 8, 0.7
RECENT_TASKS = 64
# A task is taken to go as the candidate's tasks do in general, with the weight of this many rollouts.
PRIOR_WEIGHT = 1.5
# Each showing makes a task look this much less of a failure, so that hopeless ones give way to new ones.
WEAR = 0.08
WORTH_SHOWING = 0.9
ROUNDS_FOR_ENOUGH, ROUNDS_FOR_ANY = 2, 4


@dataclass(frozen=True, slots=True)
class _Lead:
    """A task that could be shown. The lower its `rank`, the better; 1 is a task like any other."""

    rank: float
    rollout: Rollout


class Training:
    """`level`, wherever it is asked for, is the candidate's estimated score over all tasks."""

    def __init__(self, train: Sequence[Example], workload: Workload, rng: random.Random) -> None:
        self.times_shown: Counter[str] = Counter()
        self._train, self._workload, self._rng = train, workload, rng
        self._examples = {example.task.id: example for example in train}
        self._cursor = rng.randrange(max(1, len(train)))
        self._repeats: Counter[tuple[Candidate, str]] = Counter()  # made, lost or under way
        self._under_way: Counter[Candidate] = Counter()
        self._landed = asyncio.Event()

    def keep(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        for rollout in rollouts:
            if (task := rollout.task) in self._examples:
                candidate.train[task] = [*candidate.train.pop(task, ()), rollout]
                self._repeats[candidate, task] = max(self._repeats[candidate, task], rollout.repeat + 1)

    def tries(self, candidate: Candidate, task: str) -> int:
        return self._repeats[candidate, task]

    async def run(self, candidate: Candidate, tasks: Sequence[str]) -> None:
        """One more rollout of each task."""
        trials = [(self._examples[task], self._repeats[candidate, task]) for task in tasks]
        self._repeats.update((candidate, task) for task in tasks)
        self._under_way[candidate] += 1
        try:
            await self._workload.evaluate(candidate.arm, trials, lambda rollouts: self.keep(candidate, rollouts))
        finally:
            self._under_way[candidate] -= 1
            self._landed.set()

    async def cases(self, parent: Candidate, level: float, edit: Edit, wanted: int) -> list[Case]:
        """Stored rollouts come first, an ancestor's too; new ones are bought only when those are worn out."""
        leads = self._leads(parent, level, edit)
        for rounds in range(ROUNDS_FOR_ANY):
            good = sum(lead.rank < WORTH_SHOWING for lead in leads)
            if good >= wanted or (leads and rounds >= ROUNDS_FOR_ENOUGH):
                break
            if fresh := self._untried(parent, 2 * wanted):
                await self.run(parent, fresh)
            elif not leads:
                await self._workload.count_until_done(asyncio.create_task(self._all_landed(parent)))
            leads = self._leads(parent, level, edit)
        rollouts = [lead.rollout for lead in leads[:wanted]]
        self.times_shown.update(rollout.task for rollout in rollouts)
        return [Case(self._examples[rollout.task], rollout) for rollout in rollouts]

    def _leads(self, parent: Candidate, level: float, edit: Edit) -> list[_Lead]:
        """Each task is judged by the nearest of the lineage that has tried it."""
        latest: dict[str, list[Rollout]] = {}
        line = list(_faded(parent))
        for ancestor, _ in line:
            for task in islice(reversed(ancestor.train), RECENT_TASKS):
                latest.setdefault(task, ancestor.train[task])
        leads = []
        for task, rollouts in latest.items():
            if rollout := next((one for one in reversed(rollouts) if _teaches(one, edit)), None):
                relative = 0.0 if edit.origin == "distil" else _expected(line, level, task) / max(0.05, level)
                leads.append(_Lead(relative + WEAR * (self.times_shown[task] + self._rng.random() / 8), rollout))
        return sorted(leads, key=lambda lead: lead.rank)

    def _untried(self, candidate: Candidate, count: int) -> list[str]:
        found: list[str] = []
        for _ in self._train:
            self._cursor = (self._cursor + 1) % len(self._train)
            if not self.tries(candidate, task := self._train[self._cursor].task.id):
                found.append(task)
            if len(found) == count:
                break
        return found

    async def _all_landed(self, candidate: Candidate) -> None:
        while self._under_way[candidate]:
            self._landed.clear()
            await self._landed.wait()


def expected_score(candidate: Candidate, level: float, task: str) -> float:
    """Of its next rollout of a train task. Shrinking toward `level` allows for failures that were only bad luck."""
    return _expected(list(_faded(candidate)), level, task)


def _expected(line: Sequence[tuple[Candidate, float]], level: float, task: str) -> float:
    total, count = PRIOR_WEIGHT * min(1.0, max(0.0, level)), PRIOR_WEIGHT  # a Gaussian estimate can pass either end
    for ancestor, weight in line:
        for rollout in ancestor.train.get(task, ()):
            total, count = total + weight * rollout.score, count + weight
    return total / count


def _faded(candidate: Candidate) -> Iterator[tuple[Candidate, float]]:
    return ((ancestor, FADE**age) for age, ancestor in enumerate(islice(candidate.lineage(), GENERATIONS)))


def _teaches(rollout: Rollout, edit: Edit) -> bool:
    if edit.origin == "distil":
        return rollout.score >= 1
    # A refine or analyst text had no part in a wrong answer that passed the check at once.
    return rollout.score < 1 and (kind_of(edit.key).place != "retry" or edit.key in rollout.work.texts_used)
