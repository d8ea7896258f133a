"""What a look will cost, so that its share of a budget can be set aside before the search."""

import math
from dataclasses import dataclass, field

from directives.directive import Directive
from evaluators.measure.controls import REPEAT_SAMPLE
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.meter import UNITS, Budget
from evaluators.strategies.arm import RETRY_TEMPERATURE
from optimize.gate.rounds import plan_rounds

# Of a budget, rounds beyond one repeat may keep no more than this from the search.
HELD_SHARE = 0.5


@dataclass(frozen=True)
class LookCost:
    """`trials` is test tasks times fixed repeats. An incumbent also meets the finalist on `heldout` tasks first.

    `grading` is what a judge that is a model takes to grade one rollout. `choices` are the repeats that its rounds may
    end with, the most first. `deployed` is what the arms that run as deployed take, in blind attempts of each unit:
    at every trial, or `deployed_once` for each task. A look that is not `matched` has no other controls.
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
    deployed_once: bool = False
    matched: bool = True

    def __call__(self, rollout: Amount, blind: Amount, repeats: int | None = None) -> Amount:
        """From the mean cost of one rollout of the finalist, and of one blind attempt. By default, what to hold."""
        if repeats is None:
            repeats = self.held_repeats(rollout, blind)
            # With few repeats to borrow from, a close call takes one more draw for the odd votes.
            has_odd_draw = self.matched and repeats <= 2 and any(self.budget.hashed().values())
            return self(rollout, blind, repeats) + (blind + self.grading) * (
                self.trials * has_odd_draw
            )
        return self.own(rollout, repeats) + self.controls(rollout, blind, repeats)

    def held_repeats(self, rollout: Amount, blind: Amount) -> int:
        passes = self.budget.passed_by
        return next(
            (
                one
                for one in self.choices
                if not passes(self(rollout, blind, one) * (1 / HELD_SHARE))
            ),
            1,
        )

    def own(self, rollout: Amount, repeats: int) -> Amount:
        return (rollout + self.grading) * (
            self.trials * repeats + self.heldout * self.has_incumbent
        )

    def controls(self, rollout: Amount, blind: Amount, repeats: int = 1) -> Amount:
        each = Amount(*(getattr(blind, unit) * getattr(self.deployed, unit) for unit in UNITS))
        times = self.trials * (1 if self.deployed_once else repeats) + self.heldout * (
            not self.matched
        )
        deployed = (each + self.grading * bool(each.calls)) * times
        if not self.matched:
            return deployed
        unit = "usd" if blind.usd else "tokens" if blind.tokens else "calls"
        ratio = min(self.max_attempts, getattr(rollout, unit) / (getattr(blind, unit) or 1))
        k, stops_early = self.directive.k, self.directive.selector == "check"
        uncut = max(math.ceil(ratio), 1 if stops_early else k)
        # Stopping at a pass leaves cost to make up on the tasks that have none yet, which are taken to be half.
        further = (
            min(max(ratio, k - uncut), self.max_attempts - uncut) / 2
            if stops_early and max(k, ratio) > 1
            else 0
        )
        depth = uncut + further
        draws = self._draws(depth, repeats) * self.trials + (depth > 1) * min(
            REPEAT_SAMPLE, self.trials
        )
        # The incumbent climbs to the finalist's cost, and its last step may overshoot by an attempt.
        climb = (
            (max(1, math.ceil(ratio)) + 0.5)
            * (self.trials * repeats + self.heldout)
            * self.has_incumbent
        )
        rehearsal = depth * self.heldout * self.has_incumbent
        return deployed + (blind + self.grading) * (draws + climb + rehearsal)

    def _draws(self, depth: float, repeats: int) -> float:
        """For one task. A round draws retries only where the first attempts of the other repeats are too few."""
        is_warm = (
            self.directive.temperature is None or self.directive.temperature >= RETRY_TEMPERATURE
        )
        ends = {end for _, end in plan_rounds(self.trials, self.trials, repeats)}
        return repeats + sum(max(0.0, depth - (end if is_warm else 1)) for end in ends)
