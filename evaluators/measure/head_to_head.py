"""A candidate beside other arms, each at its own k and cost. Pure: it calls no model."""

from collections.abc import Mapping, Sequence
from math import isclose
from statistics import fmean

import numpy as np

from evaluators.measure.class_metrics import alone, metric_of, row_scores
from evaluators.measure.compare import (
    INCUMBENT,
    Comparison,
    Control,
    Pair,
    Saving,
    Served,
    by_family,
    failures_of,
    metric_control,
    noise_of,
    paired_lift,
    with_margin_or_losses,
)
from evaluators.measure.rollout import CostUnit, Rollout, cost_unit, kept
from evaluators.measure.statistics import bootstrap, likelihood_p, score_interval
from evaluators.models.usage import Price, Usage, total


def pairs_of(candidate: Sequence[Rollout], other: Sequence[Rollout]) -> list[Pair]:
    """At the trials that neither lost."""
    others = {rollout.trial: rollout for rollout in kept(other)}
    return [
        (rollout, others[rollout.trial]) for rollout in kept(candidate) if rollout.trial in others
    ]


def cost_ratio(pairs: Sequence[Pair], unit: CostUnit) -> float:
    """Of the other arm to the candidate."""
    candidate, other = (sum(pair[side].cost(unit) for pair in pairs) for side in (0, 1))
    return other / candidate if candidate else 1.0


def head_to_head(
    candidate: Sequence[Rollout],
    others: Mapping[str, Sequence[Rollout]],
    margin: float | None,
) -> Comparison | None:
    """Compare the candidate with other arms directly.

    `others` holds the incumbent at least. None if every task was lost. With a `margin`, each
    control has its `within`, and with none its `with_losses`.
    """
    gone = {rollout.trial for arm in others.values() for rollout in arm if rollout.lost}
    whole = [rollout for rollout in kept(candidate) if rollout.trial not in gone]
    if not whole:
        return None
    pairs = pairs_of(whole, others[INCUMBENT])
    unit = cost_unit(
        total(rollout.usage for arm in (candidate, *others.values()) for rollout in kept(arm))
    )
    scores = by_family(whole, row_scores(whole))
    lost = [rollout for rollout in candidate if rollout.lost]
    return Comparison(
        n=len({rollout.task for rollout in whole}),
        families=len(scores),
        lost=len({rollout.task for rollout in candidate if rollout.lost or rollout.trial in gone}),
        score=fmean(scores),
        ci=score_interval(scores),
        cost=fmean(rollout.cost(unit) for rollout in whole),
        unit=unit,
        controls={name: _control(whole, lost, arm, unit, margin) for name, arm in others.items()},
        metric=metric_of(whole),
        oracle=0.0,
        oracle_k=0,
        steered=fmean(any(shot.steered for shot in rollout.work.shots) for rollout in whole),
        texts_used=tuple(sorted({key for rollout in whole for key in rollout.work.texts_used})),
        served=Served(whole[0].arm, ((pairs[0][1].arm,),), 1, False, True),
        repeats=len({rollout.repeat for rollout in whole}),
        noise=noise_of(whole, [other for _, other in pairs]),
        failures=failures_of({"directive": candidate, **others}),
    )


def _control(
    whole: Sequence[Rollout],
    lost: Sequence[Rollout],
    arm: Sequence[Rollout],
    unit: CostUnit,
    margin: float | None,
) -> Control:
    others = [other for _, other in pairs_of(whole, arm)]
    k = fmean(len(other.work.shots) for other in others)
    ratio = cost_ratio(pairs_of(whole, arm), unit)
    if metric_of(whole):
        answers = {other.trial: [(1.0, other)] for other in kept(arm)}
        forfeited = [(rollout, answers.get(rollout.trial)) for rollout in lost]
        return metric_control(whole, forfeited, alone(others), k=k, cost_ratio=ratio, margin=margin)
    score = fmean(by_family(whole, [other.score for other in others]))
    differences = [
        rollout.score - other.score for rollout, other in zip(whole, others, strict=True)
    ]
    known = {other.trial: other.score for other in kept(arm)}
    # A task lost in the candidate's own calls scores 0 for it.
    with_losses = [*differences, *(-known.get(rollout.trial, score) for rollout in lost)]
    control = Control(
        k,
        score,
        ratio,
        paired_lift(whole, differences),
        p_worse=likelihood_p([-difference for difference in by_family(whole, differences)]),
    )
    return with_margin_or_losses(control, whole, lost, with_losses, margin)


def saving_of(
    pairs: Sequence[Pair],
    unit: CostUnit,
    min_saving: float,
    prices: tuple[Price | None, Price | None] = (None, None),
) -> Saving:
    """What the candidate saves beside the other arm. `prices` are those of their models."""
    candidate = [rollout for rollout, _ in pairs]
    new = np.array(by_family(candidate, [rollout.cost(unit) for rollout in candidate]))
    old = np.array(by_family(candidate, [other.cost(unit) for _, other in pairs]))
    whole = float(old.mean()) or 1.0
    share = float((old - new).mean()) / whole
    # To first order, a ratio of means varies as this mean does.
    ci = bootstrap((share + ((1 - share) * old - new) / whole).tolist()).ci
    spare = bootstrap((((1 - min_saving) * old - new) / whole).tolist())
    per_task = fmean(other.cost(unit) - rollout.cost(unit) for rollout, other in pairs)
    cold_share = _cold_share(pairs, prices) if unit == "usd" else None
    unpriced_share = _unpriced_share(pairs, prices) if unit == "usd" else None
    return Saving(
        share,
        ci,
        1000 * per_task,
        spare.share_not_positive,
        cold_share,
        unpriced_share=unpriced_share,
    )


def _unpriced_share(
    pairs: Sequence[Pair], prices: tuple[Price | None, Price | None]
) -> float | None:
    """The saving if the other arm's cached tokens have no known price, and such ones are free."""
    usages = [total(rollout.usage for rollout in side) for side in zip(*pairs, strict=True)]
    new, old = map(_with_a_free_cache, usages, prices)
    if old == usages[1].known_usd:
        return None
    return 1 - new / old if old else 0.0


def _with_a_free_cache(usage: Usage, price: Price | None) -> float:
    """Dollars that the endpoint itself reported, or that a full price gave, stay as they are."""
    is_counted_in_full = price and len(price) < 3 and usage.cached_tokens
    if price and is_counted_in_full and isclose(usage.known_usd, usage.priced(price).known_usd):
        return usage.priced((*price, 0.0)).known_usd
    return usage.known_usd


def _cold_share(pairs: Sequence[Pair], prices: tuple[Price | None, Price | None]) -> float | None:
    """The saving if every token that was read from a cache had been written to it instead."""
    usages = [total(rollout.usage for rollout in side) for side in zip(*pairs, strict=True)]
    if not usages[0].cached_tokens:
        return None
    costs = []
    for usage, price in zip(usages, prices, strict=True):
        cached = usage.cached_tokens
        as_read = Usage(1, cached, cached_tokens=cached).priced(price)
        as_written = Usage(1, cached, cache_write_tokens=cached).priced(price)
        costs.append(usage.known_usd - as_read.known_usd + as_written.known_usd)
    return 1 - costs[0] / costs[1] if costs[1] else None
