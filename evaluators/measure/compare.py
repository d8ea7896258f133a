"""Controls at matched cost, and paired statistics against them. Pure: it calls no model."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from statistics import fmean
from typing import Protocol

import numpy as np

from directives.directive import Directive, Selector
from evaluators.measure.class_metrics import (
    Differences,
    alone,
    credited,
    metric_differences,
    metric_of,
    mixed_scores,
    row_scores,
)
from evaluators.measure.pool import Pool, ScoreAndCost
from evaluators.measure.rollout import CostUnit, Mixture, Rollout, Trial, cost_unit, kept
from evaluators.measure.statistics import (
    ZERO,
    bootstrap,
    likelihood_p,
    p_value,
    past_margin,
    score_interval,
)
from evaluators.models.usage import total

BLIND = "blind"
RANDOM = "random@k"
VOTE = "vote@cost"
INCUMBENT = "incumbent"
BEST = "best"  # the best version so far, where a cheaper one is in use
AS_LONG = "as_long"  # what is in use, asked to write as much as the candidate
Incumbent = Mapping[int, Sequence[Rollout]]  # its rollouts at each k from 1 up
Pair = tuple[Rollout, Rollout]  # the candidate's and another arm's, at one trial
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
    """One control's figures, and the candidate's lift over it.

    `with_losses` is the lift if the tasks lost in the candidate's own calls score 0 for it.

    An `odd` control mixes the two odd numbers of attempts around k. `within` is that lift with a
    margin added.
    """

    k: float
    score: float
    cost_ratio: float
    lift: Lift
    with_losses: Lift | None = None
    odd: bool = False
    within: Lift | None = None
    p_worse: float = 1.0

    @property
    def reaches_cost(self) -> bool:
        return self.cost_ratio >= 1 - 10 * _COST_ROUNDING


@dataclass(frozen=True, slots=True)
class Change:
    """One figure over `n` families, beside what it was `before`.

    `p_harm` is one-sided, and is 1 if the figure did not fall.
    """

    n: int
    score: float
    ci: tuple[float, float]
    before: float
    change: float
    change_ci: tuple[float, float]
    p_harm: float
    harmed: bool = False
    is_relative: bool = False  # only the change is known, and `score` stands as 0


@dataclass(frozen=True, slots=True)
class Saving:
    """A `share` of the cost of what is in use.

    `p` is the chance of such a result if the true share is below the one required. `cold_share` is
    the share if no prompt were read from the provider's cache, where any was. Of several
    opponents, `against` names the one beside which the text saves least.
    """

    share: float
    ci: tuple[float, float]
    per_1000: float
    p: float
    cold_share: float | None = None
    against: str = ""
    # The least share, where cached tokens were counted in full for want of their price.
    unpriced_share: float | None = None


@dataclass(frozen=True, slots=True)
class Labelled:
    """A person's `labels` decided, so lifts are known and scores are not.

    `differing` is the share of tasks on which the arms' answers differ. A model judge also
    `judged` so many of the rows, and `agreed` with the person on some. To `untold` of the rows,
    the answer was "cannot tell".
    """

    labels: int = 0
    differing: float = 0.0
    judged: int = 0
    agreed: int = 0
    untold: int = 0


@dataclass(frozen=True, slots=True)
class Lengths:
    """The mean characters of a reply: of what is in use, the candidate, and that control if run."""

    before: float
    after: float
    as_long: float | None = None


@dataclass(frozen=True, slots=True)
class Served:
    """Which arms, by id, served which side of a comparison.

    With the rollouts, it gives the pairing again.

    `pool` has the arms of each draw, and `incumbent` those of each k from 1 up. Of two at one
    trial, the later counts.
    """

    candidate: str
    pool: tuple[tuple[str, ...], ...]
    uncut: int  # the stored name of `Pool.full_depth`
    exchangeable: bool
    keeps_best: bool
    incumbent: tuple[tuple[str, ...], ...] = ()
    leads: tuple[int, ...] = ()  # the stored name of `Pool.retry_owners`


@dataclass(frozen=True, slots=True)
class Comparison:
    """Scores are means over families. `oracle` is for as many attempts as vote@cost, rounded up.

    `noise` is the part of a lift's variance that comes from the luck of single replies, if repeats
    tell it. `in_use` is against the text that a promotion replaces, at its own k. `slices` and
    `balanced` are against whichever opponent they fell most from.
    """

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
    served: Served | None = None  # a stored comparison may lack it
    repeats: int = 1
    noise: float | None = None
    # For each arm: failed attempts, and all.
    failures: dict[str, tuple[int, int]] = field(default_factory=dict)
    metrics: dict[str, Change] = field(default_factory=dict)
    slices: dict[str, Change] = field(default_factory=dict)
    in_use: Change | None = None
    in_use_cost_ratio: float = 0.0
    saving: Saving | None = None
    in_use_arm: str = ""
    in_use_model: str = ""
    balanced: Change | None = None  # balanced accuracy, if the keys are classes
    guessing: bool = False  # neither side tells those classes apart
    labelled: Labelled | None = None
    lengths: Lengths | None = None  # where a model judge decides alone
    unread: float = 0.0  # with no keys: the share of replies with no answer, on the better side
    metric: str = ""  # the `judge.metric` that the scores and lifts are in, if they are no means
    cut_off: float = 0.0  # the share of replies that a default cap took from what is in use alone

    @property
    def strongest(self) -> str:
        """The control with the highest score; random@k on a tie."""
        return max(
            self.controls, key=lambda name: (round(self.controls[name].score, 12), name == RANDOM)
        )

    @property
    def lift(self) -> Lift:
        return self.controls[self.strongest].lift


@dataclass(frozen=True)
class Ladder:
    """A control at every `step` attempts from `lowest` to `highest`.

    An outcome is the mean over the attempts that it `picks`.
    """

    outcome: Callable[[Trial, int], ScoreAndCost]
    picks: Callable[[Trial, int], Mixture]
    lowest: int
    highest: int
    step: int = 1

    def at(self, trial: Trial, k: float) -> ScoreAndCost:
        """A fractional k is a weighted mean: 2.3 is 0.7 of k=2 and 0.3 of k=3."""
        steps, weight = divmod((k - self.lowest) / self.step, 1)
        low = self.outcome(trial, below := self.lowest + int(steps) * self.step)
        if not weight:
            return low
        high = self.outcome(trial, below + self.step)
        return ScoreAndCost(
            low.score + weight * (high.score - low.score),
            low.cost + weight * (high.cost - low.cost),
        )

    def mixture(self, trial: Trial, k: float) -> Mixture:
        shares = {
            attempts: 1 - abs(attempts - k) / self.step
            for attempts in range(self.lowest, self.highest + 1, self.step)
        }
        return [
            (share * chance, pick)
            for attempts, share in shares.items()
            if share > 0
            for chance, pick in self.picks(trial, attempts)
        ]

    def cost(self, trials: Sequence[Trial], k: float) -> float:
        return fmean(self.at(trial, k).cost for trial in trials)

    def match(self, trials: Sequence[Trial], cost: float) -> float:
        """The lowest k at which the mean cost reaches `cost`, or `highest` if none does."""
        steps = range(self.lowest, self.highest + 1, self.step)
        at = bisect_left(steps, cost * (1 - _COST_ROUNDING), key=lambda k: self.cost(trials, k))
        if at in (0, len(steps)):
            return float(steps[0] if at == 0 else steps[-1])
        below, above = self.cost(trials, steps[at - 1]), self.cost(trials, steps[at])
        return steps[at - 1] + self.step * min(1.0, (cost - below) / (above - below))


@dataclass(frozen=True)
class Pairing:
    """A candidate's rollouts beside its controls, on the trials that no arm lost.

    A vote of two is worth one attempt, so a mix of votes of one and three can beat it at the same
    cost. A control that is drawn deep enough is the harder of the two.

    `legacy_rules` is for work in stored format 1 that began without rounds. It keeps its figures:
    no such mix, and a bootstrap interval for the score.
    """

    directive: Directive
    rollouts: Sequence[Rollout]
    pool: Pool
    incumbent: Incumbent | None = None
    legacy_rules: bool = False

    @cached_property
    def paired(self) -> list[Rollout]:
        return [rollout for rollout in kept(self.rollouts) if self.has_controls(rollout.trial)]

    @cached_property
    def trials(self) -> list[Trial]:
        return [rollout.trial for rollout in self.paired]

    @cached_property
    def unit(self) -> CostUnit:
        arm_rollouts = [
            *self.paired,
            *(rollout for step in self._steps.values() for rollout in step.values()),
        ]
        return cost_unit(total(rollout.usage for rollout in arm_rollouts) + self.pool.usage)

    @cached_property
    def cost(self) -> float:
        return fmean(rollout.cost(self.unit) for rollout in self.paired)

    @cached_property
    def ladders(self) -> dict[str, Ladder]:
        ladders = {
            BLIND: replace(self._pooled("check", 1), lowest=1, highest=1),
            RANDOM: self._pooled(self.directive.selector, self.directive.k),
            VOTE: self._pooled("check_vote", 1),
        }
        if steps := self._steps:
            unit = self.unit
            outcome = lambda trial, k: ScoreAndCost(  # noqa: E731
                steps[k][trial].score, steps[k][trial].cost(unit)
            )
            ladders[INCUMBENT] = Ladder(
                outcome, lambda trial, k: [(1.0, steps[k][trial])], 1, max(steps)
            )
        return ladders

    def ladder(self, name: str, *, odd: bool = False) -> Ladder:
        ladder = self.ladders[name]
        highest = ladder.highest - 1 + ladder.highest % 2
        return replace(ladder, lowest=1, highest=highest, step=2) if odd else ladder

    def falls_short(self, name: str, *, odd: bool = False) -> bool:
        """Whether a control, as far as it is drawn, costs less than the candidate."""
        ladder = self.ladder(name, odd=odd)
        return ladder.cost(self.trials, ladder.highest) < self.cost * (1 - _COST_ROUNDING)

    def best_odd_vote(self) -> Control:
        """vote@cost if one more attempt, not yet drawn, always sided with the best so far."""
        drawn = self.ladders[VOTE]

        def outcome(trial: Trial, k: int) -> ScoreAndCost:
            if k <= drawn.highest:
                return drawn.outcome(trial, k)
            return ScoreAndCost(
                self.pool.oracle(trial, k), drawn.outcome(trial, k - 1).cost * k / (k - 1)
            )

        def picks(trial: Trial, k: int) -> Mixture:
            if k <= drawn.highest:
                return drawn.picks(trial, k)
            return credited(self.pool.draws[trial][0], self.pool.oracle(trial, k))

        return _control(self, Ladder(outcome, picks, 1, drawn.highest | 1, 2))

    def has_controls(self, trial: Trial) -> bool:
        return self.pool.holds(trial) and all(trial in step for step in self._steps.values())

    def scores(self, name: str, k: float, *, odd: bool = False) -> list[float]:
        ladder = self.ladder(name, odd=odd)
        return [ladder.at(trial, k).score for trial in self.trials]

    def score(self, name: str, k: float, *, odd: bool = False) -> float:
        """A control's score over all trials, under the judge's metric."""
        if not metric_of(self.paired):
            return fmean(by_family(self.paired, self.scores(name, k, odd=odd)))
        answers = [self.mixture(name, trial, k, odd=odd) for trial in self.trials]
        return fmean(by_family(self.paired, mixed_scores(self.paired, answers)))

    def mixture(self, name: str, trial: Trial, k: float, *, odd: bool = False) -> Mixture:
        """The attempts that a control keeps at a trial. Its score there is their weighted mean."""
        return self.ladder(name, odd=odd).mixture(trial, k)

    def ways(self) -> Iterator[tuple[str, Control]]:
        """Each control at the candidate's cost, and again as a mix of odd votes where it can be."""
        for name, ladder in self.ladders.items():
            plain = _control(self, ladder)
            yield name, plain
            can_mix = name in (VOTE, INCUMBENT) and not self.legacy_rules and plain.k % 2 != 1
            if can_mix and not self.falls_short(name, odd=True):
                yield name, replace(_control(self, self.ladder(name, odd=True)), odd=True)

    @cached_property
    def _steps(self) -> dict[int, dict[Trial, Rollout]]:
        return {
            k: {rollout.trial: rollout for rollout in kept(step)}
            for k, step in (self.incumbent or {}).items()
        }

    def _pooled(self, selector: Selector, lowest: int) -> Ladder:
        pool = self.pool
        unit = self.unit
        highest = self.pool.deepest(selector)

        def picks(trial: Trial, k: int) -> Mixture:
            chosen = pool.picks(trial, selector, k)
            return [(1 / len(chosen), pick) for pick in chosen]

        return Ladder(
            lambda trial, k: pool.outcome(trial, selector, k, unit),
            picks,
            min(lowest, highest),
            highest,
        )


