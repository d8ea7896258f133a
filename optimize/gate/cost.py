"""What a look will cost, so that its share of a budget can be set aside before the search."""

import math
from dataclasses import dataclass

from directives.directive import Directive
from evaluators.measure.controls import REPEAT_SAMPLE
from evaluators.models.accounts import NOTHING, Amount


@dataclass(frozen=True)
class LookCost:
    """`trials` is test tasks times repeats. An incumbent also meets the finalist on `heldout` tasks first.

    `grading` is what a judge that is a model takes to grade one rollout.
    """

    directive: Directive
    trials: int
    heldout: int
    max_attempts: int
    has_incumbent: bool
    grading: Amount = NOTHING

    def __call__(self, rollout: Amount, blind: Amount) -> Amount:
        """From the mean cost of one rollout of the finalist, and of one blind attempt."""
        return (rollout + self.grading) * self.trials + self.controls(rollout, blind)

    def controls(self, rollout: Amount, blind: Amount) -> Amount:
        unit = "usd" if blind.usd else "tokens" if blind.tokens else "calls"
        ratio = min(self.max_attempts, getattr(rollout, unit) / (getattr(blind, unit) or 1))
        k, stops_early = self.directive.k, self.directive.selector == "check"
        uncut = max(math.ceil(ratio), 1 if stops_early else k)
        # Stopping at a pass leaves cost to make up on the tasks that have none yet, which are taken to be half.
        further = min(max(ratio, k - uncut), self.max_attempts - uncut) / 2 if stops_early and max(k, ratio) > 1 else 0
        draws = (uncut + further) * self.trials + (uncut + further > 1) * min(REPEAT_SAMPLE, self.trials)
        # The incumbent climbs to the finalist's cost, and its last step may overshoot by an attempt.
        climb = (max(1, math.ceil(ratio)) + 0.5) * (self.trials + self.heldout) * self.has_incumbent
        return (blind + self.grading) * (draws + climb)
