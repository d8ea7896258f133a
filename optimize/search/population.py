"""The candidates, their lineage, and what each has scored."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from evaluators.measure.rollout import Rollout
from evaluators.models.books import Amount
from evaluators.models.usage import NO_USAGE, Usage
from evaluators.strategies.arm import Arm
from optimize.state.events import Proposed


@dataclass(eq=False)
class Candidate:
    """`train` and `heldout` hold its rollouts by task id. `claimed` adds the held-out tasks under way or lost."""

    proposal: Proposed
    arm: Arm
    parents: tuple[Candidate, ...]
    train: dict[str, Rollout] = field(default_factory=dict)
    heldout: dict[str, Rollout] = field(default_factory=dict)
    claimed: set[str] = field(default_factory=set)
    heldout_usage: Usage = NO_USAGE
    times_shown: Counter[str] = field(default_factory=Counter)

    @property
    def id(self) -> str:
        return self.proposal.id

    @property
    def texts(self) -> Mapping[str, str]:
        return self.proposal.texts

    @property
    def score(self) -> float:
        return sum(rollout.score for rollout in self.heldout.values()) / max(1, len(self.heldout))

    @property
    def cost(self) -> Amount:
        """The mean for one held-out task."""
        return Amount.of(self.heldout_usage) * (1 / max(1, len(self.heldout)))

    def lineage(self) -> Iterator[Candidate]:
        """Itself, then each first parent back to its seed."""
        candidate: Candidate | None = self
        while candidate:
            yield candidate
            candidate = candidate.parents[0] if candidate.parents else None


def pareto_front(candidates: Iterable[Candidate]) -> dict[Candidate, float]:
    """Those with the top score on some held-out task, each with its share of such tasks. Ties split a task."""
    scores: defaultdict[str, list[tuple[float, Candidate]]] = defaultdict(list)
    for candidate in candidates:
        for task, rollout in candidate.heldout.items():
            scores[task].append((rollout.score, candidate))
    wins: defaultdict[Candidate, float] = defaultdict(float)
    for entries in scores.values():
        top = max(score for score, _ in entries)
        winners = [candidate for score, candidate in entries if score == top > 0]
        for winner in winners:
            wins[winner] += 1 / len(winners) / len(winner.heldout)
    return dict(wins)