def compare(pairing: Pairing) -> Comparison | None:
    """None if every task was lost."""
    paired = pairing.paired
    if not paired:
        return None
    controls: dict[str, Control] = {}
    for name, control in pairing.ways():
        if name not in controls or control.score > controls[name].score + ZERO:
            controls[name] = control
    scores = by_family(paired, row_scores(paired))
    pool = pairing.pool
    climbed = list((pairing.incumbent or {}).values())
    arms = {
        "directive": pairing.rollouts,
        "base": [draw for trial_draws in pool.draws.values() for draw in trial_draws],
    }
    oracle_k = math.ceil(controls[VOTE].k)
    oracle = [pool.oracle(trial, oracle_k) for trial in pairing.trials]
    if metric_of(paired):
        oracle = mixed_scores(paired, list(map(credited, paired, oracle)))
    return Comparison(
        n=len({rollout.task for rollout in paired}),
        families=len(scores),
        lost=len(
            {
                rollout.task
                for rollout in pairing.rollouts
                if rollout.lost or not pairing.has_controls(rollout.trial)
            }
        ),
        score=fmean(scores),
        ci=bootstrap(scores).ci if pairing.legacy_rules else score_interval(scores),
        cost=pairing.cost,
        unit=pairing.unit,
        controls=controls,
        metric=metric_of(paired),
        oracle=fmean(by_family(paired, oracle)),
        oracle_k=oracle_k,
        steered=fmean(any(shot.steered for shot in rollout.work.shots) for rollout in paired),
        texts_used=tuple(sorted({key for rollout in paired for key in rollout.work.texts_used})),
        served=_served(pairing),
        repeats=len({rollout.repeat for rollout in paired}),
        noise=noise_of(paired, [first for trial in pairing.trials for first in pool.firsts(trial)]),
        failures=failures_of(arms | ({INCUMBENT: climbed[-1]} if climbed else {})),
        metrics=metric_changes([(rollout, pool.draws[rollout.trial][0]) for rollout in paired]),
    )


