"""A run's pairings, put together again from the rollouts that its comparisons name."""

from collections.abc import Iterable
from dataclasses import replace
from math import isclose

from directives.directive import Directive
from evaluators.measure.compare import BLIND, RANDOM, Comparison, Pairing
from evaluators.measure.pool import Pool, draws_by_trial
from evaluators.measure.rollout import Rollout, Trial
from optimize.search.config import PURPOSE
from optimize.state.migration import may_have_served
from optimize.state.record import Record

Arms = dict[str, dict[Trial, Rollout]]


def arms_of(record: Record, purpose: str, split: str) -> Arms:
    assert record.started
    tasks = set(record.started.splits[split])
    arms = Arms()
    for rollout in record.rollouts.values():
        if rollout.purpose == purpose and rollout.task in tasks:
            arms.setdefault(rollout.arm, {})[rollout.trial] = rollout
    return arms


def heldout_pairing(record: Record) -> Pairing | None:
    """Of the best candidate. None unless it gives the very figures that the search recorded."""
    started = record.started
    searched = record.searched
    best = searched.standings.get(searched.best) if searched else None
    if not (started and searched and best and best.heldout):
        return None
    directive = record.candidates[searched.best].directive(started.template)
    return _pairing(record, directive, best.heldout, arms_of(record, PURPOSE, "heldout"))


def look_pairing(record: Record) -> Pairing | None:
    """Of the finalist. None unless it gives the very figures that the gate recorded."""
    if not (record.look and record.decision and (comparison := record.decision.comparison)):
        return None
    pairing = _pairing(
        record, record.look.finalist, comparison, arms_of(record, record.look.purpose, "test")
    )
    return pairing and replace(pairing, legacy_rules=not record.look.rounds)


def reproduces(pairing: Pairing, comparison: Comparison, name: str) -> bool:
    ladder = pairing.ladders.get(name)
    control = comparison.controls[name]
    if ladder is None or control.k > ladder.highest:
        return False
    return isclose(pairing.score(name, control.k, odd=control.odd), control.score, abs_tol=1e-9)


def _pairing(
    record: Record, directive: Directive, recorded: Comparison, arms: Arms
) -> Pairing | None:
    def rollouts(ids: Iterable[str]) -> list[Rollout]:
        by_trial: dict[Trial, Rollout] = {}
        for arm in ids:
            by_trial |= arms.get(arm, {})
        return list(by_trial.values())

    if BLIND not in recorded.controls:
        return None
    for served in (
        [recorded.served] if recorded.served else may_have_served(record, directive, recorded, arms)
    ):
        draws = draws_by_trial(map(rollouts, served.pool))
        pool = Pool(
            draws=draws,
            full_depth=served.uncut,
            depth=len(served.pool),
            exchangeable=served.exchangeable,
            keeps_best=served.keeps_best,
            retry_owners=served.leads,
        )
        steps = {k: rollouts(ids) for k, ids in enumerate(served.incumbent, 1)}
        pairing = Pairing(directive, rollouts([served.candidate]), pool, steps or None)
        if pairing.paired and all(reproduces(pairing, recorded, name) for name in (BLIND, RANDOM)):
            return pairing
    return None
