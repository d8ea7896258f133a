"""The candidates, their lineage, and what each has scored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from directives.compose import forms_of, pool_in, pooled_surfaces, question_of
from directives.examples import read_examples
from directives.surfaces import placed
from evaluators.measure.class_metrics import metric_of, row_scores
from evaluators.measure.compare import mean_score
from evaluators.measure.rollout import Rollout
from evaluators.models.accounts import Amount
from evaluators.models.usage import NO_USAGE, Usage, total
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from optimize.search.examples.pooling import family_mark
from optimize.state.events import Proposed

# The front is drawn from this many tasks of each candidate, so that its cost does not grow with the
# held-out split.
FRONT_TASKS = 200


@dataclass(eq=False)
class Candidate:
    """A set of texts in the search, with its lineage and its rollouts.

    `heldout` holds its rollout of each task, and `claimed` adds the held-out tasks under way or
    lost.

    `train` holds its rollouts of each train task, with the task tried most recently last. `mended`
    is what its screen found, if it had one.
    """

    proposal: Proposed
    arm: Arm
    parents: tuple[Candidate, ...]
    train: dict[str, list[Rollout]] = field(default_factory=dict)
    heldout: dict[str, Rollout] = field(default_factory=dict)
    claimed: set[str] = field(default_factory=set)
    heldout_usage: Usage = NO_USAGE
    mended: bool | None = None
    children: list[Candidate] = field(default_factory=list)
    _heldout_total: float = 0.0

    @property
    def id(self) -> str:
        return self.proposal.id

    @property
    def texts(self) -> Mapping[str, str]:
        return self.proposal.texts

    @property
    def score(self) -> float:
        if metric_of(list(islice(self.heldout.values(), 1))):
            return mean_score(list(self.heldout.values()))
        return self._heldout_total / max(1, len(self.heldout))

    @property
    def task_scores(self) -> dict[str, float]:
        return dict(zip(self.heldout, row_scores(list(self.heldout.values())), strict=True))

    @property
    def cost(self) -> Amount:
        """The mean for one held-out task."""
        return Amount.of(self.heldout_usage) * (1 / max(1, len(self.heldout)))

    def is_given_away(self, row: Example) -> bool:
        """Whether its examples make a train row no test of it.

        A pool keeps a row and its family from that row, but only if it holds the row.
        """
        task = row.task
        pools = pooled_surfaces(self.texts)
        forms = forms_of(self.texts, task.messages, task.fields)
        for surface in pools:
            if pool_in(self.texts, surface).shows_family(forms, family_mark(row.family)):
                return True
        return any(
            example.gives_away(question_of(task.messages))
            for surface in placed("turns")
            if surface not in pools
            for example in read_examples(self.texts.get(surface, ""))
        )

    def add_heldout(self, rollouts: Sequence[Rollout]) -> None:
        self.heldout.update({rollout.task: rollout for rollout in rollouts})
        self.claimed.update(rollout.task for rollout in rollouts)
        self.heldout_usage += total(rollout.usage for rollout in rollouts)
        self._heldout_total += sum(rollout.score for rollout in rollouts)

    def lineage(self) -> Iterator[Candidate]:
        """Itself, then each first parent back to its seed."""
        candidate: Candidate | None = self
        while candidate:
            yield candidate
            candidate = candidate.parents[0] if candidate.parents else None


def pareto_front(candidates: Iterable[Candidate]) -> dict[Candidate, float]:
    """Those with the top score on some held-out task, each with its share of such tasks.

    Ties split a task.
    """
    scores: defaultdict[str, list[tuple[float, Candidate]]] = defaultdict(list)
    for candidate in candidates:
        for task, rollout in islice(candidate.heldout.items(), FRONT_TASKS):
            scores[task].append((rollout.score, candidate))
    wins: defaultdict[Candidate, float] = defaultdict(float)
    for entries in scores.values():
        top = max(score for score, _ in entries)
        winners = [candidate for score, candidate in entries if score == top > 0]
        for winner in winners:
            wins[winner] += 1 / len(winners) / min(FRONT_TASKS, len(winner.heldout))
    return dict(wins)
