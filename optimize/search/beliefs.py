"""Estimates each candidate's score: a Kalman filter over a random walk along the lineage.

A child starts at its parent's estimate, so evidence on one candidate moves its relatives too.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from directives.compose import pooled_surfaces
from directives.examples import nearest_count
from evaluators.measure.rollout import Rollout
from optimize.search.candidate import Candidate

Vector = NDArray[np.float64]

# These unknowns come before the candidates: the level of the seeds, and the mean gain of a child
# that mended a failure in its screen, of one that did not, and of one that has more examples. So a
# search learns what its screen is worth.
LEVEL, MENDED, UNMENDED, GROWN, FIRST = range(5)
LEVEL_SPREAD, SEED_SPREAD = 0.15, 0.1
DRIFT_PRIORS, DRIFT_SPREAD = (0.015, -0.015, 0.03), 0.02
# A step is this wide for the smallest change, and wider by this much for a text that is all new.
STEP_SPREAD, SPREAD_OF_NEW = 0.05, 0.15
FEW_WORDS = 20
# Whole rewrites of one parent mend the same glaring faults, so their steps have this correlation.
SIBLING_LIKENESS = 0.6
# Pseudo-counts that hold a task's difficulty near zero, and the noise near its prior, until there
# is evidence.
TASK_PRIOR_WEIGHT = 3
NOISE_PRIOR, NOISE_PRIOR_WEIGHT = 0.2, 20
# One batch seldom changes the leader, so a measurement is valued as the first of this many tasks.
LOOKAHEAD = 32


class Beliefs:
    """A joint Gaussian estimate of the candidates' scores.

    It tracks only the `live` candidates, so that each update takes the same time however long the
    search is.
    """

    def __init__(self, baseline: float) -> None:
        self.live: list[Candidate] = []
        self._mean: Vector = np.array([baseline, *DRIFT_PRIORS])
        self._covariance: Vector = np.diag(
            [LEVEL_SPREAD**2, *[DRIFT_SPREAD**2] * len(DRIFT_PRIORS)]
        )
        self._retired: dict[Candidate, float] = {}
        self._residuals: defaultdict[str, list[float]] = defaultdict(
            lambda: [0.0, TASK_PRIOR_WEIGHT]
        )
        self._squares = NOISE_PRIOR * NOISE_PRIOR_WEIGHT
        self._observations = NOISE_PRIOR_WEIGHT

    def add(self, candidate: Candidate) -> None:
        """Start tracking a candidate, with a prior drawn from its parents and siblings."""
        parents = candidate.parents
        weights = np.zeros(len(self._mean))
        known = 0.0  # the part of the mean that comes from retired parents
        weights[LEVEL] = not parents
        weights[MENDED] = candidate.mended is True
        weights[UNMENDED] = candidate.mended is False
        weights[GROWN] = candidate.mended is None and candidate.proposal.origin == "add"
        if parents:
            variance = (STEP_SPREAD + SPREAD_OF_NEW * _share_changed(candidate)) ** 2
        else:
            variance = SEED_SPREAD**2
        for parent in parents:
            if parent in self._retired:
                known += self._retired[parent] / len(parents)
                variance += STEP_SPREAD**2
            else:
                weights[self._at(parent)] = 1 / len(parents)
        siblings = [
            other for other in self.live if len(parents) == 1 and _same_change(other, candidate)
        ]
        if siblings:
            likeness = SIBLING_LIKENESS * _share_changed(candidate)
            pull = len(siblings) * likeness / (1 + (len(siblings) - 1) * likeness)
            weights = weights * (1 - pull)
            known *= 1 - pull
            variance *= 1 - pull * likeness
            weights[[self._at(sibling) for sibling in siblings]] = pull / len(siblings)
        shared = self._covariance @ weights
        self._mean = np.append(self._mean, weights @ self._mean + known)
        self._covariance = np.block(
            [[self._covariance, shared[:, None]], [shared, weights @ shared + variance]]
        )
        self.live.append(candidate)

    def retire(self, candidate: Candidate) -> None:
        """Stop tracking a candidate, and keep its last estimate."""
        at = self._at(candidate)
        self._retired[candidate] = float(self._mean[at])
        self._mean = np.delete(self._mean, at)
        self._covariance = np.delete(np.delete(self._covariance, at, 0), at, 1)
        self.live.remove(candidate)

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        """Update the estimates from a candidate's held-out rollouts.

        Each score is taken relative to its task's difficulty, which pairs candidates measured on
        other tasks.
        """
        if not rollouts or candidate in self._retired:
            return
        at = self._at(candidate)
        scores = [rollout.score - self._difficulty(rollout.task) for rollout in rollouts]
        gain = self._covariance[at] / (self._covariance[at, at] + self._noise / len(scores))
        self._mean = self._mean + gain * (sum(scores) / len(scores) - self._mean[at])
        self._covariance = self._covariance - np.outer(gain, self._covariance[at])
        estimate = float(self._mean[at])
        self._squares += sum((score - estimate) ** 2 for score in scores)
        self._observations += len(scores)
        self.learn_tasks(rollouts, estimate)

    def learn_tasks(self, rollouts: Sequence[Rollout], expected: float) -> None:
        """Update each task's difficulty from how far its score fell from `expected`."""
        for rollout in rollouts:
            self._residuals[rollout.task][0] += rollout.score - expected
            self._residuals[rollout.task][1] += 1

    def estimate(self, candidate: Candidate) -> float:
        if candidate in self._retired:
            return self._retired[candidate]
        return float(self._mean[self._at(candidate)])

    def means(self) -> Vector:
        return self._mean[FIRST:]

    def spreads(self) -> Vector:
        return np.sqrt(np.diag(self._covariance)[FIRST:])

    def errors(self, rng: np.random.Generator) -> Vector:
        """One plausible set of amounts by which the means are wrong."""
        root = np.linalg.cholesky(self._covariance[FIRST:, FIRST:] + 1e-9 * np.eye(len(self.live)))
        return root @ rng.standard_normal(len(self.live))

    def worth_of_measuring(self, values: Vector) -> Vector:
        """For each candidate, the expected gain from measuring it further.

        This is the knowledge gradient, summed over the rivals. `values` are the means, less any
        price of cost.
        """
        covariance = self._covariance[FIRST:, FIRST:]
        leader = int(values.argmax())
        scale = np.sqrt(np.diag(covariance) + self._noise / LOOKAHEAD)
        swing = np.abs(covariance - covariance[:, [leader]]) / scale[:, None] + 1e-12
        gap = (values - values[leader]) / swing
        worth: Vector = (
            swing * (gap * ndtr(gap) + np.exp(-(gap**2) / 2) / np.sqrt(2 * np.pi))
        ).sum(axis=1)
        return worth

    @property
    def _noise(self) -> float:
        return self._squares / self._observations

    def _at(self, candidate: Candidate) -> int:
        return FIRST + self.live.index(candidate)

    def _difficulty(self, task: str) -> float:
        total, weight = self._residuals[task]
        return total / weight


def _same_change(first: Candidate, second: Candidate) -> bool:
    """Whether they have one parent, and changed the same texts of it."""
    if first.parents != second.parents:
        return False
    old = first.parents[0].texts
    keys = [
        {key for key, text in candidate.texts.items() if old.get(key) != text}
        for candidate in (first, second)
    ]
    return keys[0] == keys[1]


def _share_changed(child: Candidate) -> float:
    """The share of words that differ from the parent's, or of the examples that a pool sends."""
    for surface in pooled_surfaces(child.texts):
        before = child.parents[0].texts.get(surface, "")
        counts = [nearest_count(surface, text) for text in (before, child.texts[surface]) if text]
        if min(counts) != max(counts):
            return 1 - min(counts) / max(counts)
    new, old = (
        Counter(" ".join(candidate.texts.values()).split())
        for candidate in (child, child.parents[0])
    )
    return ((new | old).total() - (new & old).total()) / ((new | old).total() + FEW_WORDS)
