"""The control `as_long`: what is in use, asked only to write as much as the finalist does."""

import math
from collections.abc import Sequence
from dataclasses import replace

from directives.directive import Directive
from evaluators.measure.compare import AS_LONG, INCUMBENT, Comparison, Control, Lengths
from evaluators.measure.engine import Engine
from evaluators.measure.head_to_head import head_to_head
from evaluators.measure.length import (
    FEWEST_ADDED_CHARACTERS,
    MUCH_LONGER,
    asked_to_write,
    reply_length,
)
from evaluators.measure.rollout import Rollout, kept
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from optimize.gate.opponents import Opponent, replaced_by_promotion
from optimize.gate.rules import harder, passes
from optimize.state.events import Look

Rollouts = Sequence[Rollout]

# A model seldom writes as much as it is asked to, so the request is adjusted on a few tasks.
TRIAL_TASKS, MOST_TRIES, MOST_ADJUSTMENT = 8, 3, 3
CLOSE_ENOUGH = 0.95, 1.15


class AsLong:
    """Adds the replies' lengths to each round of one look, and the control where they grew much.

    Every opponent that writes much less is asked, or padding could replace a version that had
    earned its lead over the base prompt.
    """

    def __init__(
        self, engine: Engine, purpose: str, finalist: Directive, facing: Sequence[Opponent]
    ) -> None:
        self._engine = engine
        self._purpose = purpose
        self._finalist = finalist
        self._facing = facing
        self._asked: dict[str, Arm] = {}  # by the opponent's arm

    async def added_to(
        self,
        comparison: Comparison,
        examples: Sequence[Example],
        finalist: Rollouts,
        opposing: Sequence[Rollouts],
        look: Look,
    ) -> Comparison:
        """Add the lengths and, if the finalist writes much more, the control.

        `opposing` are the opponents' rollouts. The control is not run for a text that fails anyway.
        """
        after = reply_length(finalist)
        before = reply_length(opposing[self._facing.index(replaced_by_promotion(self._facing))])
        comparison = replace(comparison, lengths=Lengths(before, after))
        if not all(_is_met(control, look) for control in comparison.controls.values()):
            return comparison
        repeats = sorted({rollout.repeat for rollout in finalist})
        controls = []
        lengths = []
        lost = comparison.lost
        for opponent, rollouts in zip(self._facing, opposing, strict=True):
            theirs = reply_length(rollouts)
            if after <= max(MUCH_LONGER * theirs, theirs + FEWEST_ADDED_CHARACTERS):
                continue
            arm = await self._arm_for(opponent.arm, examples, finalist)
            (longer,) = await self._engine.evaluate([arm], examples, self._purpose, repeats)
            against = head_to_head(finalist, {INCUMBENT: longer}, look.margin)
            if against is None:
                return replace(comparison, lost=len(look.tasks))
            controls.append(against.controls[INCUMBENT])
            lengths.append(_length_with_failures(longer) / _length_with_failures(finalist) * after)
            lost = max(lost, against.lost)
        if not controls:
            return comparison
        return replace(
            comparison,
            controls={**comparison.controls, AS_LONG: _hardest(controls, look)},
            lengths=Lengths(before, after, as_long=min(lengths)),
            lost=lost,
        )

    async def _arm_for(self, opponent: Arm, examples: Sequence[Example], finalist: Rollouts) -> Arm:
        """The opponent, asked in the way that came nearest to the finalist's length."""
        if opponent.id in self._asked:
            return self._asked[opponent.id]
        sample = examples[:TRIAL_TASKS]
        tasks = {example.task.id for example in sample}
        characters = reply_length(finalist)
        wanted = (
            reply_length(rollout for rollout in finalist if rollout.task in tasks) or characters
        )
        tries = []  # compared by length alone, so that no score has a say
        for _ in range(MOST_TRIES):
            arm = asked_to_write(opponent, characters, finalist, self._finalist)
            (rollouts,) = await self._engine.evaluate([arm], sample, self._purpose)
            share = max(1.0, reply_length(rollouts)) / wanted
            tries.append((abs(math.log(share)), arm))
            if CLOSE_ENOUGH[0] <= share <= CLOSE_ENOUGH[1]:
                break
            characters /= min(max(share, 1 / MOST_ADJUSTMENT), MOST_ADJUSTMENT)
        _, self._asked[opponent.id] = min(tries, key=lambda tried: tried[0])
        return self._asked[opponent.id]


def _is_met(control: Control, look: Look) -> bool:
    if control.within:
        return passes(control.within, look.alpha)
    return passes(control.lift, look.alpha, look.min_lift)


def _hardest(controls: Sequence[Control], look: Look) -> Control:
    if look.margin is None:
        return harder(controls, look.alpha, look.min_lift)
    return max(controls, key=lambda control: (not _is_met(control, look), control.score))


def _length_with_failures(rollouts: Rollouts) -> float:
    """The mean length, scaled by the share of replies that did not fail.

    A reply that was cut off scores 0, so a control with many of them is no match.
    """
    whole = [rollout.chosen.attempt.status == "ok" for rollout in kept(rollouts)]
    return reply_length(rollouts) * sum(whole) / len(whole)
