"""Picks each step: which candidate to breed from, to measure or to merge.

The loop knows only the `Schedule` protocol, so these rules can be replaced.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from evaluators.measure.class_metrics import metric_of
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Rollout, kept
from optimize.search.beliefs import Beliefs, Vector
from optimize.search.candidate import Candidate, pareto_front
from optimize.search.config import Problem
from optimize.search.edits import merged
from optimize.search.metric_gains import MetricGains

MAX_LIVE = 32
BREED_SHARE = 0.58
MERGE_SHARE = 0.15
SPECIALIST_SHARE = 0.05
# 1 would be Thompson sampling, which breeds too often from candidates that are merely unknown.
EXPLORATION = 0.3
# Steps that start together see the same beliefs. This much noise in the log of their worth spreads
# them out.
JITTER = 0.5
# In units of score, for each text over `search.max_chars`. Such a candidate is of use only as a
# parent.
PRICE_OF_OVERLONG = 0.1
# A starter text says little of what its strategy can do, so each strategy gets this many children
# before scores decide between them.
FIRST_CHILDREN = 2


@dataclass(frozen=True)
class Measure:
    """One more batch of held-out tasks."""

    candidate: Candidate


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

    def estimate(self, candidate: Candidate) -> float:
        """The likely score of any candidate that was admitted."""

    def ranking(self) -> dict[Candidate, float]:
        """The measured candidates still tracked, best first, with their estimated scores."""


# Picks a parent from those tracked, given a plausible value for each.
ParentChoice = Callable[[Mapping[Candidate, float], np.random.Generator], Candidate]


def likely_best_or_specialist(
    values: Mapping[Candidate, float], rng: np.random.Generator
) -> Candidate:
    """Pick the highest value or, now and then, a specialist.

    A specialist comes from the Pareto front, by its share of the tasks won.
    """
    if rng.random() < SPECIALIST_SHARE and (front := pareto_front(values)):
        shares = np.array(list(front.values()))
        return list(front)[rng.choice(len(front), p=shares / shares.sum())]
    return max(values, key=values.__getitem__)


class Racing:
    """Breeds from the likely best, and measures whoever could most change that.

    Value is score less a price of cost.
    """

    def __init__(
        self, problem: Problem, pool: Pool, choose_parent: ParentChoice = likely_best_or_specialist
    ) -> None:
        self._problem = problem
        self._tasks = len(problem.heldout)
        self._enough = problem.enough_to_lead
        self._choose_parent = choose_parent
        self._rng = np.random.default_rng([abs(problem.seed), len(problem.journal.record.rollouts)])
        draws = kept(draw for task_draws in pool.draws.values() for draw in task_draws)
        self._gains = MetricGains(pool) if metric_of(draws) else None
        if self._gains:  # its scores are already relative to the base's answers
            self._beliefs = Beliefs(self._gains.of_base)
        else:
            blind = float(np.mean([draw.score for draw in draws]))
            self._beliefs = Beliefs(blind)
            self._beliefs.learn_tasks(draws, blind)
        self._merges: set[tuple[str, str]] = set()
        record = problem.journal.record
        self._bred = Counter(
            proposal.directive(problem.template.directive).strategy
            for proposal in record.proposals
            if proposal.parents
        )

    def admit(self, candidate: Candidate) -> None:
        """Track a candidate, and drop the least promising if too many are tracked."""
        self._beliefs.add(candidate)
        measured = [candidate for candidate in self._beliefs.live if candidate.heldout]
        if len(measured) > MAX_LIVE:
            upper_bounds = self._by_candidate(self._values() + self._beliefs.spreads())
            for loser in sorted(measured, key=upper_bounds.__getitem__)[:-MAX_LIVE]:
                self._beliefs.retire(loser)

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        if self._gains:
            rollouts = self._gains.rescored(candidate, rollouts)
        self._beliefs.observe(candidate, rollouts)

    def next_step(self) -> Step:
        wants_to_measure = self._rng.random() > BREED_SHARE
        if wants_to_measure and (candidate := self._most_worth_measuring()):
            return Measure(candidate)
        values = self._by_candidate(self._values() + EXPLORATION * self._beliefs.errors(self._rng))
        parent = self._choose_parent(self._due_to_breed(values), self._rng)
        if parent.parents and len(parent.claimed) < self._enough:
            return Measure(parent)  # a few lucky tasks are too little to breed from
        self._bred[parent.arm.directive.strategy] += 1
        return self._merge(parent, values) or Breed(parent)

    def estimate(self, candidate: Candidate) -> float:
        return self._beliefs.estimate(candidate)

    def ranking(self) -> dict[Candidate, float]:
        live = self._beliefs.live
        means = self._beliefs.means().tolist()
        return {
            live[at]: means[at] for at in np.argsort(-self._values()).tolist() if live[at].heldout
        }

    def _due_to_breed(self, values: Mapping[Candidate, float]) -> dict[Candidate, float]:
        """The candidates of a strategy that is still owed children, or else all of them."""
        children = {
            candidate: min(self._bred[candidate.arm.directive.strategy], FIRST_CHILDREN)
            for candidate in values
        }
        fewest = min(children.values())
        return {
            candidate: values[candidate] for candidate in values if children[candidate] == fewest
        }

    def _most_worth_measuring(self) -> Candidate | None:
        worth = self._beliefs.worth_of_measuring(self._values())
        worths = self._by_candidate(worth * self._rng.lognormal(0, JITTER, len(worth)))
        unfinished = (candidate for candidate in worths if len(candidate.claimed) < self._tasks)
        return max(unfinished, key=worths.__getitem__, default=None)

    def _merge(self, parent: Candidate, values: Mapping[Candidate, float]) -> Merge | None:
        if len(parent.arm.directive.evolved) < 2 or self._rng.random() > MERGE_SHARE:
            return None
        for other in sorted(pareto_front(values), key=values.__getitem__, reverse=True):
            if (parent.id, other.id) not in self._merges and (texts := merged(parent, other)):
                self._merges.add((parent.id, other.id))
                return Merge((parent, other), texts)
        return None

    def _values(self) -> Vector:
        prices: Vector = np.array([self._price_of(candidate) for candidate in self._beliefs.live])
        return self._beliefs.means() - prices

    def _price_of(self, candidate: Candidate) -> float:
        overlong = self._problem.overlong(candidate)
        price = self._problem.objective.price(candidate) + self._problem.length.of(candidate)
        return price + PRICE_OF_OVERLONG * len(overlong)

    def _by_candidate(self, figures: Vector) -> dict[Candidate, float]:
        return dict(zip(self._beliefs.live, figures.tolist(), strict=True))
