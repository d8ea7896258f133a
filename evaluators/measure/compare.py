"""Controls at matched cost, and paired statistics against them. Pure: it calls no model."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from statistics import fmean, pstdev
from typing import Protocol

from directives.directive import Directive, Selector
from evaluators.measure.pool import Pool, ScoreAndCost
from evaluators.measure.rollout import CostUnit, Rollout, Trial, cost_unit, kept
from evaluators.measure.statistics import ZERO, bootstrap, p_value
from evaluators.models.usage import total

BLIND, RANDOM, VOTE, INCUMBENT = "blind", "random@k", "vote@cost", "incumbent"
Incumbent = Mapping[int, Sequence[Rollout]]  # its rollouts at each k from 1 up
_COST_ROUNDING = 1e-9


class AtTask(Protocol):
    """A rollout, or anything else that was made for one task."""

    @property
    def task(self) -> str: ...

    @property
    def family(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Lift:
    """The paired difference over `n` families. `task_mean` weighs every task alike instead."""

    mean: float
    ci: tuple[float, float]
    p: float
    n: int
    spread: float
    task_mean: float


@dataclass(frozen=True, slots=True)
class Control:
    """`with_losses` is the lift if the tasks lost in the candidate's own calls score 0 for it."""

    k: float
    score: float
    cost_ratio: float
    lift: Lift
    with_losses: Lift | None = None

    @property
    def reaches_cost(self) -> bool:
        return self.cost_ratio >= 1 - 10 * _COST_ROUNDING


@dataclass(frozen=True, slots=True)
class Served:
    """Which arms, by id, served which side of a comparison. With the rollouts, it gives the pairing again.

    `pool` has the arms of each draw, and `incumbent` those of each k from 1 up. Of two at one trial, the later counts.
    """

    candidate: str
    pool: tuple[tuple[str, ...], ...]
    uncut: int
    exchangeable: bool
    keeps_best: bool
    incumbent: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, slots=True)
class Comparison:
    """Scores are means over families. `oracle` is for as many attempts as vote@cost, rounded up."""

    n: int
    families: int
    lost: int
    score: float
    ci: tuple[float, float]
    cost: float
    unit: CostUnit
    controls: dict[str, Control]
    oracle: float
    oracle_k: int
    steered: float  # the share of rollouts with a steered attempt
    texts_used: tuple[str, ...]
    served: Served | None = None  # release 1 did not record it

    @property
    def strongest(self) -> str:
        """The control with the highest score; random@k on a tie."""
        return max(self.controls, key=lambda name: (round(self.controls[name].score, 12), name == RANDOM))

    @property
    def lift(self) -> Lift:
        return self.controls[self.strongest].lift


@dataclass(frozen=True)
class Ladder:
    """A control at each whole k from `lowest` to `highest`."""

    outcome: Callable[[Trial, int], ScoreAndCost]
    lowest: int
    highest: int

    def at(self, trial: Trial, k: float) -> ScoreAndCost:
        """A fractional k is a weighted mean: 2.3 is 0.7 of k=2 and 0.3 of k=3."""
        if k % 1 == 0:
            return self.outcome(trial, int(k))
        low, high, weight = self.outcome(trial, math.floor(k)), self.outcome(trial, math.ceil(k)), k % 1
        return ScoreAndCost(low.score + weight * (high.score - low.score), low.cost + weight * (high.cost - low.cost))

    def cost(self, trials: Sequence[Trial], k: float) -> float:
        return fmean(self.at(trial, k).cost for trial in trials)

    def match(self, trials: Sequence[Trial], cost: float) -> float:
        """The lowest k at which the mean cost reaches `cost`, or `highest` if none does."""
        steps = range(self.lowest, self.highest + 1)
        at = bisect_left(steps, cost * (1 - _COST_ROUNDING), key=lambda k: self.cost(trials, k))
        if at in (0, len(steps)):
            return float(self.lowest if at == 0 else self.highest)
        below, above = self.cost(trials, steps[at - 1]), self.cost(trials, steps[at])
        return steps[at - 1] + min(1.0, (cost - below) / (above - below))


