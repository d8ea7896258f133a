"""Why a search ends, in words for its user."""

from collections import Counter
from collections.abc import Mapping

from evaluators.models.accounts import Amount
from optimize.search.breeding import NO_FAILURES
from optimize.search.candidate import Candidate
from optimize.search.config import PURPOSE, Problem
from optimize.search.zeros import nothing_scores
from optimize.state.events import Led, Refused
from optimize.state.record import Record

MOST_REFUSALS_IN_A_ROW = 15
FEW_PROPOSALS = 5
LEAST_GAIN = 0.01


class StopRules:
    """Ends a search early: on many refusals, a perfect leader, all zeros, or a long stall.

    `dead_end` says why more calls would not help, once that is so.
    """

    def __init__(self, problem: Problem) -> None:
        self.dead_end = ""
        self._problem = problem
        self._refusals_in_a_row: Counter[str] = Counter()
        self._best_estimate = -1.0
        self._asked_at_gain = self._asked

    def count(self, outcome: Candidate | Refused) -> None:
        """Count refusals in a row, and end the search after too many."""
        # Refusals come back sooner than screens do, so a proposal that is still in its screen
        # breaks the row too.
        if isinstance(outcome, Candidate) or self._problem.journal.record.pending:
            self._refusals_in_a_row.clear()
            return
        self._refusals_in_a_row[outcome.kind] += 1
        if self._refusals_in_a_row.total() >= MOST_REFUSALS_IN_A_ROW:
            ((kind, _),) = self._refusals_in_a_row.most_common(1)
            if kind == NO_FAILURES:
                reason = "The train tasks showed no failure to learn from."
            else:
                reason = (
                    f"The last {MOST_REFUSALS_IN_A_ROW} proposals were all refused, mostly as: "
                    f"{kind}."
                )
            self.dead_end = nothing_scores(self._problem) or reason

    def follow(self, ranking: Mapping[Candidate, float]) -> None:
        """Note a gain by the leader, and end the search if the leader is perfect."""
        tasks = len(self._problem.heldout)
        fit = filter(self._problem.is_fit, ranking)
        enough = self._problem.enough_to_lead
        leader = next((candidate for candidate in fit if len(candidate.heldout) >= enough), None)
        if leader:
            if ranking[leader] >= self._best_estimate + LEAST_GAIN:
                self._best_estimate = ranking[leader]
                self._asked_at_gain = self._asked
                self.announce(leader)
            if len(leader.heldout) == tasks and leader.score >= 1:
                self.dead_end = (
                    f"{leader.id} is perfect on the held-out tasks, so no further gain could be "
                    "seen."
                )

    def can_go_on(self) -> bool:
        self.dead_end = self.dead_end or nothing_scores(self._problem)
        patience = self._problem.config.patience
        if patience and not self.dead_end and self._asked - self._asked_at_gain >= patience:
            self.dead_end = f"Held-out gains stalled for search.patience={patience} calls."
        return not self.dead_end

    def announce(self, leader: Candidate) -> None:
        """Record in the journal that the lead has changed."""
        journal = self._problem.journal
        led = journal.record.leaders
        if leader.heldout and not (led and led[-1].id == leader.id):
            journal.emit(
                Led(
                    leader.id,
                    leader.score,
                    len(leader.heldout),
                    Amount.of(journal.record.accounts.spend),
                )
            )

    def reason(self, at_cap: str) -> str:
        """Say why the search ended. `at_cap` is what to say if it met no dead end."""
        if self.dead_end:
            return self.dead_end
        proposals = count_proposals(self._problem.journal.record)
        if proposals >= FEW_PROPOSALS:
            return at_cap
        counted = "1 proposal" if proposals == 1 else f"{proposals} proposals"
        return (
            f"{at_cap} It allowed only {counted}, so this says little; raise it to search properly."
        )

    @property
    def _asked(self) -> int:
        return len(self._problem.meter.accounts.asked[PURPOSE])


def count_proposals(record: Record) -> int:
    return len(record.refusals) + sum(
        bool(proposal.parents) for proposal in record.candidates.values()
    )
