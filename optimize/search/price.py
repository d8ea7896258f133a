"""What a candidate's extra cost would have bought in retries, so that the search can rank by lift and not by score."""

import math
from collections.abc import Sequence
from statistics import fmean

from evaluators.measure.pool import Pool
from evaluators.measure.rollout import CostUnit, Rollout, cost_unit, kept
from optimize.search.population import Candidate

# The score that a doubling of cost must buy even where retries buy nothing, so that ties go to the cheaper text.
LEAST_PRICE_OF_DOUBLING = 0.01


class PriceOfCost:
    """`of` holds each candidate's price in units of score. Until it is measured, a child has its parent's."""

    def __init__(self, pool: Pool, max_attempts: int) -> None:
        self._max_attempts = max_attempts
        self.of: dict[Candidate, float] = {}
        self._unit = cost_unit(pool.usage)
        self._blind = {
            draw.task: draw.cost(self._unit) for own in pool.draws.values() for draw in kept(own)
        }
        self._of_doubling = LEAST_PRICE_OF_DOUBLING + _gain_of_doubling(pool, self._unit)
        self._costs: dict[
            Candidate, tuple[float, float]
        ] = {}  # its own, and a blind attempt's on the same tasks

    def admit(self, candidate: Candidate) -> None:
        self.of[candidate] = self.of[candidate.parents[0]] if candidate.parents else 0.0

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        own, blind = self._costs.get(candidate, (0.0, 0.0))
        for rollout in rollouts:
            if rollout.task in self._blind:
                own, blind = own + rollout.cost(self._unit), blind + self._blind[rollout.task]
        self._costs[candidate] = own, blind
        if own and blind:
            self.of[candidate] = self._of_doubling * math.log2(own / blind)
            if (
                own > self._max_attempts * blind
            ):  # no control could match it, so it could never pass the gate
                self.of[candidate] += 1


def _gain_of_doubling(pool: Pool, unit: CostUnit) -> float:
    trials = [trial for trial in pool.draws if pool.holds(trial)]
    if pool.uncut < 2 or not trials:
        return 0.0
    one, many = (
        fmean(pool.outcome(trial, "check_vote", k, unit).score for trial in trials)
        for k in (1, pool.uncut)
    )
    return max(0.0, many - one) / math.log2(pool.uncut)
