"""What a model judge pays for length alone, so that a search does not climb it."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from evaluators.measure.engine import Engine
from evaluators.measure.head_to_head import pairs_of
from evaluators.measure.length import MUCH_LONGER, asked_to_write, reply_length
from evaluators.measure.rollout import Rollout, kept
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from optimize.search.candidate import Candidate

TIMES_AS_LONG = (3, 9)
MOST_TASKS, FEWEST_TASKS, SEARCH_CALLS_FOR_A_TASK = 24, 4, 40
EARNS_NOTHING = (
    "Length itself earns nothing: a text that makes replies longer must also beat the old prompt "
    "when that is asked to write as much."
)


class LengthPrice:
    """The score that a candidate owes to writing more than the base.

    It is 0 unless the judge `is_a_model`, and until it is measured.
    """

    def __init__(self, *, is_a_model: bool = False) -> None:
        self._is_a_model = is_a_model
        self._base: dict[str, Rollout] = {}
        # What the base gained at so many doublings of its length, both rising.
        self._doublings, self._gains = [0.0], [0.0]
        self._prices: dict[Candidate, tuple[int, float]] = {}  # with the tasks that it rests on

    async def measure(
        self,
        engine: Engine,
        arms: tuple[Arm, Arm],
        heldout: Sequence[Example],
        purpose: str,
        search_calls: int,
    ) -> None:
        """Ask the base to write more, at as many tasks as the search can spare.

        `arms` are the base, which has had the held-out tasks, and the candidates' template.
        """
        tasks = min(MOST_TASKS, search_calls // SEARCH_CALLS_FOR_A_TASK)
        if not self._is_a_model or tasks < FEWEST_TASKS:
            return
        base, template = arms
        known = (engine.known.get((purpose, base.id, row.task.id, 0)) for row in heldout)
        usual = kept(filter(None, known))
        self._base = {rollout.task: rollout for rollout in usual}
        for times in TIMES_AS_LONG:
            arm = asked_to_write(base, times * reply_length(usual), usual, template.directive)
            (longer,) = await engine.evaluate([arm], heldout[:tasks], purpose)
            pairs = [
                (long, short)
                for long, short in pairs_of(longer, usual)
                if reply_length([long]) and reply_length([short])
            ]
            doublings = self._doublings_of([long for long, _ in pairs])
            if doublings < self._doublings[-1] + math.log2(MUCH_LONGER):
                return
            self._doublings.append(doublings)
            gain = fmean(long.score - short.score for long, short in pairs)
            self._gains.append(max(self._gains[-1], gain))

    def of(self, candidate: Candidate) -> float:
        """Until it is measured, a child has its parent's price."""
        if not self._gains[-1]:
            return 0.0
        if not candidate.heldout:
            return self.of(candidate.parents[0]) if candidate.parents else 0.0
        tasks, price = self._prices.get(candidate, (0, 0.0))
        if tasks != len(candidate.heldout):
            doublings = self._doublings_of(list(candidate.heldout.values()))
            beyond = self._gains[-1] * doublings / self._doublings[-1]
            price = float(np.interp(doublings, self._doublings, self._gains, right=beyond))
            self._prices[candidate] = len(candidate.heldout), price
        return price

    def _doublings_of(self, rollouts: Sequence[Rollout]) -> float:
        paired = [rollout for rollout in rollouts if rollout.task in self._base]
        before = reply_length(self._base[rollout.task] for rollout in paired)
        return math.log2(max(1.0, reply_length(paired) / before)) if before else 0.0
