"""Many arms beside one pool: the table that `bench` and `replay` both make. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Literal

from directives.directive import Directive, Selector
from evaluators.measure.compare import (
    BLIND,
    RANDOM,
    VOTE,
    Control,
    Pairing,
    by_family,
    compare,
    paired_lift,
)
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import CostUnit, Rollout, Trial, cost_unit, kept
from evaluators.measure.statistics import bootstrap, q_values, score_interval
from evaluators.models.usage import total
from evaluators.strategies.strategy import idle_warning
from optimize.gate.rules import beats
from optimize.state.ledger import FIRST_ALPHA


@dataclass(frozen=True)
class Contender:
    """`steered` holds the trials on which something that the pool never gets did reach the worker."""

    label: str
    directive: Directive
    rollouts: Sequence[Rollout]
    steered: frozenset[Trial]


@dataclass(frozen=True)
class Row:
    """Scores are means over families, and `cost` is a mean over tasks. `against` names the strongest control.

    `p` is the largest over all controls, since an arm must beat every one. It is None if none reached the arm's cost.
    """

    label: str
    kind: Literal["blind", "selector", "arm", "oracle"]
    n: int
    score: float
    ci: tuple[float, float]
    cost: float | None = None
    controls: Mapping[str, Control] = field(default_factory=dict)
    against: str | None = None
    p: float | None = None
    q: float | None = None
    steered: float | None = None

    @property
    def control(self) -> Control | None:
        return self.controls[self.against] if self.against else None

    @property
    def wins(self) -> bool:
        """By the gate's rule, and after the correction for having tried many arms."""
        passes = all(beats(control, FIRST_ALPHA) for control in self.controls.values())
        return passes and self.q is not None and self.q <= FIRST_ALPHA


@dataclass(frozen=True)
class Scoreboard:
    """`solved` is the oracle's score summed over tasks. It is None if the pool cannot give an oracle at k."""

    n: int
    families: int
    k: int
    unit: CostUnit
    rows: Sequence[Row]
    solved: float | None
    notes: Sequence[str] = ()


def build_scoreboard(
    pool: Pool,
    k: int,
    selectors: Mapping[str, Selector],
    contenders: Sequence[Contender],
    notes: Sequence[str] = (),
    *,
    release_1: bool = False,
) -> Scoreboard:
    """`selectors` maps a row's label to the selector that it applies to k attempts of the pool."""
    firsts = [draws[0] for draws in pool.draws.values()]
    row_of = partial(
        _row, firsts, (lambda scores: bootstrap(scores).ci) if release_1 else score_interval
    )
    unit = cost_unit(
        pool.usage + total(rollout.usage for one in contenders for rollout in kept(one.rollouts))
    )
    pooled = [
        _selector_row(row_of, label, pool, firsts, selector, k, unit)
        for label, selector in selectors.items()
    ]
    arms = {one.label: _arm_row(one, pool, unit, release_1) for one in contenders}
    blind = [pool.outcome(first.trial, "check", 1, unit) for first in firsts]
    rows = [
        replace(
            row_of(BLIND, "blind", [one.score for one in blind]),
            cost=fmean(one.cost for one in blind),
        ),
        # More attempts nearly always beat one. Counted with the arms, that sure win would lower the bar for them.
        *_with_q(pooled),
        *_with_q([row for row in arms.values() if row]),
    ]
    solved = None
    if 1 < k <= pool.uncut:
        best = [pool.oracle(first.trial, k) for first in firsts]
        rows.append(row_of(f"oracle@{k}", "oracle", best))
        solved = (
            fmean(by_family([replace(first, family=first.task) for first in firsts], best))
            * rows[0].n
        )
    families = len({first.family for first in firsts})
    return Scoreboard(
        rows[0].n, families, k, unit, rows, solved, [*notes, *_caveats(arms, contenders)]
    )


def _row(
    rollouts: Sequence[Rollout],
    interval: Callable[[Sequence[float]], tuple[float, float]],
    label: str,
    kind: Literal["blind", "selector", "oracle"],
    scores: Sequence[float],
) -> Row:
    families = by_family(rollouts, scores)
    return Row(
        label,
        kind,
        len({rollout.task for rollout in rollouts}),
        fmean(families),
        interval(families),
    )


def _selector_row(
    row_of: Callable[..., Row],
    label: str,
    pool: Pool,
    firsts: Sequence[Rollout],
    selector: Selector,
    k: int,
    unit: CostUnit,
) -> Row:
    """It is itself a control, so it is held against one attempt: its lift is what compute alone buys."""
    own = [pool.outcome(first.trial, selector, k, unit) for first in firsts]
    blind = [pool.outcome(first.trial, "check", 1, unit) for first in firsts]
    lift = paired_lift(
        firsts, [one.score - other.score for one, other in zip(own, blind, strict=True)]
    )
    row, cost = (
        row_of(label, "selector", [one.score for one in own]),
        fmean(one.cost for one in own),
    )
    control = Control(
        1.0, row.score - lift.mean, fmean(one.cost for one in blind) / cost if cost else 1.0, lift
    )
    return replace(row, cost=cost, controls={BLIND: control}, against=BLIND, p=lift.p)


def _arm_row(contender: Contender, pool: Pool, unit: CostUnit, release_1: bool) -> Row | None:
    pairing = Pairing(contender.directive, contender.rollouts, pool, release_1=release_1)
    comparison = compare(pairing)
    if comparison is None:
        return None
    controls = comparison.controls
    lifts = [
        lift
        for control in controls.values()
        for lift in (control.lift, control.with_losses)
        if lift
    ]
    matched = controls[RANDOM].reaches_cost or controls[VOTE].reaches_cost
    return Row(
        contender.label,
        "arm",
        comparison.n,
        comparison.score,
        comparison.ci,
        fmean(rollout.cost(unit) for rollout in pairing.paired),
        controls,
        comparison.strongest,
        max(lift.p for lift in lifts) if matched else None,
        steered=fmean(trial in contender.steered for trial in pairing.trials),
    )


def _with_q(rows: Sequence[Row]) -> list[Row]:
    """A row with no p still counts as a comparison that was tried."""
    adjusted = q_values([1.0 if row.p is None else row.p for row in rows])
    return [
        row if row.p is None else replace(row, q=q) for row, q in zip(rows, adjusted, strict=True)
    ]


def _caveats(arms: Mapping[str, Row | None], contenders: Sequence[Contender]) -> list[str]:
    idle_drivers = {
        one.label: warning
        for one in contenders
        if arms[one.label]
        and (warning := idle_warning(one.directive.strategy))
        and not any(shot.steered for rollout in one.rollouts for shot in rollout.work.shots)
    }
    caveats = {
        "No row, for want of any task in common with the pool": [
            label for label, row in arms.items() if not row
        ],
        "No q-value, because the pool is too shallow for a control of equal cost": [
            label for label, row in arms.items() if row and row.p is None
        ],
        "Steering never ran, so nothing was learned about it": [
            label
            for label, row in arms.items()
            if row and not row.steered and label not in idle_drivers
        ],
    }
    notes = [f"{caveat}: {', '.join(labels)}." for caveat, labels in caveats.items() if labels]
    return [*notes, *(f"{label} {warning}" for label, warning in idle_drivers.items())]
