"""A run's pairings, rebuilt from its journal by drawing the controls again from the stored rollouts."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isclose
from statistics import fmean
from types import SimpleNamespace
from typing import cast

from directives.directive import Directive
from evaluators.blocking import wait_for
from evaluators.measure.compare import BLIND, RANDOM, Comparison, Pairing, by_family
from evaluators.measure.controls import MAX_ATTEMPTS, Controls
from evaluators.measure.engine import Engine
from evaluators.measure.rollout import Rollout, Trial
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from evaluators.workers.worker import Worker
from optimize.search.config import PURPOSE
from optimize.state.record import Record

Arms = dict[str, dict[Trial, Rollout]]  # in the order in which they first ran


class _NotDrawnError(Exception):
    """The run drew no more."""


@dataclass(frozen=True)
class _Playback(Engine):
    """A journal does not say which arm was which control, but controls are always drawn in one order."""

    waiting: list[dict[Trial, Rollout]] = field(default_factory=list)
    played: Arms = field(default_factory=dict)

    async def evaluate_trials(
        self, arms: Sequence[Arm], trials: Sequence[tuple[Example, int]], purpose: str
    ) -> list[list[Rollout]]:
        (arm,) = arms
        if trials and arm.id not in self.played and self.waiting:
            self.played[arm.id] = self.waiting.pop(0)
        try:
            return [[self.played[arm.id][example.task.id, repeat] for example, repeat in trials]]
        except KeyError:
            raise _NotDrawnError from None


def arms_of(record: Record, purpose: str, split: str) -> Arms:
    assert record.started
    tasks, arms = set(record.started.splits[split]), Arms()
    for rollout in record.rollouts.values():
        if rollout.purpose == purpose and rollout.task in tasks:
            arms.setdefault(rollout.arm, {})[rollout.trial] = rollout
    return arms


def heldout_pairing(record: Record) -> Pairing | None:
    """Of the best candidate. None unless it gives the very figures that the search recorded."""
    started, searched = record.started, record.searched
    if not (started and searched and (best := searched.standings.get(searched.best)) and best.heldout):
        return None
    arms = arms_of(record, PURPOSE, "heldout")
    candidates = {one.arm for one in record.candidates.values()}
    # The base comes first, and may be a candidate too.
    controls = [own for at, (arm, own) in enumerate(arms.items()) if not at or arm not in candidates]
    finished = [name for name, standing in searched.standings.items() if standing.complete]
    leaders = [arms.get(record.candidates[name].arm, {}) for name in (searched.best, *finished)]
    return _rebuild(started.base, started.template, leaders, controls, best.heldout, least=2)


def look_pairing(record: Record) -> Pairing | None:
    """Of the finalist. None unless it gives the very figures that the gate recorded."""
    started, look, comparison = record.started, record.look, record.decision and record.decision.comparison
    arms = arms_of(record, "look", "test")
    if not (started and look and comparison and arms):
        return None
    own, *controls = arms.values()  # the finalist runs first
    return _rebuild(started.base, look.finalist, [own], controls, comparison, 1, look.incumbent, look.max_attempts)


def reproduces(pairing: Pairing, comparison: Comparison, name: str) -> bool:
    ladder, control = pairing.ladders.get(name), comparison.controls[name]
    if ladder is None or control.k > ladder.highest:
        return False
    return isclose(fmean(by_family(pairing.paired, pairing.scores(name, control.k))), control.score, abs_tol=1e-9)


def _rebuild(
    base: Directive,
    directive: Directive,
    leaders: Sequence[dict[Trial, Rollout]],
    drawn: Sequence[dict[Trial, Rollout]],
    recorded: Comparison,
    least: int,
    incumbent: Directive | None = None,
    max_attempts: int = MAX_ATTEMPTS,
) -> Pairing | None:
    """The pairing of the first of `leaders`, with the pool that all of them needed."""
    if not drawn:
        return None

    async def draw(keeps_best: bool) -> Pairing:
        worker = cast(Worker, SimpleNamespace(identity="", keeps_best=keeps_best))
        repeats = sorted({repeat for _, repeat in drawn[0]})
        controls = Controls(_Playback(None, waiting=list(drawn)), Arm(base, worker), _examples(drawn[0]), "", repeats)
        steps = None
        with suppress(_NotDrawnError):
            await controls.deepen(least)
            for own in leaders:
                rival = Arm(incumbent, worker) if incumbent else None
                steps = (await controls.match(directive, list(own.values()), rival, max_attempts)).incumbent
        return replace(Pairing(directive, list(leaders[0].values()), controls.pool), incumbent=steps)

    for keeps_best in (True, False):
        pairing = wait_for(draw(keeps_best))
        if pairing.paired and all(reproduces(pairing, recorded, name) for name in (BLIND, RANDOM)):
            return pairing
    return None


def _examples(trials: Iterable[Trial]) -> list[Example]:
    """A journal holds no tasks, and their ids are all that a playback needs."""
    return [
        cast(Example, SimpleNamespace(task=SimpleNamespace(id=task)))
        for task in dict.fromkeys(one for one, _ in trials)
    ]