@dataclass(frozen=True)
class Pairing:
    """A candidate's rollouts beside its controls, on the trials that no arm lost."""

    directive: Directive
    rollouts: Sequence[Rollout]
    pool: Pool
    incumbent: Incumbent | None = None

    @cached_property
    def paired(self) -> list[Rollout]:
        return [rollout for rollout in kept(self.rollouts) if self.has_controls(rollout.trial)]

    @cached_property
    def trials(self) -> list[Trial]:
        return [rollout.trial for rollout in self.paired]

    @cached_property
    def unit(self) -> CostUnit:
        own = [*self.paired, *(rollout for step in self._steps.values() for rollout in step.values())]
        return cost_unit(total(rollout.usage for rollout in own) + self.pool.usage)

    @cached_property
    def cost(self) -> float:
        return fmean(rollout.cost(self.unit) for rollout in self.paired)

    @cached_property
    def ladders(self) -> dict[str, Ladder]:
        ladders = {
            BLIND: Ladder(self._pooled("check", 1).outcome, 1, 1),
            RANDOM: self._pooled(self.directive.selector, self.directive.k),
            VOTE: self._pooled("check_vote", 1),
        }
        if steps := self._steps:
            unit = self.unit
            outcome = lambda trial, k: ScoreAndCost(steps[k][trial].score, steps[k][trial].cost(unit))  # noqa: E731
            ladders[INCUMBENT] = Ladder(outcome, 1, max(steps))
        return ladders

    def falls_short(self, name: str) -> bool:
        """Whether a control, as far as it is drawn, costs less than the candidate."""
        ladder = self.ladders[name]
        return ladder.cost(self.trials, ladder.highest) < self.cost * (1 - _COST_ROUNDING)

    def has_controls(self, trial: Trial) -> bool:
        return self.pool.holds(trial) and all(trial in step for step in self._steps.values())

    def scores(self, name: str, k: float) -> list[float]:
        return [self.ladders[name].at(trial, k).score for trial in self.trials]

    @cached_property
    def _steps(self) -> dict[int, dict[Trial, Rollout]]:
        return {k: {one.trial: one for one in kept(step)} for k, step in (self.incumbent or {}).items()}

    def _pooled(self, selector: Selector, lowest: int) -> Ladder:
        pool, unit, highest = self.pool, self.unit, self.pool.deepest(selector)
        return Ladder(lambda trial, k: pool.outcome(trial, selector, k, unit), min(lowest, highest), highest)


def compare(pairing: Pairing) -> Comparison | None:
    """None if every task was lost."""
    paired = pairing.paired
    if not paired:
        return None
    controls = {name: _control(pairing, name) for name in pairing.ladders}
    scores = by_family(paired, [rollout.score for rollout in paired])
    oracle_k = math.ceil(controls[VOTE].k)
    return Comparison(
        n=len({rollout.task for rollout in paired}),
        families=len(scores),
        lost=len({one.task for one in pairing.rollouts if one.lost or not pairing.has_controls(one.trial)}),
        score=fmean(scores),
        ci=bootstrap(scores).ci,
        cost=pairing.cost,
        unit=pairing.unit,
        controls=controls,
        oracle=fmean(by_family(paired, [pairing.pool.oracle(trial, oracle_k) for trial in pairing.trials])),
        oracle_k=oracle_k,
        steered=fmean(any(shot.steered for shot in rollout.work.shots) for rollout in paired),
        texts_used=tuple(sorted({key for rollout in paired for key in rollout.work.texts_used})),
        served=_served(pairing),
    )


def paired_lift(rollouts: Sequence[AtTask], differences: Sequence[float]) -> Lift:
    """From one difference for each rollout."""
    families = by_family(rollouts, differences)
    task_mean = fmean(_means((rollout.task for rollout in rollouts), differences).values())
    return _lift(tuple(families), task_mean)


# At a low cost the pooled controls are all one attempt, and give the same differences.
@lru_cache(maxsize=4)
def _lift(families: tuple[float, ...], task_mean: float) -> Lift:
    mean = fmean(families)
    mean = 0.0 if abs(mean) <= ZERO else mean
    return Lift(mean, bootstrap(families).ci, p_value(families), len(families), pstdev(families), task_mean)


def by_family(rollouts: Sequence[AtTask], values: Sequence[float]) -> list[float]:
    """Repeats are averaged within a task, and tasks within a family."""
    family_of = {rollout.task: rollout.family for rollout in rollouts}
    tasks = _means((rollout.task for rollout in rollouts), values)
    return list(_means(map(family_of.__getitem__, tasks), tasks.values()).values())


def _served(pairing: Pairing) -> Served:
    pool = pairing.pool
    draws = (sorted({own[at].arm for own in pool.draws.values() if at < len(own)}) for at in range(pool.depth))
    # A rollout that ended early stands at every higher k, so each step also takes the arms below it.
    steps = accumulate([one.arm for one in step] for step in (pairing.incumbent or {}).values())
    arms, climb = tuple(map(tuple, draws)), tuple(tuple(dict.fromkeys(step)) for step in steps)
    return Served(pairing.paired[0].arm, arms, pool.uncut, pool.exchangeable, pool.keeps_best, climb)


def _control(pairing: Pairing, name: str) -> Control:
    ladder, paired = pairing.ladders[name], pairing.paired
    k = ladder.match(pairing.trials, pairing.cost)
    scores = pairing.scores(name, k)
    score = fmean(by_family(paired, scores))
    differences = [rollout.score - other for rollout, other in zip(paired, scores, strict=True)]
    lost = [rollout for rollout in pairing.rollouts if rollout.lost]
    # Where the control lost the task too, it is credited with its mean.
    forfeits = [-ladder.at(one.trial, k).score if pairing.has_controls(one.trial) else -score for one in lost]
    return Control(
        k,
        score,
        ladder.cost(pairing.trials, k) / pairing.cost if pairing.cost else 1.0,
        paired_lift(paired, differences),
        paired_lift([*paired, *lost], [*differences, *forfeits]) if lost else None,
    )


def _means(groups: Iterable[str], values: Iterable[float]) -> dict[str, float]:
    grouped: defaultdict[str, list[float]] = defaultdict(list)
    for group, value in zip(groups, values, strict=True):
        grouped[group].append(value)
    return {group: sum(own) / len(own) for group, own in grouped.items()}
