"""What held-out rollouts tell a search of a metric that is no mean over rows."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.measure.class_metrics import metric_differences, mixed_scores
from evaluators.measure.compare import by_family
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Mixture, Rollout
from optimize.search.candidate import Candidate


class MetricGains:
    """Scores each rollout by what it changes in `judge.metric`, beside the base's answer.

    A candidate is taken to answer as the base does on the tasks that it has not had. Once it has
    had them all, the mean of its scores is its metric.
    """

    def __init__(self, pool: Pool) -> None:
        firsts = [pool.firsts(trial) for trial in pool.draws if pool.holds(trial)]
        self._trials = [draws[0] for draws in firsts]
        self._base: list[Mixture] = [[(1 / len(draws), draw) for draw in draws] for draws in firsts]
        self._credited: dict[Candidate, float] = {}
        scores = by_family(self._trials, mixed_scores(self._trials, self._base))
        self.of_base = sum(scores) / len(scores)

    def rescored(self, candidate: Candidate, rollouts: Sequence[Rollout]) -> list[Rollout]:
        """`rollouts` are the latest of those in `candidate.heldout`."""
        answers = [
            [(1.0, candidate.heldout[trial.task])] if trial.task in candidate.heldout else base
            for trial, base in zip(self._trials, self._base, strict=True)
        ]
        terms = metric_differences(self._trials, answers, self._base).values
        gains = {trial.task: term for trial, term in zip(self._trials, terms, strict=True)}
        latest = [rollout for rollout in rollouts if rollout.task in gains]
        if not latest:
            return []
        # New answers change what the earlier ones are worth, and that is booked to the new ones.
        change = sum(terms) - self._credited.get(candidate, 0.0)
        revision = (change - sum(gains[rollout.task] for rollout in latest)) / len(latest)
        self._credited[candidate] = sum(terms)
        return [
            replace(
                rollout,
                grade=replace(rollout.grade, value=self.of_base + gains[rollout.task] + revision),
            )
            for rollout in latest
        ]
