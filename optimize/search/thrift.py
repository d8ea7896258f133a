"""Searching for a directive that is as good as the one in use, and cheaper: what each saves, and how it would fare."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, pstdev

from scipy.special import log_ndtr

from evaluators.measure.rollout import Rollout, cost_unit, kept
from evaluators.models.usage import NO_USAGE, Usage, total
from evaluators.strategies.arm import Arm
from optimize.search.population import Candidate
from optimize.search.price import LEAST_PRICE_OF_DOUBLING

# A saving that is only just enough cannot be proven, so the search aims at this share of the cost allowed.
AIM = 0.9
CHARS_PER_TOKEN = 4
PROOF = 1.96  # standard errors
# A few dozen tasks can all come out alike, and the test's will not.
LEAST_SPREAD_OF_SCORE, LEAST_SPREAD_OF_COST = 0.1, 0.01


@dataclass
class Thrift:
    """A finalist must score within `margin` of `in_use` and cost `min_saving` less, on `test_tasks` sealed tasks."""

    in_use: Arm
    margin: float
    min_saving: float
    test_tasks: int
    _theirs: dict[str, Rollout] = field(default_factory=dict, init=False)
    _usage: Usage = field(default=NO_USAGE, init=False)
    _ratios: dict[tuple[Candidate, int], float] = field(default_factory=dict, init=False)

    def take(self, heldout: Sequence[Rollout]) -> None:
        """The rollouts of what is in use."""
        self._theirs = {rollout.task: rollout for rollout in kept(heldout)}
        self._usage = total(rollout.usage for rollout in self._theirs.values())

    def ratio(self, candidate: Candidate) -> float:
        """Its cost over that of what is in use, on the same tasks. Until it is measured, a child has its parent's."""
        if (key := (candidate, len(candidate.heldout))) not in self._ratios:
            own, theirs = (sum(side) for side in self._costs(candidate))
            if not own or not theirs:
                return self.ratio(candidate.parents[0]) if candidate.parents else 1.0
            self._ratios[key] = own / theirs
        return self._ratios[key]

    def saves_enough(self, candidate: Candidate) -> bool:
        return self.ratio(candidate) < self._allowed

    def spare_chars(self, candidate: Candidate) -> float:
        """Roughly how much its texts may grow and still meet the aim. Below 0, how much they must lose."""
        cost = candidate.cost
        return (
            (AIM * self._allowed / self.ratio(candidate) - 1)
            * CHARS_PER_TOKEN
            * cost.tokens
            / max(1, cost.calls)
        )

    def affordable_k(self, candidate: Candidate) -> float:
        return candidate.arm.directive.k * AIM * self._allowed / self.ratio(candidate)

    def price(self, candidate: Candidate) -> float:
        """In units of score. To cost too much is as bad as to lose the whole margin, since either fails the gate."""
        over = self.ratio(candidate) / self._allowed
        shortfall = max(0.0, over - AIM) / (1 - AIM) if over < 1 else 1 + math.log2(over)
        return LEAST_PRICE_OF_DOUBLING * math.log2(over) + self.margin * shortfall

    def likeliest(self, estimates: Mapping[Candidate, float]) -> Candidate | None:
        """Of those within the margin on held-out tasks, the one with the best chance to prove both claims."""
        differences = {
            one: own
            for one in estimates
            if (own := self._differences(one)) and fmean(own) > -self.margin
        }
        if not differences:
            return None
        spread = max(LEAST_SPREAD_OF_SCORE, fmean(map(pstdev, differences.values())))
        level = fmean(rollout.score for rollout in self._theirs.values())

        def chance(candidate: Candidate) -> float:
            (own, theirs), n = self._costs(candidate), len(differences[candidate])
            slack = [
                (self._allowed * other - mine) / fmean(theirs)
                for mine, other in zip(own, theirs, strict=True)
            ]
            of_saving = self._log_chance(fmean(slack), max(LEAST_SPREAD_OF_COST, pstdev(slack)), n)
            value = estimates[candidate] - LEAST_PRICE_OF_DOUBLING * math.log2(
                self.ratio(candidate) / self._allowed
            )
            return of_saving + self._log_chance(value - level + self.margin, spread, n)

        return max(differences, key=chance)

    @property
    def _allowed(self) -> float:
        return 1 - self.min_saving

    def _log_chance(self, mean: float, spread: float, n: int) -> float:
        """That the test finds above 0 what `n` held-out tasks put at `mean`."""
        tests = max(1, self.test_tasks)
        return float(
            log_ndtr((mean / spread - PROOF / math.sqrt(tests)) / math.sqrt(1 / tests + 1 / n))
        )

    def _pairs(self, candidate: Candidate) -> list[tuple[Rollout, Rollout]]:
        return [
            (own, self._theirs[task])
            for task, own in candidate.heldout.items()
            if task in self._theirs
        ]

    def _differences(self, candidate: Candidate) -> list[float]:
        return [own.score - theirs.score for own, theirs in self._pairs(candidate)]

    def _costs(self, candidate: Candidate) -> tuple[list[float], list[float]]:
        unit, pairs = cost_unit(self._usage + candidate.heldout_usage), self._pairs(candidate)
        return [own.cost(unit) for own, _ in pairs], [theirs.cost(unit) for _, theirs in pairs]