def noise_of(rollouts: Sequence[Rollout], others: Sequence[Rollout]) -> float | None:
    """An arm with one attempt at a task is taken to vary there as the other does."""
    scores: defaultdict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for side, side_rollouts in enumerate((rollouts, others)):
        for rollout in side_rollouts:
            scores[rollout.task][side].append(rollout.score)
    families: defaultdict[str, list[float]] = defaultdict(list)
    for task, family in {rollout.task: rollout.family for rollout in rollouts}.items():
        if known := [_variance(side) for side in scores[task] if len(side) > 1]:
            families[family].append(
                known[0] / len(scores[task][0]) + known[-1] / len(scores[task][1])
            )
    return fmean(fmean(tasks) / len(tasks) for tasks in families.values()) if families else None


def failures_of(arms: Mapping[str, Sequence[Rollout]]) -> dict[str, tuple[int, int]]:
    failed = {
        name: [shot.attempt.status != "ok" for rollout in rollouts for shot in rollout.work.shots]
        for name, rollouts in arms.items()
    }
    return {name: (sum(failures), len(failures)) for name, failures in failed.items()}


def change_of(
    pairs: Sequence[Pair],
    figure: Callable[[Rollout], float] = lambda rollout: rollout.score,
    *,
    lower_is_better: bool = False,
) -> Change:
    candidate_rollouts = [pair[0] for pair in pairs]
    after, before = (
        np.array(by_family(candidate_rollouts, [figure(pair[side]) for pair in pairs]))
        for side in (0, 1)
    )
    difference = bootstrap((after - before).tolist())
    bounded = (after - before) / max(1, abs(after - before).max())
    figures = float(after.mean()), score_interval(after.tolist()), float(before.mean())
    return Change(
        len(after),
        *figures,
        difference.mean,
        difference.ci,
        likelihood_p((bounded if lower_is_better else -bounded).tolist()),
    )


