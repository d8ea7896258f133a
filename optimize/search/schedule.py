"""Whom to mutate and whom to measure. The loop knows only the `Schedule` protocol, so either can be replaced."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Rollout, cost_unit, kept
from evaluators.tasks.task import Example
from optimize.search.beliefs import Beliefs
from optimize.search.config import Problem
from optimize.search.edits import merged
from optimize.search.population import Candidate, pareto_front

MAX_LIVE = 32
BREED_SHARE = 0.4
MERGE_SHARE = 0.15
SPECIALIST_SHARE = 0.1
# The score that a doubling of cost must buy even where retries buy nothing, so that ties go to the cheaper text.
LEAST_PRICE_OF_COST = 0.01


@dataclass(frozen=True)
class Measure:
    candidate: Candidate
    examples: Sequence[Example]


@dataclass(frozen=True)
class Breed:
    parent: Candidate


@dataclass(frozen=True)
class Merge:
    parents: tuple[Candidate, Candidate]
    texts: dict[str, str]


Step = Measure | Breed | Merge


class Schedule(Protocol):
    def admit(self, candidate: Candidate) -> None: ...

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        """Told of each batch of held-out rollouts."""

    def next_step(self) -> Step: ...

    def ranking(self) -> dict[Candidate, float]:
        """The measured candidates that are still in the race, best first, each with its estimated score."""


# Picks a parent from the front (each member with its share of tasks won), given one plausible set of true values.
ParentChoice = Callable[[dict[Candidate, float], dict[Candidate, float], np.random.Generator], Candidate]


def likely_best_or_specialist(
    front: dict[Candidate, float], values: dict[Candidate, float], rng: np.random.Generator
) -> Candidate:
    members = list(front)
    if rng.random() < SPECIALIST_SHARE:
        shares = np.array(list(front.values()))
        return members[rng.choice(len(members), p=shares / shares.sum())]
    return max(members, key=values.__getitem__)


class Racing:
    """Thompson sampling on lift: a draw from the beliefs, less what the same cost would buy in retries."""

    def __init__(self, problem: Problem, pool: Pool, choose_parent: ParentChoice = likely_best_or_specialist) -> None:
        self._problem, self._choose_parent = problem, choose_parent
        self._rng = np.random.default_rng([abs(problem.seed), len(problem.journal.record.rollouts)])
        self._unit = cost_unit(pool.usage)
        draws = kept(draw for own in pool.draws.values() for draw in own)
        blind = float(np.mean([draw.score for draw in draws]))
        self._blind_cost = {draw.task: draw.cost(self._unit) for draw in draws}
        self._price_of_cost = LEAST_PRICE_OF_COST + self._gain_of_doubling(pool)
        self._costs: dict[Candidate, list[float]] = {}
        self._beliefs = Beliefs(blind)
        self._beliefs.learn_tasks(draws, blind)
        self._merges: set[tuple[str, str]] = set()

    def admit(self, candidate: Candidate) -> None:
        self._beliefs.add(candidate)
        self._costs[candidate] = [0.0, 0.0]
        live = self._beliefs.live
        if len(live) > MAX_LIVE:
            hopes = self._values(self._beliefs.means() + self._beliefs.spreads())
            if measured := [one for one in live if one.heldout]:
                self._beliefs.retire(min(measured, key=hopes.__getitem__))

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        self._beliefs.observe(candidate, rollouts)
        for rollout in rollouts:
            self._costs[candidate][0] += rollout.cost(self._unit)
            self._costs[candidate][1] += self._blind_cost.get(rollout.task, 0)

    def next_step(self) -> Step:
        values = self._values(self._beliefs.draw(self._rng))
        unfinished = [one for one in values if len(one.claimed) < len(self._problem.heldout)]
        if unfinished and self._rng.random() > BREED_SHARE:
            contender = max(unfinished, key=values.__getitem__)
            if values[contender] >= max(values.values()):
                return next_batch(self._problem, contender, self._problem.config.batch)
        front = pareto_front(values) or dict.fromkeys(values, 1.0)
        parent = self._choose_parent(front, values, self._rng)
        return self._merge(parent, sorted(front, key=values.__getitem__, reverse=True)) or Breed(parent)

    def ranking(self) -> dict[Candidate, float]:
        means = self._beliefs.means()
        values, scores = self._values(means), dict(zip(self._beliefs.live, means.tolist(), strict=True))
        return {one: scores[one] for one in sorted(values, key=values.__getitem__, reverse=True) if one.heldout}

    def _merge(self, parent: Candidate, others: Sequence[Candidate]) -> Merge | None:
        if len(parent.arm.directive.evolved) < 2 or self._rng.random() > MERGE_SHARE:
            return None
        for other in others:
            if (parent.id, other.id) not in self._merges and (texts := merged(parent, other)):
                self._merges.add((parent.id, other.id))
                return Merge((parent, other), texts)
        return None

    def _values(self, scores: NDArray[np.float64]) -> dict[Candidate, float]:
        pairs = zip(self._beliefs.live, scores.tolist(), strict=True)
        return {candidate: score - self._price_of_cost * self._doublings(candidate) for candidate, score in pairs}

    def _doublings(self, candidate: Candidate) -> float:
        own, blind = self._costs[candidate]
        if own and blind:
            return math.log2(own / blind)
        return self._doublings(candidate.parents[0]) if candidate.parents else 0.0

    def _gain_of_doubling(self, pool: Pool) -> float:
        trials = [trial for trial in pool.draws if pool.holds(trial)]
        if pool.uncut < 2 or not trials:
            return 0.0
        one, all_ = (
            np.mean([pool.outcome(trial, "check_vote", k, self._unit).score for trial in trials])
            for k in (1, pool.uncut)
        )
        return max(0.0, float(all_ - one)) / math.log2(pool.uncut)


def next_batch(problem: Problem, candidate: Candidate, size: int) -> Measure:
    """Candidates start at different places, so that a lineage is not fitted to the first few tasks."""
    heldout, examples = problem.heldout, list[Example]()
    start = int(candidate.id[1:]) * problem.config.batch + len(candidate.claimed)
    for step in range(len(heldout)):
        example = heldout[(start + step) % len(heldout)]
        if example.task.id not in candidate.claimed:
            examples.append(example)
        if len(examples) == size:
            break
    return Measure(candidate, examples)
