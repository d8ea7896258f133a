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
    """An arm, with its rollouts.

    `steered` holds the trials on which something that the pool never gets did reach the worker.
    """

    label: str
    directive: Directive
    rollouts: Sequence[Rollout]
    steered: frozenset[Trial]


@dataclass(frozen=True)
class Row:
    """One line of the table.

    Scores are means over families, and `cost` is a mean over tasks. `against` names the strongest
    control.

    `p` is the largest over all controls, since an arm must beat every one. It is None if none
    reached the arm's cost.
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
    """The whole table.

    `solved` is the oracle's score summed over tasks. It is None if the pool cannot give an oracle
    at k.
    """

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
    legacy_rules: bool = False,
) -> Scoreboard:
    """Make a row for the blind attempt, each selector, each arm and the oracle.

    `selectors` maps a row's label to the selector that it applies to k attempts of the pool.
    """
    firsts = [draws[0] for draws in pool.draws.values()]
    row_of = partial(
        _row, firsts, (lambda scores: bootstrap(scores).ci) if legacy_rules else score_interval
    )
    unit = cost_unit(
        pool.usage
        + total(rollout.usage for contender in contenders for rollout in kept(contender.rollouts))
    )
    pooled = [
        _selector_row(row_of, label, pool, firsts, selector, k, unit)
        for label, selector in selectors.items()
    ]
    arms = {
        contender.label: _arm_row(contender, pool, unit, legacy_rules) for contender in contenders
    }
    blind = [pool.outcome(first.trial, "check", 1, unit) for first in firsts]
    rows = [
        replace(
            row_of(BLIND, "blind", [outcome.score for outcome in blind]),
            cost=fmean(outcome.cost for outcome in blind),
        ),
        # More attempts nearly always beat one. Counted with the arms, that sure win would lower the
        # bar for them.
        *_with_q(pooled),
        *_with_q([row for row in arms.values() if row]),
    ]
    solved = None
    if 1 < k <= pool.full_depth:
        best = [pool.oracle(first.trial, k) for first in firsts]
        rows.append(row_of(f"oracle@{k}", "oracle", best))
        solved = (
            fmean(by_family([replace(first, family=first.task) for first in firsts], best))
            * rows[0].n
        )
    families = len({first.family for first in firsts})
    return Scoreboard(
        n=rows[0].n,
        families=families,
        k=k,
        unit=unit,
        rows=rows,
        solved=solved,
        notes=[*notes, *_caveats(arms, contenders)],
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
        label=label,
        kind=kind,
        n=len({rollout.task for rollout in rollouts}),
        score=fmean(families),
        ci=interval(families),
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
    """A selector's row.

    A selector is itself a control, so it is held against one attempt: its lift is what compute
    alone buys.
    """
    selected = [pool.outcome(first.trial, selector, k, unit) for first in firsts]
    blind = [pool.outcome(first.trial, "check", 1, unit) for first in firsts]
    lift = paired_lift(
        firsts,
        [outcome.score - other.score for outcome, other in zip(selected, blind, strict=True)],
    )
    row = row_of(label, "selector", [outcome.score for outcome in selected])
    cost = fmean(outcome.cost for outcome in selected)
    cost_ratio = fmean(outcome.cost for outcome in blind) / cost if cost else 1.0
    control = Control(1.0, row.score - lift.mean, cost_ratio, lift)
    return replace(row, cost=cost, controls={BLIND: control}, against=BLIND, p=lift.p)


def _arm_row(contender: Contender, pool: Pool, unit: CostUnit, legacy_rules: bool) -> Row | None:
    pairing = Pairing(contender.directive, contender.rollouts, pool, legacy_rules=legacy_rules)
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
        label=contender.label,
        kind="arm",
        n=comparison.n,
        score=comparison.score,
        ci=comparison.ci,
        cost=fmean(rollout.cost(unit) for rollout in pairing.paired),
        controls=controls,
        against=comparison.strongest,
        p=max(lift.p for lift in lifts) if matched else None,
        steered=fmean(trial in contender.steered for trial in pairing.trials),
    )


def _with_q(rows: Sequence[Row]) -> list[Row]:
    """Add q-values. A row with no p still counts as a comparison that was tried."""
    adjusted = q_values([1.0 if row.p is None else row.p for row in rows])
    return [
        row if row.p is None else replace(row, q=q) for row, q in zip(rows, adjusted, strict=True)
    ]


def _caveats(arms: Mapping[str, Row | None], contenders: Sequence[Contender]) -> list[str]:
    idle_drivers = {
        contender.label: warning
        for contender in contenders
        if arms[contender.label]
        and (warning := idle_warning(contender.directive.strategy))
        and not any(shot.steered for rollout in contender.rollouts for shot in rollout.work.shots)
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