def score_change(pairs: Sequence[Pair]) -> Change:
    """Of the arms' scores over all the pairs, under their judge's metric."""
    after, before = ([pair[side] for pair in pairs] for side in (0, 1))
    if not metric_of(after):
        return change_of(pairs)
    control = metric_control(after, [], alone(before), k=1, cost_ratio=1)
    scores = by_family(after, row_scores(after))
    lift = control.lift
    figures = fmean(scores), score_interval(scores), control.score
    return Change(lift.n, *figures, lift.mean, lift.ci, control.p_worse)


def mean_score(rollouts: Sequence[Rollout]) -> float:
    """An arm's score, under its judge's metric."""
    return fmean(by_family(rollouts, row_scores(rollouts)))


def metric_control(
    whole: Sequence[Rollout],
    lost: Sequence[tuple[Rollout, Mixture | None]],
    answers: Sequence[Mixture],
    *,
    k: float,
    cost_ratio: float,
    margin: float | None = None,
) -> Control:
    """A control under `judge.metric`, which gave `answers` at the trials of `whole`.

    `lost` has the candidate's lost rollouts, each with the control's answer if it has one.
    """
    score = fmean(by_family(whole, mixed_scores(whole, answers)))
    differences = with_losses = _cautious_differences(whole, answers)
    trials = [*whole, *(rollout for rollout, _ in lost)]
    if lost:
        forfeits = [answer or credited(rollout, score) for rollout, answer in lost]
        with_losses = _cautious_differences(trials, [*answers, *forfeits])
    falls = [-term / differences.bound for term in by_family(whole, differences.values)]
    return Control(
        k,
        score,
        cost_ratio,
        _metric_lift(whole, differences),
        with_losses=_metric_lift(trials, with_losses) if lost and margin is None else None,
        within=None if margin is None else _metric_lift(trials, with_losses.plus(margin)),
        p_worse=likelihood_p(falls),
    )


