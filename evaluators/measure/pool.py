"""A pool of independent, unsteered attempts, and what any selector would have made of k of them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from directives.directive import Selector
from evaluators.measure.rollout import CostUnit, Rollout, Trial
from evaluators.models.usage import Usage, total
from evaluators.strategies.selectors import select, stops


@dataclass(frozen=True, slots=True)
class ScoreAndCost:
    score: float
    cost: float


@dataclass(frozen=True)
class Pool:
    """The attempts that the controls are computed from.

    `draws` holds one-attempt rollouts in the order drawn.

    The first `full_depth` draws of each trial were made whatever their outcome, so only they may
    be voted on or reordered. Beyond them, up to `depth`, a trial has draws until its first pass.
    Unless the pool is `exchangeable`, the first draw was made under other settings than the rest,
    and stays first.

    With `retry_owners`, a task's repeats share their retries, and repeat j uses those drawn for
    repeat `retry_owners[j]`. In an exchangeable pool, the first attempts of the other repeats serve
    as retries before those.
    """

    draws: dict[Trial, list[Rollout]] = field(default_factory=dict)
    full_depth: int = 0
    depth: int = 0
    exchangeable: bool = True
    keeps_best: bool = True
    retry_owners: tuple[int, ...] = ()
    _outcomes: dict[tuple[Trial, Selector, int, CostUnit], ScoreAndCost] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def usage(self) -> Usage:
        return total(draw.usage for draws in self.draws.values() for draw in draws)

    @property
    def borrowed(self) -> int:
        return len(self.retry_owners) - 1 if self.retry_owners and self.exchangeable else 0

    def retry_owner(self, trial: Trial) -> Trial:
        """The trial that holds this one's retries."""
        return (trial[0], self.retry_owners[trial[1]]) if self.retry_owners else trial

    def row(self, trial: Trial) -> list[Rollout]:
        """The attempts that a selector gets at this trial, in order."""
        if not self.retry_owners:
            return self.draws[trial]
        repeats = ((trial[1] + step) % len(self.retry_owners) for step in range(1 + self.borrowed))
        firsts = [first for repeat in repeats for first in self.draws[trial[0], repeat][:1]]
        return [*firsts, *self.draws[self.retry_owner(trial)][1:]]

    def holds(self, trial: Trial) -> bool:
        return trial in self.draws and not any(
            draw.lost for draw in (*self.row(trial), *self.draws[self.retry_owner(trial)])
        )

    def deepest(self, selector: Selector) -> int:
        return self.borrowed + (self.depth if selector == "check" else self.full_depth)

    def firsts(self, trial: Trial) -> list[Rollout]:
        """The trial's own attempts that count as a first one."""
        return [order[0] for order in self._orders(trial)]

    def outcome(self, trial: Trial, selector: Selector, k: int, unit: CostUnit) -> ScoreAndCost:
        """The mean over the pool's orders, which takes the luck of the draw out of a control."""
        if k > self.deepest(selector):
            raise ValueError(f"this pool cannot give {selector} over {k} attempts without bias")
        key = (trial, selector, k, unit)
        if k == 1:  # no selector has a choice
            key = (trial, "check", k, unit)
        if key not in self._outcomes:
            runs = [_until_stop(order[:k], selector) for order in self._orders(trial)]
            picks = [self._pick(run, selector) for run in runs]
            # A first attempt that is borrowed as a retry finds its prompt in the endpoint's cache,
            # as a retry would.
            discount = (
                max(draw.usage.replay_usd for draw in self.row(trial))
                if self.borrowed and unit == "usd"
                else 0
            )
            cost = fmean(
                sum(draw.cost(unit) for draw in run) - discount * min(len(run) - 1, self.borrowed)
                for run in runs
            )
            self._outcomes[key] = ScoreAndCost(fmean(pick.score for pick in picks), cost)
        return self._outcomes[key]

    def picks(self, trial: Trial, selector: Selector, k: int) -> list[Rollout]:
        """The attempt that is chosen in each of the pool's orders. `outcome` is their mean."""
        runs = (_until_stop(order[:k], selector) for order in self._orders(trial))
        return [self._pick(run, selector) for run in runs]

    def _pick(self, run: Sequence[Rollout], selector: Selector) -> Rollout:
        return run[select([draw.chosen for draw in run], selector, keeps_best=self.keeps_best)]

    def oracle(self, trial: Trial, k: int) -> float:
        """The best grade among k attempts: a ceiling for any selector, and never a control."""
        k = min(k, self.deepest("vote"))
        return fmean(max(draw.score for draw in order[:k]) for order in self._orders(trial))

    def _orders(self, trial: Trial) -> Iterator[list[Rollout]]:
        """Rotations put each draw in each position equally often.

        A late draw keeps its place, or a fault of the endpoint at that time would weaken every
        control. Repeats that share their draws are rotations of each other already.
        """
        draws = self.row(trial)
        fixed = 0 if self.exchangeable else 1
        end = 1
        if not self.retry_owners:
            late = (at for at, draw in enumerate(draws[: self.full_depth]) if draw.late)
            end = next(late, self.full_depth)
        head, ring, tail = draws[:fixed], draws[fixed:end], draws[end:]
        for start in range(max(1, len(ring))):
            yield [*head, *ring[start:], *ring[:start], *tail]


def draws_by_trial(draws: Iterable[Iterable[Rollout]]) -> dict[Trial, list[Rollout]]:
    """Group by trial the rollouts of the first draw, of the second, and so on.

    A trial ends at the first draw that it lacks.
    """
    found: dict[Trial, list[Rollout]] = {}
    for index, rollouts in enumerate(draws):
        for rollout in rollouts:
            if len(found.get(rollout.trial, ())) == index:
                found.setdefault(rollout.trial, []).append(rollout)
    return found


def full_depth_of(draws: Collection[Sequence[Rollout]]) -> int:
    """The draws before the first that no trial got once it had passed."""
    depth = max(map(len, draws), default=0)
    for index in range(1, depth):
        passed = [
            trial_draws
            for trial_draws in draws
            if any(stops(draw.chosen, "check") for draw in trial_draws[:index])
        ]
        if passed and all(len(trial_draws) <= index for trial_draws in passed):
            return index
    return depth


def _until_stop(draws: Sequence[Rollout], selector: Selector) -> Sequence[Rollout]:
    return draws[
        : next((at + 1 for at, draw in enumerate(draws) if stops(draw.chosen, selector)), None)
    ]
