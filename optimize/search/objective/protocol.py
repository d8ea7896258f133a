"""All that a search, a sweep or a tuning study asks of its objective."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from evaluators.measure.compare import Comparison
from evaluators.measure.controls import Controls
from evaluators.measure.rollout import Rollout
from evaluators.strategies.arm import Arm
from optimize.search.candidate import Candidate
from optimize.search.edits import Edit
from optimize.search.objective.results import HeldoutResult

if TYPE_CHECKING:
    from optimize.search.config import Problem

# The score that a doubling of cost must buy even where retries buy nothing.
LEAST_PRICE_OF_DOUBLING = 0.01


@dataclass(frozen=True)
class Contender:
    """A candidate at the end of a search. `estimate` pools its score with its relatives'."""

    heldout: Comparison
    estimate: float
    is_complete: bool
    affords_gate: bool


class Objective(Protocol):
    """One instance serves one search, after `start`. Jobs and trials can be ranked without that."""

    requirement: str  # ends the sentence "No candidate ..."
    meets_retries: bool  # whether the gate compares the finalist with retries of the base
    wants_short_replies: bool
    opponent: Arm  # what a finalist must beat

    async def start(self, problem: Problem, controls: Controls) -> None:
        """Measure the opponent on the held-out tasks. `controls` holds one attempt at each."""

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        """Take in a batch of a candidate's held-out rollouts."""

    def price(self, candidate: Candidate) -> float:
        """What a candidate's cost takes from its worth, in units of score."""

    def is_cheap_enough(self, candidate: Candidate) -> bool: ...

    def cost_edit(self, parent: Candidate, rng: random.Random, fixed: Sequence[str]) -> Edit | None:
        """An edit that makes the parent cheaper, or None if it should be made better instead."""

    def limited(self, edit: Edit, parent: Candidate) -> Edit:
        """The edit, held to the length that the parent can afford."""

    def choose_finalist(self, contenders: Mapping[Candidate, Contender]) -> Candidate | None:
        """The candidate to test, or None if none meets the `requirement`."""

    def choose_job(self, results: Sequence[HeldoutResult]) -> HeldoutResult:
        """The winner of a sweep."""

    def choose_trial(self, results: Sequence[HeldoutResult]) -> HeldoutResult:
        """The winner of a tuning study."""

    def trial_value(self, trial: HeldoutResult, results: Sequence[HeldoutResult]) -> float:
        """What the sampler maximizes, from -1 to about 1. `results` are the trials that can win."""
