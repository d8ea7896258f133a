"""What a look will cost, so that its share of a budget can be set aside before the search."""

import math
from dataclasses import dataclass, field

from directives.directive import Directive
from evaluators.measure.controls import REPEAT_SAMPLE
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.meter import UNITS, Budget
from evaluators.strategies.arm import RETRY_TEMPERATURE
from optimize.gate.schedule import plan_rounds

# Of a budget, rounds beyond one repeat may keep no more than this from the search.
HELD_SHARE = 0.5


@dataclass(frozen=True)
class ContestCost:
    """The cost of the finalist and its opponents, from that of a rollout and of a blind attempt.

    `trials` is test tasks times fixed repeats. An incumbent also meets the finalist on `heldout`
    tasks first. `grading` is what a model judge takes to grade one rollout. `choices` are the
    repeats that the rounds may end with, the most first. `deployed` is what the opponents take at
    one trial, in blind attempts of each unit.
    """

    directive: Directive
    trials: int
    heldout: int
    max_attempts: int
    has_incumbent: bool
    grading: Amount = NOTHING
    choices: tuple[int, ...] = (1,)
    budget: Budget = field(default_factory=Budget)
    deployed: Amount = NOTHING

    def __call__(self, rollout: Amount, blind: Amount, repeats: int | None = None) -> Amount:
        """The whole look at so many `repeats`. By default, what to hold back for it."""
        if repeats is None:
            return self._held(rollout, blind, self.held_repeats(rollout, blind))
        return self.finalist(rollout, repeats) + self.controls(rollout, blind, repeats)

    @staticmethod
    def runs_apart(opponent: Directive) -> bool:
        """Whether an opponent as deployed costs calls that no other arm has made."""
        return True

    def held_repeats(self, rollout: Amount, blind: Amount) -> int:
        """The most repeats whose cost the search can be asked to hold back."""
        for repeats in self.choices:
            if not self.budget.passed_by(self(rollout, blind, repeats) * (1 / HELD_SHARE)):
                return repeats
        return 1

    def finalist(self, rollout: Amount, repeats: int) -> Amount:
        return (rollout + self.grading) * (self.trials * repeats + self._rehearsed)

    def controls(self, rollout: Amount, blind: Amount, repeats: int = 1) -> Amount:
        each = Amount(*(getattr(blind, unit) * getattr(self.deployed, unit) for unit in UNITS))
        if each.calls:
            each += self.grading
        return each * (self.trials * repeats + self._rehearsed)

    @property
    def _rehearsed(self) -> int:
        return self.heldout if self.has_incumbent else 0

    def _held(self, rollout: Amount, blind: Amount, repeats: int) -> Amount:
        """What to hold back for a look of so many repeats."""
        return self(rollout, blind, repeats)


class MatchedCost(ContestCost):
    """The cost of a contest with controls that spend what the finalist does."""

    @staticmethod
    def runs_apart(opponent: Directive) -> bool:
        """A control's first attempts serve for what is deployed at k=1."""
        return opponent.k > 1

    def controls(self, rollout: Amount, blind: Amount, repeats: int = 1) -> Amount:
        ratio = min(self.max_attempts, _times_as_dear(rollout, blind))
        depth = self._depth(ratio)
        attempts = self._draws(depth, repeats) * self.trials
        if depth > 1:
            attempts += min(REPEAT_SAMPLE, self.trials)
        if self.has_incumbent:
            # It climbs to the finalist's cost, and its last step may overshoot by an attempt.
            climb = max(1, math.ceil(ratio)) + 0.5
            attempts += climb * (self.trials * repeats + self.heldout) + depth * self.heldout
        return super().controls(rollout, blind, repeats) + (blind + self.grading) * attempts

    def _held(self, rollout: Amount, blind: Amount, repeats: int) -> Amount:
        cost = self(rollout, blind, repeats)
        if repeats <= 2 and any(self.budget.hashed().values()):
            # With few repeats to borrow from, a close call takes one more draw for the odd votes.
            cost += (blind + self.grading) * self.trials
        return cost

    def _depth(self, ratio: float) -> float:
        """The mean number of blind attempts that a task needs."""
        k = self.directive.k
        if self.directive.selector != "check":
            return max(math.ceil(ratio), k)
        for_all = max(math.ceil(ratio), 1)
        if max(k, ratio) <= 1:
            return for_all
        # Stopping at a pass leaves cost to make up on the tasks with none, taken to be half.
        return for_all + min(max(ratio, k - for_all), self.max_attempts - for_all) / 2

    def _draws(self, depth: float, repeats: int) -> float:
        """The number of retries to draw for one task.

        A round draws retries only where the other repeats' attempts are too few.
        """
        temperature = self.directive.temperature
        can_borrow = temperature is None or temperature >= RETRY_TEMPERATURE
        ends = {end for _, end in plan_rounds(self.trials, self.trials, repeats)}
        return repeats + sum(max(0.0, depth - (end if can_borrow else 1)) for end in ends)


def _times_as_dear(rollout: Amount, blind: Amount) -> float:
    if blind.usd:
        return rollout.usd / blind.usd
    if blind.tokens:
        return rollout.tokens / blind.tokens
    return rollout.calls / (blind.calls or 1)
