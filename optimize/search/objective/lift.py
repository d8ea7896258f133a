"""The objective of `gate.goal=better`: the lift over retries of the base at the same cost."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from evaluators.measure.controls import Controls
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import CostUnit, Rollout, cost_unit, kept
from evaluators.strategies.arm import Arm
from optimize.search.candidate import Candidate
from optimize.search.edits import Edit
from optimize.search.objective.protocol import LEAST_PRICE_OF_DOUBLING, Contender
from optimize.search.objective.results import HeldoutResult, cheapest_as_good

if TYPE_CHECKING:
    from optimize.search.config import Problem

# Figures that differ only by rounding are a tie.
_DIGITS = 9


class LiftObjective:
    """Seeks the highest lift over retries of the base.

    A candidate's extra cost is priced at what it would have bought in retries.
    """

    requirement = "led its strongest control"
    meets_retries = True
    wants_short_replies = False
    opponent: Arm
    _prices: RetryPrices

    async def start(self, problem: Problem, controls: Controls) -> None:
        directive = problem.template.directive
        voters = 1 if directive.selector == "check" else directive.k
        # With a check, two draws are the fewest that tell what retries are worth.
        depth = max(voters, 2 if is_checked(controls.pool) else 1)
        await controls.deepen(min(problem.max_attempts, depth))
        self.opponent = problem.base
        self._prices = RetryPrices(controls.pool, problem.max_attempts)

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        self._prices.observe(candidate, rollouts)

    def price(self, candidate: Candidate) -> float:
        return self._prices.of(candidate)

    def is_cheap_enough(self, candidate: Candidate) -> bool:
        return True

    def cost_edit(self, parent: Candidate, rng: random.Random, fixed: Sequence[str]) -> None:
        return None

    def limited(self, edit: Edit, parent: Candidate) -> Edit:
        return edit

    def choose_finalist(self, contenders: Mapping[Candidate, Contender]) -> Candidate | None:
        """Choose among the candidates that are ahead of their strongest control.

        Those that had every held-out task come first, then those whose test is affordable, then the
        best estimated lift. A cheaper candidate that is as good takes the winner's place.
        """
        leading = {
            HeldoutResult.of(contender.heldout, candidate.task_scores): candidate
            for candidate, contender in contenders.items()
            if contender.heldout.lift.mean > 0
        }

        def merit(result: HeldoutResult) -> tuple[bool, bool, float]:
            contender = contenders[leading[result]]
            control = contender.heldout.controls[contender.heldout.strongest]
            return contender.is_complete, contender.affords_gate, contender.estimate - control.score

        if not leading:
            return None
        return leading[cheapest_as_good(max(leading, key=merit), list(leading))]

    def choose_job(self, results: Sequence[HeldoutResult]) -> HeldoutResult:
        """The best score among clear lifts, else the best lift; or a cheaper equal."""

        def merit(result: HeldoutResult) -> tuple[float, ...]:
            figure = result.score if result.lift_is_clear else result.lift
            lift = round(result.lift, _DIGITS)
            return result.lift_is_clear, round(figure, _DIGITS), lift, -result.cost

        return cheapest_as_good(max(results, key=merit), results)

    def choose_trial(self, results: Sequence[HeldoutResult]) -> HeldoutResult:
        """The best lift, or a cheaper one that is as good."""
        return cheapest_as_good(max(results, key=lambda result: result.lift), results)

    def trial_value(self, trial: HeldoutResult, results: Sequence[HeldoutResult]) -> float:
        return trial.lift


class RetryPrices:
    """The score that each candidate's extra cost would have bought in retries of the base."""

    def __init__(self, pool: Pool, max_attempts: int) -> None:
        self._max_attempts = max_attempts
        self._unit = cost_unit(pool.usage)
        self._blind_cost = {
            draw.task: draw.cost(self._unit)
            for draws in pool.draws.values()
            for draw in kept(draws)
        }
        self._price_of_doubling = LEAST_PRICE_OF_DOUBLING + _gain_of_doubling(pool, self._unit)
        # Each candidate's total, and that of blind attempts at the same tasks.
        self._costs: dict[Candidate, tuple[float, float]] = {}

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        cost, blind = self._costs.get(candidate, (0.0, 0.0))
        for rollout in rollouts:
            if rollout.task in self._blind_cost:
                cost += rollout.cost(self._unit)
                blind += self._blind_cost[rollout.task]
        if cost and blind:
            self._costs[candidate] = cost, blind

    def of(self, candidate: Candidate) -> float:
        """Until it is measured, a child has its parent's price."""
        if candidate not in self._costs:
            return self.of(candidate.parents[0]) if candidate.parents else 0.0
        cost, blind = self._costs[candidate]
        price = self._price_of_doubling * math.log2(cost / blind)
        if cost > self._max_attempts * blind:
            price += 1  # no control could match it, so it could never pass the gate
        return price


def is_checked(pool: Pool) -> bool:
    """Whether attempts come with a check's score, which may be the worker's own."""
    return any(draw.chosen.check for draws in pool.draws.values() for draw in kept(draws))


def _gain_of_doubling(pool: Pool, unit: CostUnit) -> float:
    """The score that the base gains each time that its attempts are doubled."""
    trials = [trial for trial in pool.draws if pool.holds(trial)]
    if pool.full_depth < 2 or not trials:
        return 0.0
    single, many = (
        fmean(pool.outcome(trial, "check_vote", k, unit).score for trial in trials)
        for k in (1, pool.full_depth)
    )
    return max(0.0, many - single) / math.log2(pool.full_depth)
