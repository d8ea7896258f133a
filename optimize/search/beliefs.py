"""How good each candidate is thought to be: a Gaussian random walk along the lineage, updated by a Kalman filter.

A child starts at its parent's estimate, so evidence on one candidate moves its relatives too.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evaluators.measure.rollout import Rollout
from optimize.search.population import Candidate

SEED_SPREAD = 0.12
STEP_SPREAD = 0.06
# Pseudo-counts that hold a task's difficulty near zero, and the noise near its prior, until there is evidence.
TASK_PRIOR_WEIGHT = 3
NOISE_PRIOR, NOISE_PRIOR_WEIGHT = 0.2, 20


class Beliefs:
    """It tracks only the `live` candidates, so that each update takes the same time however long the search is."""

    def __init__(self, baseline: float) -> None:
        self.live: list[Candidate] = []
        self._baseline = baseline
        self._mean: NDArray[np.float64] = np.zeros(0)
        self._covariance: NDArray[np.float64] = np.zeros((0, 0))
        self._residuals: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, TASK_PRIOR_WEIGHT])
        self._squares, self._observations = NOISE_PRIOR * NOISE_PRIOR_WEIGHT, NOISE_PRIOR_WEIGHT

    def add(self, candidate: Candidate) -> None:
        parents = [self.live.index(parent) for parent in candidate.parents if parent in self.live]
        weights = np.zeros(len(self.live))
        weights[parents] = 1 / max(1, len(parents))
        shared = self._covariance @ weights
        variance = weights @ shared + (STEP_SPREAD if parents else SEED_SPREAD) ** 2
        self._mean = np.append(self._mean, weights @ self._mean if parents else self._baseline)
        self._covariance = np.block([[self._covariance, shared[:, None]], [shared, variance]])
        self.live.append(candidate)

    def retire(self, candidate: Candidate) -> None:
        at = self.live.index(candidate)
        self._mean = np.delete(self._mean, at)
        self._covariance = np.delete(np.delete(self._covariance, at, 0), at, 1)
        del self.live[at]

    def observe(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> None:
        """Each score is taken relative to its task's difficulty, which pairs candidates measured on other tasks."""
        if not rollouts or candidate not in self.live:
            return
        at = self.live.index(candidate)
        scores = np.array([rollout.score - self._difficulty(rollout.task) for rollout in rollouts])
        noise = self._squares / self._observations / len(rollouts)
        gain = self._covariance[at] / (self._covariance[at, at] + noise)
        self._mean = self._mean + gain * (scores.mean() - self._mean[at])
        self._covariance = self._covariance - np.outer(gain, self._covariance[at])
        self._squares += float(((scores - self._mean[at]) ** 2).sum())
        self._observations += len(rollouts)
        self.learn_tasks(rollouts, float(self._mean[at]))

    def learn_tasks(self, rollouts: Sequence[Rollout], expected: float) -> None:
        for rollout in rollouts:
            self._residuals[rollout.task][0] += rollout.score - expected
            self._residuals[rollout.task][1] += 1

    def means(self) -> NDArray[np.float64]:
        return self._mean

    def spreads(self) -> NDArray[np.float64]:
        return np.sqrt(np.diag(self._covariance))

    def draw(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """One plausible set of true scores."""
        root = np.linalg.cholesky(self._covariance + 1e-9 * np.eye(len(self.live)))
        return self._mean + root @ rng.standard_normal(len(self.live))

    def _difficulty(self, task: str) -> float:
        total, weight = self._residuals[task]
        return total / weight
