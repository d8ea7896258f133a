"""How much the search may still spend, once the gate and the search's own last round are provided for."""

import math
from collections.abc import Sequence

from evaluators.measure.pool import Pool
from evaluators.measure.rollout import kept
from evaluators.models.books import NOTHING, Amount
from evaluators.models.usage import total
from optimize.search.config import PURPOSE, Problem
from optimize.search.population import Candidate

MAX_CALLS = "search.max_calls"
# The finalist may cost somewhat more than today's leaders, and more on the test tasks than on the held-out ones.
GATE_MARGIN = 1.15
POOL_SHARE = 0.25
LAST_ROUND_SHARE = 0.1
MOST_LEADERS = 4


class Allowance:
    def __init__(self, problem: Problem, pool: Pool) -> None:
        self._problem, self._meter = problem, problem.meter
        self._drawn = pool.uncut
        firsts = kept(draws[0] for draws in pool.draws.values() if draws)
        self.blind = Amount.of(total(first.usage for first in firsts)) * (1 / max(1, len(firsts)))
        self._whole = min(self._meter.max_asked[PURPOSE], self._meter.budget.room(NOTHING, self._per_call(self.blind)))

    @property
    def asked(self) -> int:
        return len(self._meter.books.asked[PURPOSE])

    @property
    def pool_depth(self) -> int:
        """The held-out controls may not crowd out the search. The gate's have no such limit."""
        affordable = POOL_SHARE * self._whole / len(self._problem.heldout) / max(1, self.blind.calls)
        return min(self._problem.max_attempts, max(self._drawn, int(affordable)))

    def leaders(self, ranking: Sequence[Candidate]) -> list[Candidate]:
        """Those who finish the held-out set: the first, and as many more as the last round's share covers."""
        chosen, calls = list[Candidate](), 0.0
        for candidate in ranking[:MOST_LEADERS]:
            calls += self._to_finish(candidate).calls
            if chosen and calls > LAST_ROUND_SHARE * self._whole:
                break
            chosen.append(candidate)
        return chosen

    def keep_for_gate(self, leaders: Sequence[Candidate]) -> None:
        dearest = max((leader.cost for leader in leaders), key=lambda cost: cost.tokens, default=self.blind)
        self._meter.set_aside = self._problem.gate_cost(dearest * GATE_MARGIN, self.blind) * 1.02

    def affords_gate(self, finalist: Candidate) -> bool:
        need = self._problem.gate_cost(finalist.cost, self.blind)
        return not self._meter.budget.passed_by(self._meter.books.committed + need)

    def stops_at(self, calls: float, leaders: Sequence[Candidate]) -> str | None:
        """The cap that `calls` more would pass, with the last round still to pay for."""
        per_call = self._per_call(leaders[0].cost if leaders else self.blind)
        need = sum(map(self._to_finish, leaders), per_call * calls + self._deeper_pool(leaders))
        if self.asked + need.calls > self._meter.max_asked[PURPOSE]:
            return MAX_CALLS
        books = self._meter.books
        cap = self._meter.budget.passed_by(Amount.of(books.spend) + self._meter.set_aside + need)
        return cap and cap.partition("=")[0]

    def _to_finish(self, candidate: Candidate) -> Amount:
        return candidate.cost * (len(self._problem.heldout) - len(candidate.heldout))

    def _deeper_pool(self, leaders: Sequence[Candidate]) -> Amount:
        unit = "tokens" if self.blind.tokens else "calls"
        ratio = max((getattr(one.cost, unit) for one in leaders), default=0) / (getattr(self.blind, unit) or 1)
        depth = min(self.pool_depth, math.ceil(ratio))
        return self.blind * (max(0, depth - self._drawn) * len(self._problem.heldout))

    @staticmethod
    def _per_call(cost: Amount) -> Amount:
        return cost * (1 / cost.calls) if cost.calls else Amount(calls=1)
