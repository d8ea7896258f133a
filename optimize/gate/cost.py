"""What a look will cost, so that its share of a budget can be set aside before the search."""

import math
from dataclasses import dataclass

from directives.directive import Directive
from evaluators.measure.controls import REPEAT_SAMPLE
from evaluators.models.books import Amount


@dataclass(frozen=True)
class LookCost:
    """`trials` is test tasks times repeats. An incumbent also meets the finalist on `heldout` tasks first."""

    directive: Directive
    trials: int
    heldout: int
    max_attempts: int
    has_incumbent: bool

    def __call__(self, rollout: Amount, blind: Amount) -> Amount:
        """From the mean cost of one rollout of the finalist, and of one blind attempt."""
        return rollout * self.trials + self.controls(rollout, blind)

    def controls(self, rollout: Amount, blind: Amount) -> Amount:
        unit = "usd" if blind.usd else "tokens" if blind.tokens else "calls"
        ratio = getattr(rollout, unit) / (getattr(blind, unit) or 1)
        voting = self.directive.selector != "check"
        uncut = min(self.max_attempts, max(math.ceil(ratio - 1e-9), self.directive.k if voting else 1))
        # Stopping at a pass leaves cost to make up on the tasks that have none yet.
        further = 0 if voting or (self.directive.k == 1 and ratio <= 1) else min(ratio, self.max_attempts - uncut) / 2
        pool = blind * ((uncut + further) * self.trials + (uncut > 1) * min(REPEAT_SAMPLE, self.trials))
        incumbent = (blind * (uncut + 1) + rollout * 0.5) * (self.trials + self.heldout) * self.has_incumbent
        return pool + incumbent
