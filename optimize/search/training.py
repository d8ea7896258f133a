"""Runs candidates on train tasks, and chooses the rollouts to learn from."""

import asyncio
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from directives.surfaces import kind_of
from evaluators.measure.rollout import Rollout
from evaluators.tasks.task import Example
from optimize.search.blame import Blame
from optimize.search.candidate import Candidate
from optimize.search.edits import Edit
from optimize.search.proposer import Case
from optimize.search.workload import Workload

# An ancestor's rollouts count for its descendants, but for less with each generation.
GENERATIONS = 8
GENERATION_DISCOUNT = 0.7
RECENT_TASKS = 64
# A task is taken to go as the candidate's tasks do in general, with the weight of this many
# rollouts.
PRIOR_WEIGHT = 1.5
# Each showing makes a task look this much less of a failure, so that hopeless ones give way to new
# ones.
REPEAT_PENALTY = 0.08
WORTH_SHOWING = 0.9
# A failure that points to another of a pipeline's texts looks this much less of one.
OTHER_TEXT_PENALTY = 1.0
ROUNDS_FOR_ENOUGH, ROUNDS_FOR_ANY = 1, 4


class Training:
    """The rollouts on train tasks, pooled along each lineage.

    `passed` holds the first reply that the judge passed for each task. `estimate` is always a
    candidate's estimated score.
    """

    def __init__(
        self,
        train: Sequence[Example],
        workload: Workload,
        rng: random.Random,
        blame: Blame | None = None,
    ) -> None:
        self.times_shown: Counter[str] = Counter()
        self.passed: dict[str, str] = {}
        self._train = train
        self._workload = workload
        self._rng = rng
        self._blame = blame or Blame()
        self._examples = {example.task.id: example for example in train}
        self._cursor = rng.randrange(max(1, len(train)))
        self._repeats: Counter[tuple[Candidate, str]] = Counter()  # made, lost or under way
        self._under_way: Counter[Candidate] = Counter()
        self._finished = asyncio.Event()

    def keep(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        """Add rollouts to a candidate's record. Those of held-out tasks are ignored."""
        for rollout in rollouts:
            if (task := rollout.task) in self._examples:
                candidate.train[task] = [*candidate.train.pop(task, ()), rollout]
                self._repeats[candidate, task] = max(
                    self._repeats[candidate, task], rollout.repeat + 1
                )
                if rollout.score >= 1:
                    self.passed.setdefault(task, rollout.chosen.output)

    def tries(self, candidate: Candidate, task: str) -> int:
        return self._repeats[candidate, task]

    def tried(self, candidate: Candidate) -> list[Case]:
        recent = islice(reversed(candidate.train), RECENT_TASKS)
        return [Case(self._examples[task], candidate.train[task][-1]) for task in recent]

    async def run(self, candidate: Candidate, tasks: Sequence[str]) -> None:
        """One more rollout of each task."""
        trials = [(self._examples[task], self._repeats[candidate, task]) for task in tasks]
        self._repeats.update((candidate, task) for task in tasks)
        self._under_way[candidate] += 1
        try:
            await self._workload.evaluate(
                candidate.arm, trials, lambda rollouts: self.keep(candidate, rollouts)
            )
        finally:
            self._under_way[candidate] -= 1
            self._finished.set()

    async def try_more(
        self, candidate: Candidate, estimate: float, fewest: int, more: int = 0
    ) -> None:
        """Run new train tasks until the candidate has had `fewest`, and `more` in any case.

        Another step may be running them already.
        """
        if len(candidate.train) < fewest and self._under_way[candidate]:
            await self._workload.count_until_done(
                asyncio.create_task(self._all_finished(candidate))
            )
        if tasks := self._untried(candidate, estimate, max(more, fewest - len(candidate.train))):
            await self.run(candidate, tasks)

    async def cases(
        self, parent: Candidate, estimate: float, edit: Edit, wanted: int
    ) -> list[Case]:
        """Choose the parent's rollouts to show the proposer.

        New ones are bought only when those that it has were shown too often.
        """
        ranked = self._ranked(parent, estimate, edit)
        for rounds in range(ROUNDS_FOR_ANY):
            good = sum(rank < WORTH_SHOWING for rank, _ in ranked)
            if good >= wanted or (ranked and rounds >= ROUNDS_FOR_ENOUGH):
                break
            await self.try_more(parent, estimate, 0, 2 * wanted)
            ranked = self._ranked(parent, estimate, edit)
        rollouts = [rollout for _, rollout in ranked[:wanted]]
        self.times_shown.update(rollout.task for rollout in rollouts)
        return [Case(self._examples[rollout.task], rollout) for rollout in rollouts]

    def _ranked(
        self, parent: Candidate, estimate: float, edit: Edit
    ) -> list[tuple[float, Rollout]]:
        """The parent's rollouts that could teach this edit, the most worth showing first."""
        lineage = list(_discounted_lineage(parent))
        ranked = []
        for task in islice(reversed(parent.train), RECENT_TASKS):
            latest_first = reversed(parent.train[task])
            rollout = next((rollout for rollout in latest_first if _teaches(rollout, edit)), None)
            if rollout:
                if edit.origin == "distil":
                    rank = self._repeat_penalty(task)
                else:
                    rank = self._rank(lineage, estimate, task)
                is_part = kind_of(edit.key).is_part
                elsewhere = is_part and edit.key not in self._blame.suspects(parent, rollout)
                ranked.append((rank + OTHER_TEXT_PENALTY if elsewhere else rank, rollout))
        return sorted(ranked, key=lambda pair: pair[0])

    def _rank(
        self, lineage: Sequence[tuple[Candidate, float]], estimate: float, task: str
    ) -> float:
        """Rank a task: the lower, the more surely it fails. 1 is a task like any other."""
        return _expected(lineage, estimate, task) / max(0.05, estimate) + self._repeat_penalty(task)

    def _repeat_penalty(self, task: str) -> float:
        return REPEAT_PENALTY * (self.times_shown[task] + self._rng.random() / 8)

    def _untried(self, candidate: Candidate, estimate: float, count: int) -> list[str]:
        """Choose up to `count` train tasks that the candidate has not had.

        Up to half are tasks that its ancestors failed. None is one of its own examples.
        """

        def is_open(task: str) -> bool:
            return not self.tries(candidate, task) and not candidate.is_given_away(
                self._examples[task]
            )

        if count < 1:
            return []
        lineage = list(_discounted_lineage(candidate))
        inherited = dict.fromkeys(
            task
            for ancestor, _ in lineage
            for task in islice(reversed(ancestor.train), RECENT_TASKS)
        )
        ranks = {task: self._rank(lineage, estimate, task) for task in inherited if is_open(task)}
        found = sorted(
            (task for task in ranks if ranks[task] < WORTH_SHOWING), key=ranks.__getitem__
        )[: count // 2]
        for _ in self._train:
            self._cursor = (self._cursor + 1) % len(self._train)
            if (task := self._train[self._cursor].task.id) not in found and is_open(task):
                found.append(task)
            if len(found) == count:
                break
        return found

    async def _all_finished(self, candidate: Candidate) -> None:
        while self._under_way[candidate]:
            self._finished.clear()
            await self._finished.wait()


def expected_score(candidate: Candidate, estimate: float, task: str) -> float:
    """The expected score of its next rollout of a train task.

    Shrinking toward `estimate` allows for failures that were only bad luck.
    """
    return _expected(list(_discounted_lineage(candidate)), estimate, task)


def _expected(lineage: Sequence[tuple[Candidate, float]], estimate: float, task: str) -> float:
    # A Gaussian estimate can pass either end of the scale.
    total = PRIOR_WEIGHT * min(1.0, max(0.0, estimate))
    count = PRIOR_WEIGHT
    for ancestor, weight in lineage:
        for rollout in ancestor.train.get(task, ()):
            total += weight * rollout.score
            count += weight
    return total / count


def _discounted_lineage(candidate: Candidate) -> Iterator[tuple[Candidate, float]]:
    return (
        (ancestor, GENERATION_DISCOUNT**age)
        for age, ancestor in enumerate(islice(candidate.lineage(), GENERATIONS))
    )


def _teaches(rollout: Rollout, edit: Edit) -> bool:
    if edit.origin == "distil":
        return rollout.score >= 1
    # A refine text had no part in a wrong answer that passed the check at once, nor a step in a
    # branch not taken.
    return rollout.score < 1 and (
        kind_of(edit.key).place not in ("retry", "step") or edit.key in rollout.work.texts_used
    )
