"""The objective of `gate.goal=cheaper`: as good as what is in use, for less."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

from scipy.special import log_ndtr

from evaluators.measure.controls import Controls
from evaluators.measure.rollout import Rollout, cost_unit, kept
from evaluators.models.usage import NO_USAGE, total
from evaluators.strategies.arm import Arm
from optimize.search.candidate import Candidate
from optimize.search.edits import Edit
from optimize.search.objective.cost_edits import FEWEST_CHARS, choose_cost_edit, sent_length
from optimize.search.objective.protocol import LEAST_PRICE_OF_DOUBLING, Contender
from optimize.search.objective.results import PROOF, HeldoutResult

if TYPE_CHECKING:
    from optimize.search.config import Problem

# A saving that is only just enough cannot be proven, so the search aims at this share of the cost
# that is allowed.
AIM = 0.9
CHARS_PER_TOKEN = 4
# How often a parent that is cheap enough is made cheaper still, rather than better.
FURTHER_SHARE = 0.15
# A few dozen tasks can all come out alike, and the test's will not.
LEAST_SPREAD_OF_SCORE, LEAST_SPREAD_OF_COST = 0.1, 0.01


class SavingObjective:
    """A finalist must score within `margin` of what is in use, and cost `min_saving` less."""

    requirement = "was both cheap enough and within the margin"
    meets_retries = False
    wants_short_replies = True
    opponent: Arm

    def __init__(self, margin: float, min_saving: float) -> None:
        self._margin = margin
        self._allowed_ratio = 1 - min_saving
        self._in_use: dict[str, Rollout] = {}
        self._in_use_usage = NO_USAGE
        self._test_tasks = 1
        self._ratios: dict[tuple[Candidate, int], float] = {}

    async def start(self, problem: Problem, controls: Controls) -> None:
        self.opponent = problem.in_use()
        self.compare_with(await problem.measure_heldout(self.opponent), problem.test_tasks)

    def compare_with(self, in_use: Sequence[Rollout], test_tasks: int) -> None:
        """Take in the held-out rollouts of what is in use, and the size of the test to come."""
        self._in_use = {rollout.task: rollout for rollout in kept(in_use)}
        self._in_use_usage = total(rollout.usage for rollout in self._in_use.values())
        self._test_tasks = max(1, test_tasks)

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        """Nothing is kept, since the candidate holds its rollouts."""

    def price(self, candidate: Candidate) -> float:
        """A small price for each doubling of cost, and a steep one above the aim.

        To cost too much is as bad as to lose the whole margin, since either fails the gate.
        """
        over = self._cost_ratio(candidate) / self._allowed_ratio
        if over < 1:
            shortfall = max(0.0, over - AIM) / (1 - AIM)
        else:
            shortfall = 1 + math.log2(over)
        return LEAST_PRICE_OF_DOUBLING * math.log2(over) + self._margin * shortfall

    def is_cheap_enough(self, candidate: Candidate) -> bool:
        return self._cost_ratio(candidate) < self._allowed_ratio

    def cost_edit(self, parent: Candidate, rng: random.Random, fixed: Sequence[str]) -> Edit | None:
        spare_chars = self._spare_chars(parent)
        # A parent that is only just cheap enough gets one cheaper child first. To cut it again
        # would mostly give the same child.
        has_room = spare_chars >= 0 or any(
            self._cost_ratio(child) < self._cost_ratio(parent) for child in parent.children
        )
        if self.is_cheap_enough(parent) and has_room and rng.random() > FURTHER_SHARE:
            return None
        affordable_k = parent.arm.directive.k * self._room_to_grow(parent)
        return choose_cost_edit(
            parent, spare_chars=spare_chars, affordable_k=affordable_k, rng=rng, fixed=fixed
        )

    def limited(self, edit: Edit, parent: Candidate) -> Edit:
        if not parent.cost.tokens:
            return edit
        room = sent_length(parent.texts, edit.key) + max(0, round(self._spare_chars(parent)))
        return replace(edit, limit=max(FEWEST_CHARS, room))

    def choose_finalist(self, contenders: Mapping[Candidate, Contender]) -> Candidate | None:
        affordable = [candidate for candidate in contenders if contenders[candidate].affords_gate]
        return self.likeliest(
            {candidate: contenders[candidate].estimate for candidate in affordable or contenders}
        )

    def likeliest(self, estimates: Mapping[Candidate, float]) -> Candidate | None:
        """Of those within the margin, the candidate with the best chance to prove both claims."""
        within_margin: dict[Candidate, list[float]] = {}
        for candidate in estimates:
            differences = [new.score - old.score for new, old in self._pairs(candidate)]
            if differences and fmean(differences) > -self._margin:
                within_margin[candidate] = differences
        if not within_margin:
            return None
        score_spread = max(LEAST_SPREAD_OF_SCORE, fmean(map(pstdev, within_margin.values())))
        lowest_score = fmean(rollout.score for rollout in self._in_use.values()) - self._margin

        def log_chance_of_both(candidate: Candidate) -> float:
            tasks = len(within_margin[candidate])
            over = self._cost_ratio(candidate) / self._allowed_ratio
            value = estimates[candidate] - LEAST_PRICE_OF_DOUBLING * math.log2(over)
            no_worse = self._log_chance(value - lowest_score, score_spread, tasks)
            return no_worse + self._log_chance_of_saving(candidate)

        return max(within_margin, key=log_chance_of_both)

    def choose_job(self, results: Sequence[HeldoutResult]) -> HeldoutResult:
        """The cheapest of those whose score is within half the margin of the best."""
        lowest_score = self._lowest_score(results)
        good_enough = [result for result in results if result.score >= lowest_score]
        return min(good_enough, key=lambda result: (result.cost, -result.score))

    def choose_trial(self, results: Sequence[HeldoutResult]) -> HeldoutResult:
        return self.choose_job(results)

    def trial_value(self, trial: HeldoutResult, results: Sequence[HeldoutResult]) -> float:
        """The winner's cost over the trial's. A trial that scores too low gets its shortfall."""
        shortfall = trial.score - self._lowest_score(results)
        if shortfall < 0:
            return shortfall
        return self.choose_trial(results).cost / trial.cost

    def _lowest_score(self, results: Sequence[HeldoutResult]) -> float:
        return max(result.score for result in results) - self._margin / 2

    def _cost_ratio(self, candidate: Candidate) -> float:
        """Its cost over that of what is in use. Until it is measured, a child has its parent's."""
        key = candidate, len(candidate.heldout)
        if key not in self._ratios:
            new_cost, old_cost = map(sum, self._costs(candidate))
            if not new_cost or not old_cost:
                return self._cost_ratio(candidate.parents[0]) if candidate.parents else 1.0
            self._ratios[key] = new_cost / old_cost
        return self._ratios[key]

    def _room_to_grow(self, candidate: Candidate) -> float:
        """The factor by which its cost may change and still meet the aim."""
        return AIM * self._allowed_ratio / self._cost_ratio(candidate)

    def _spare_chars(self, candidate: Candidate) -> float:
        """Roughly how much its texts may grow. Below 0, how much they must lose."""
        chars_of_a_call = CHARS_PER_TOKEN * candidate.cost.tokens / max(1, candidate.cost.calls)
        return (self._room_to_grow(candidate) - 1) * chars_of_a_call

    def _log_chance_of_saving(self, candidate: Candidate) -> float:
        new_costs, old_costs = self._costs(candidate)
        mean_old_cost = fmean(old_costs)
        slack = [
            (self._allowed_ratio * old - new) / mean_old_cost
            for new, old in zip(new_costs, old_costs, strict=True)
        ]
        return self._log_chance(fmean(slack), max(LEAST_SPREAD_OF_COST, pstdev(slack)), len(slack))

    def _log_chance(self, mean: float, spread: float, tasks: int) -> float:
        """The log chance that the test proves a figure above 0, given its held-out `mean`."""
        lead = mean / spread - PROOF / math.sqrt(self._test_tasks)
        return float(log_ndtr(lead / math.sqrt(1 / self._test_tasks + 1 / tasks)))

    def _pairs(self, candidate: Candidate) -> list[tuple[Rollout, Rollout]]:
        """Its rollout of each task, and that of what is in use."""
        return [
            (rollout, self._in_use[task])
            for task, rollout in candidate.heldout.items()
            if task in self._in_use
        ]

    def _costs(self, candidate: Candidate) -> tuple[list[float], list[float]]:
        unit = cost_unit(self._in_use_usage + candidate.heldout_usage)
        pairs = self._pairs(candidate)
        return [new.cost(unit) for new, _ in pairs], [old.cost(unit) for _, old in pairs]
