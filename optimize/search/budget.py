"""What the search may still spend, after providing for the gate and for its own last round."""

import math
from collections.abc import Iterable, Sequence

from evaluators.measure.pool import Pool
from evaluators.measure.rollout import kept
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.usage import total
from optimize.search.candidate import Candidate
from optimize.search.config import PURPOSE, Problem
from optimize.search.objective.lift import is_checked

MAX_CALLS = "search.max_calls"
# The finalist may cost somewhat more than today's leaders, and more on the test tasks than on the
# held-out ones.
GATE_MARGIN = 1.15
POOL_SHARE = 0.25
LAST_ROUND_SHARE = 0.12
MOST_LEADERS = 4
# A reflection is one call, but often the dearest and slowest, so a reflector whose texts all fail
# may not use them all.
CALLS_FOR_A_PROPOSAL = 10
FEWEST_PROPOSALS_ALLOWED = 4
FEWEST_VOTERS = 3
# Children that are bred at once cannot learn from each other, so a small search leaves slots idle
# instead.
CALLS_FOR_A_BREEDER, FEWEST_BREEDERS = 250, 2


class SearchBudget:
    """Shares out the search's calls. `blind` is the mean cost of one attempt by the base."""

    def __init__(self, problem: Problem, pool: Pool) -> None:
        self._problem = problem
        self._meter = problem.meter
        self._drawn = pool.full_depth
        self._checked = is_checked(pool)
        firsts = kept(draws[0] for draws in pool.draws.values() if draws)
        self.blind = Amount.of(total(first.usage for first in firsts)) * (1 / max(1, len(firsts)))
        self._total_calls = min(
            self._meter.max_asked[PURPOSE],
            self._meter.budget.room(NOTHING, self._per_call(self.blind)),
        )
        new_seeds = sum(
            problem.template.running(texts=seed.texts).id != problem.base.id
            for seed in problem.seeds
        )
        # The controls, up to two seeds and one child each go through the whole held-out split.
        heldout_calls = len(problem.heldout) * (self._drawn + min(2, new_seeds) + 1)
        spare_calls = problem.config.max_calls - heldout_calls
        self.most_proposals = max(FEWEST_PROPOSALS_ALLOWED, spare_calls // CALLS_FOR_A_PROPOSAL)
        self.most_breeding = max(FEWEST_BREEDERS, round(self._total_calls / CALLS_FOR_A_BREEDER))

    @property
    def asked(self) -> int:
        return len(self._meter.accounts.asked[PURPOSE])

    @property
    def pool_depth(self) -> int:
        """How many attempts the controls may draw for each held-out task.

        The held-out controls may not crowd out the search. The gate's have no such limit.
        """
        if not self._problem.objective.meets_retries:
            return self._drawn
        affordable = (
            POOL_SHARE * self._total_calls / len(self._problem.heldout) / max(1, self.blind.calls)
        )
        # With no check, a vote of two goes to the first attempt, so a second draw alone would tell
        # nothing.
        depth = self._drawn
        if self._checked or affordable >= FEWEST_VOTERS:
            depth = max(depth, int(affordable))
        return min(self._problem.max_attempts, depth)

    def eligible(self, ranking: Iterable[Candidate]) -> list[Candidate]:
        """The candidates that may become the finalist, in their order."""
        return list(filter(self._problem.may_win, ranking))

    def leaders(self, ranking: Sequence[Candidate]) -> list[Candidate]:
        """Those who finish the held-out set: the first, and more if the last round can pay."""
        chosen: list[Candidate] = []
        calls = 0.0
        for candidate in ranking[:MOST_LEADERS]:
            calls += self._to_finish(candidate).calls
            if chosen and calls > LAST_ROUND_SHARE * self._total_calls:
                break
            chosen.append(candidate)
        return chosen

    def keep_for_gate(self, leaders: Sequence[Candidate]) -> None:
        """Set aside what the gate would need to test the dearest leader."""
        dearest = max(
            (leader.cost for leader in leaders), key=lambda cost: cost.tokens, default=self.blind
        )
        self._meter.set_aside = self._problem.gate_cost(dearest * GATE_MARGIN, self.blind) * 1.02

    def affords_gate(self, finalist: Candidate) -> bool:
        need = self._problem.gate_cost(finalist.cost, self.blind)
        return not self._meter.budget.passed_by(self._meter.accounts.committed + need)

    def stops_at(self, calls: float, leaders: Sequence[Candidate]) -> str:
        """The cap, if any, that `calls` more would pass, with the last round still to pay for."""
        per_call = self._per_call(leaders[0].cost if leaders else self.blind)
        need = sum(map(self._to_finish, leaders), per_call * calls + self._deeper_pool(leaders))
        if not leaders:  # the first child to pass its screen will have to finish the held-out set
            need += self.blind * (self._problem.template.directive.k * len(self._problem.heldout))
        if self.asked + need.calls > self._meter.max_asked[PURPOSE]:
            return MAX_CALLS
        accounts = self._meter.accounts
        cap = self._meter.budget.passed_by(Amount.of(accounts.spend) + self._meter.set_aside + need)
        return key_of_cap(cap or "")

    def explain(self, bound_by: str, proposals: int) -> str:
        if bound_by == MAX_CALLS and proposals >= self.most_proposals:
            return f"{MAX_CALLS} allows {self.most_proposals} proposals, and all were made."
        return f"{bound_by} was reached."

    def _to_finish(self, candidate: Candidate) -> Amount:
        return candidate.cost * (len(self._problem.heldout) - len(candidate.heldout))

    def _deeper_pool(self, leaders: Sequence[Candidate]) -> Amount:
        """What the controls must still draw to match the dearest leader's cost."""
        unit = "tokens" if self.blind.tokens else "calls"
        dearest = max((getattr(leader.cost, unit) for leader in leaders), default=0)
        ratio = dearest / (getattr(self.blind, unit) or 1)
        depth = min(self.pool_depth, math.ceil(ratio))
        return self.blind * (max(0, depth - self._drawn) * len(self._problem.heldout))

    @staticmethod
    def _per_call(cost: Amount) -> Amount:
        return cost * (1 / cost.calls) if cost.calls else Amount(calls=1)


def key_of_cap(cap: str) -> str:
    """`budget.usd` from `budget.usd=5`."""
    return cap.partition("=")[0]