def _cautious_differences(rollouts: Sequence[Rollout], answers: Sequence[Mixture]) -> Differences:
    """Of two sets of terms whose mean is the lift, the one that varies more.

    Terms that pool the arms understate the noise where one arm names a rare class far more often.
    Each arm's own influences understate it where a class has only a few tasks.
    """
    pooled = metric_differences(rollouts, alone(rollouts), answers)
    apart = np.subtract(row_scores(rollouts), mixed_scores(rollouts, answers)).tolist()
    if np.var(by_family(rollouts, apart)) <= np.var(by_family(rollouts, pooled.values)):
        return pooled
    return replace(pooled, values=apart, bound=max(pooled.bound, *map(abs, apart)))


def _metric_lift(rollouts: Sequence[Rollout], differences: Differences) -> Lift:
    """Its figures are in the metric's own points, and its p is that of the bounded terms."""
    families = by_family(rollouts, differences.values)
    tasks = _means((rollout.task for rollout in rollouts), differences.values)
    bounded = tuple(map(differences.for_test, families))
    return _lift(tuple(families), fmean(tasks.values()), bounded)


def metric_changes(pairs: Sequence[Pair], *, lower_is_better: bool = False) -> dict[str, Change]:
    """The change in each metric, on the trials at which both arms have it."""
    having: defaultdict[str, list[Pair]] = defaultdict(list)
    for rollout, other in pairs:
        for name in rollout.metrics.keys() & other.metrics.keys():
            having[name].append((rollout, other))
    return {
        name: change_of(having[name], partial(_metric, name), lower_is_better=lower_is_better)
        for name in sorted(having)
    }


def _metric(name: str, rollout: Rollout) -> float:
    return rollout.metrics[name]


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)


def paired_lift(rollouts: Sequence[AtTask], differences: Sequence[float]) -> Lift:
    """From one difference for each rollout."""
    families = by_family(rollouts, differences)
    task_mean = fmean(_means((rollout.task for rollout in rollouts), differences).values())
    return _lift(tuple(families), task_mean)


