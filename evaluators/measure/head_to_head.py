"""A candidate beside other arms, each at its own k and cost. Pure: it calls no model."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from evaluators.measure.compare import (
    INCUMBENT,
    Comparison,
    Control,
    Pair,
    Saving,
    Served,
    by_family,
    failures_of,
    noise_of,
    paired_lift,
)
from evaluators.measure.rollout import CostUnit, Rollout, cost_unit, kept
from evaluators.measure.statistics import bootstrap, likelihood_p, score_interval
from evaluators.models.usage import total


def pairs_of(own: Sequence[Rollout], other: Sequence[Rollout]) -> list[Pair]:
    """At the trials that neither lost."""
    others = {rollout.trial: rollout for rollout in kept(other)}
    return [(rollout, others[rollout.trial]) for rollout in kept(own) if rollout.trial in others]


def cost_ratio(pairs: Sequence[Pair], unit: CostUnit) -> float:
    """Of the other arm to the candidate."""
    own, other = (sum(pair[side].cost(unit) for pair in pairs) for side in (0, 1))
    return other / own if own else 1.0


def head_to_head(
    own: Sequence[Rollout],
    others: Mapping[str, Sequence[Rollout]],
    margin: float,
    min_saving: float,
) -> Comparison | None:
    """`others` holds the incumbent at least. None if every task was lost."""
    gone = {rollout.trial for arm in others.values() for rollout in arm if rollout.lost}
    whole = [rollout for rollout in kept(own) if rollout.trial not in gone]
    if not whole:
        return None
    pairs = pairs_of(whole, others[INCUMBENT])
    unit = cost_unit(
        total(rollout.usage for arm in (own, *others.values()) for rollout in kept(arm))
    )
    scores = by_family(whole, [rollout.score for rollout in whole])
    lost = [rollout for rollout in own if rollout.lost]
    return Comparison(
        n=len({rollout.task for rollout in whole}),
        families=len(scores),
        lost=len({rollout.task for rollout in own if rollout.lost or rollout.trial in gone}),
        score=fmean(scores),
        ci=score_interval(scores),
        cost=fmean(rollout.cost(unit) for rollout in whole),
        unit=unit,
        controls={name: _control(whole, lost, arm, unit, margin) for name, arm in others.items()},
        oracle=0.0,
        oracle_k=0,
        steered=fmean(any(shot.steered for shot in rollout.work.shots) for rollout in whole),
        texts_used=tuple(sorted({key for rollout in whole for key in rollout.work.texts_used})),
        served=Served(whole[0].arm, ((pairs[0][1].arm,),), 1, False, True),
        repeats=len({rollout.repeat for rollout in whole}),
        noise=noise_of(whole, [other for _, other in pairs]),
        failures=failures_of({"directive": own, **others}),
        saving=_saving(pairs, unit, min_saving),
    )


def _control(
    whole: Sequence[Rollout],
    lost: Sequence[Rollout],
    arm: Sequence[Rollout],
    unit: CostUnit,
    margin: float,
) -> Control:
    others = [other for _, other in pairs_of(whole, arm)]
    score = fmean(by_family(whole, [other.score for other in others]))
    differences = [own.score - other.score for own, other in zip(whole, others, strict=True)]
    known = {other.trial: other.score for other in kept(arm)}
    # A task lost in the candidate's own calls scores 0 for it.
    with_losses = [*differences, *(-known.get(rollout.trial, score) for rollout in lost)]
    return Control(
        fmean(len(other.work.shots) for other in others),
        score,
        cost_ratio(pairs_of(whole, arm), unit),
        paired_lift(whole, differences),
        within=paired_lift([*whole, *lost], [(one + margin) / (1 - margin) for one in with_losses]),
        p_worse=likelihood_p([-one for one in by_family(whole, differences)]),
    )


def _saving(pairs: Sequence[Pair], unit: CostUnit, min_saving: float) -> Saving:
    own = [pair[0] for pair in pairs]
    new, old = (
        np.array(by_family(own, [pair[side].cost(unit) for pair in pairs])) for side in (0, 1)
    )
    whole = float(old.mean()) or 1.0
    share = float((old - new).mean()) / whole
    # To first order, a ratio of means varies as this mean does.
    ci = bootstrap((share + ((1 - share) * old - new) / whole).tolist()).ci
    spare = bootstrap((((1 - min_saving) * old - new) / whole).tolist())
    per_task = fmean(other.cost(unit) - rollout.cost(unit) for rollout, other in pairs)
    return Saving(share, ci, 1000 * per_task, spare.share_not_positive)
