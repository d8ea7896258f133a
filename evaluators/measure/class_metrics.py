"""Macro-F1 and balanced accuracy, as one term for each row. Pure.

Neither is a mean over rows. Each is the mean over classes of a ratio F = a / b of two means:
for recall, the class's hits over its tasks; for F1, its hits over the mean of its tasks and the
replies that name it. Between two arms,

    F - F' = ((a - a') - mean(F, F') x (b - b')) / mean(b, b')

holds exactly, and its right side is a sum over rows. So each row has a term, which is 0 where the
arms answer alike, and the terms' mean is the difference of the metric.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from evaluators.measure.rollout import Classified, Mixture, Rollout
from evaluators.measure.statistics import past_margin

METRIC_NAMES = {"macro_f1": "macro-F1", "balanced_accuracy": "balanced accuracy"}


@dataclass(frozen=True, slots=True)
class Differences:
    """One for each trial, whose mean over families is a lift. None can lie below -`bound`.

    `unseen` is the share of the metric's classes that no trial has.
    """

    values: list[float]
    bound: float = 1.0
    unseen: float = 0.0

    def plus(self, margin: float) -> "Differences":
        """Those whose mean is positive if the first arm is less than `margin` worse."""
        values = [past_margin(value, margin) for value in self.values]
        return Differences(values, (self.bound - margin) / (1 - margin), self.unseen)

    def for_test(self, difference: float) -> float:
        """Brought into [-1, 1], with each class that was not seen taken for wholly lost."""
        seen = 1 - self.unseen
        return (seen * difference - self.unseen) / (seen * self.bound + self.unseen)


@dataclass(frozen=True, slots=True)
class _Ratio:
    value: float
    denominator: float


def metric_of(rollouts: Sequence[Rollout]) -> str:
    """The `judge.metric` under which they were graded, or "" for the mean score."""
    return rollouts[0].classified.metric if rollouts and rollouts[0].classified else ""


def alone(rollouts: Sequence[Rollout]) -> list[Mixture]:
    return [[(1.0, rollout)] for rollout in rollouts]


def credited(rollout: Rollout, chance: float) -> Mixture:
    """An answer to the rollout's task that is right by that chance, and else names no class."""
    known = _classified(rollout)
    return [(chance, replace(rollout, classified=replace(known, given=known.truth)))]


def row_scores(rollouts: Sequence[Rollout]) -> list[float]:
    """A score for each, whose mean over families is the arm's score under its judge's metric."""
    if not metric_of(rollouts):
        return [rollout.score for rollout in rollouts]
    return mixed_scores(rollouts, alone(rollouts))


def mixed_scores(trials: Sequence[Rollout], arm: Sequence[Mixture]) -> list[float]:
    """The metric plus each trial's influence on it, so that they vary as the metric would."""
    ratios = _ratios(trials, arm)
    metric = fmean(ratio.value for ratio in ratios.values())
    share_of_task = 0.5 if metric_of(trials) == "macro_f1" else 1.0  # in its class's denominator
    scores = []
    for trial, mixture in zip(trials, arm, strict=True):
        ratio = ratios[_classified(trial).truth]
        expected = share_of_task * ratio.value / (len(ratios) * ratio.denominator)
        scores.append(metric + _worth(mixture, ratios) - expected)
    return scores


def metric_differences(
    trials: Sequence[Rollout], first: Sequence[Mixture], second: Sequence[Mixture]
) -> Differences:
    """Of the first arm's metric over the second's. An empty mixture gives no answer."""
    firsts, seconds = _ratios(trials, first), _ratios(trials, second)
    ratios = {
        name: _Ratio(
            (ratio.value + seconds[name].value) / 2,
            (ratio.denominator + seconds[name].denominator) / 2,
        )
        for name, ratio in firsts.items()
    }
    values = [
        _worth(mixture, ratios) - _worth(other, ratios)
        for mixture, other in zip(first, second, strict=True)
    ]
    known = _classified(trials[0])
    best = max(_worth_of_answer(known.metric, name, True, ratios) for name in ratios)
    worst = min(_worth_of_answer(known.metric, name, False, ratios) for name in ratios)
    return Differences(values, bound=max(1.0, best - worst), unseen=1 - len(ratios) / known.classes)


def _classified(rollout: Rollout) -> Classified:
    assert rollout.classified
    return rollout.classified


def _ratios(trials: Sequence[Rollout], arm: Sequence[Mixture]) -> dict[str, _Ratio]:
    """Of each class that some trial has."""
    tasks, hits, named = (defaultdict[str | None, float](float) for _ in range(3))
    for trial, weight, mixture in zip(trials, _weights(trials), arm, strict=True):
        truth = _classified(trial).truth
        tasks[truth] += weight
        for chance, rollout in mixture:
            given = _classified(rollout).given
            named[given] += weight * chance
            hits[truth] += weight * chance * (given == truth)
    is_f1 = metric_of(trials) == "macro_f1"
    ratios = {}
    for name, share in tasks.items():
        denominator = (share + named[name]) / 2 if is_f1 else share
        ratios[str(name)] = _Ratio(hits[name] / denominator, denominator)
    return ratios


def _weights(trials: Sequence[Rollout]) -> list[float]:
    """Families count alike, as do the tasks of a family and the repeats of a task."""
    repeats = Counter(trial.task for trial in trials)
    tasks = Counter({trial.task: trial.family for trial in trials}.values())
    return [1 / (len(tasks) * tasks[trial.family] * repeats[trial.task]) for trial in trials]


def _worth(mixture: Mixture, ratios: Mapping[str, _Ratio]) -> float:
    """What a trial's answer adds to the metric, beside no answer."""
    worth = 0.0
    for chance, rollout in mixture:
        answer = _classified(rollout)
        if answer.given is not None and answer.given in ratios:
            is_right = answer.given == answer.truth
            worth += chance * _worth_of_answer(answer.metric, answer.given, is_right, ratios)
    return worth


def _worth_of_answer(metric: str, name: str, is_right: bool, ratios: Mapping[str, _Ratio]) -> float:
    ratio = ratios[name]
    dilution = ratio.value / 2 if metric == "macro_f1" else 0.0
    return (is_right - dilution) / (len(ratios) * ratio.denominator)