def with_margin_or_losses(
    control: Control,
    whole: Sequence[AtTask],
    lost: Sequence[AtTask],
    differences: Sequence[float],
    margin: float | None,
) -> Control:
    """Add `within` if there is a `margin`, and else `with_losses` if any task was lost.

    `differences` are those at the `whole` tasks, and then at the `lost` ones.
    """
    if margin is not None:
        shifted = [past_margin(difference, margin) for difference in differences]
        return replace(control, within=paired_lift([*whole, *lost], shifted))
    if lost:
        return replace(control, with_losses=paired_lift([*whole, *lost], differences))
    return control


# At a low cost the pooled controls are all one attempt, and give the same differences.
@lru_cache(maxsize=4)
def _lift(families: tuple[float, ...], task_mean: float, bounded: tuple[float, ...] = ()) -> Lift:
    mean = fmean(families)
    mean = 0.0 if abs(mean) <= ZERO else mean
    return Lift(
        mean=mean,
        ci=bootstrap(families).ci,
        p=p_value(bounded or families),
        n=len(families),
        spread=float(np.std(families)),
        task_mean=task_mean,
    )


def by_family(rollouts: Sequence[AtTask], values: Sequence[float]) -> list[float]:
    """Repeats are averaged within a task, and tasks within a family."""
    family_of = {rollout.task: rollout.family for rollout in rollouts}
    tasks = _means((rollout.task for rollout in rollouts), values)
    return list(_means(map(family_of.__getitem__, tasks), tasks.values()).values())


def _served(pairing: Pairing) -> Served:
    pool = pairing.pool
    draws = (
        sorted(
            {trial_draws[at].arm for trial_draws in pool.draws.values() if at < len(trial_draws)}
        )
        for at in range(pool.depth)
    )
    # A rollout that ended early stands at every higher k, so each step also takes the arms below
    # it.
    steps = accumulate(
        [rollout.arm for rollout in step] for step in (pairing.incumbent or {}).values()
    )
    arms = tuple(map(tuple, draws))
    climb = tuple(tuple(dict.fromkeys(step)) for step in steps)
    return Served(
        candidate=pairing.paired[0].arm,
        pool=arms,
        uncut=pool.full_depth,
        exchangeable=pool.exchangeable,
        keeps_best=pool.keeps_best,
        incumbent=climb,
        leads=pool.retry_owners,
    )


def _control(pairing: Pairing, ladder: Ladder) -> Control:
    paired = pairing.paired
    k = ladder.match(pairing.trials, pairing.cost)
    lost = [rollout for rollout in pairing.rollouts if rollout.lost]
    cost_ratio = ladder.cost(pairing.trials, k) / pairing.cost if pairing.cost else 1.0
    if metric_of(paired):
        answers = [ladder.mixture(trial, k) for trial in pairing.trials]
        at_lost = [
            ladder.mixture(rollout.trial, k) if pairing.has_controls(rollout.trial) else None
            for rollout in lost
        ]
        forfeited = list(zip(lost, at_lost, strict=True))
        return metric_control(paired, forfeited, answers, k=k, cost_ratio=cost_ratio)
    scores = [ladder.at(trial, k).score for trial in pairing.trials]
    score = fmean(by_family(paired, scores))
    differences = [rollout.score - other for rollout, other in zip(paired, scores, strict=True)]
    # Where the control lost the task too, it is credited with its mean.
    forfeits = [
        -ladder.at(rollout.trial, k).score if pairing.has_controls(rollout.trial) else -score
        for rollout in lost
    ]
    return Control(
        k,
        score,
        cost_ratio,
        paired_lift(paired, differences),
        paired_lift([*paired, *lost], [*differences, *forfeits]) if lost else None,
        p_worse=likelihood_p([-difference for difference in by_family(paired, differences)]),
    )


def _means(groups: Iterable[str], values: Iterable[float]) -> dict[str, float]:
    grouped: defaultdict[str, list[float]] = defaultdict(list)
    for group, value in zip(groups, values, strict=True):
        grouped[group].append(value)
    return {group: sum(group_scores) / len(group_scores) for group, group_scores in grouped.items()}
