"""Works out which arms served which control, for journals of stored format 1 that omit it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, count, product, takewhile
from math import ceil

from directives.digest import digest
from directives.directive import Directive
from evaluators.measure.compare import INCUMBENT, RANDOM, Comparison, Served
from evaluators.measure.pool import draws_by_trial, full_depth_of
from evaluators.measure.rollout import Rollout, Trial
from optimize.state.record import Record

_RETRY_TEMPERATURE = 0.7


def may_have_served(
    record: Record,
    directive: Directive,
    recorded: Comparison,
    arms: Mapping[str, Mapping[Trial, Rollout]],
) -> Iterator[Served]:
    """The pairings that may have been used, the likeliest first.

    Only the recorded figures tell the pool's full depth, and how ties were broken.
    """
    assert record.started
    base = record.started.base
    incumbent = record.look and record.look.incumbent

    def made(candidate: Directive, index: int) -> tuple[str, ...]:
        """Tagged retries replaced those that repeated themselves."""
        ids = (arm_id(record, candidate, (True, tagged, index)) for tagged in (True, False))
        return tuple(arm for arm in ids if arm in arms)[:1]

    retries = takewhile(bool, (made(base, index) for index in count(1)))
    pool: tuple[tuple[str, ...], ...] = ((arm_id(record, base),), *retries)
    tagged = any(arm_id(record, base, (True, True, index)) in arms for index in range(len(pool)))
    exchangeable = not tagged and (
        base.temperature is None or base.temperature >= _RETRY_TEMPERATURE
    )
    climb: tuple[tuple[str, ...], ...] = ()
    if incumbent and (control := recorded.controls.get(INCUMBENT)):
        climb = tuple(
            accumulate(made(replace(incumbent, k=k), 0) for k in range(1, ceil(control.k) + 1))
        )
    most = full_depth_of(draws_by_trial(arms.get(arm, {}).values() for (arm,) in pool).values())
    # Draws that no trial needed, as all had passed.
    pool += ((),) * (ceil(recorded.controls[RANDOM].k) - len(pool))
    for full_depth, keeps_best in product(range(most, 0, -1), (True, False)):
        yield Served(
            candidate=arm_id(record, directive),
            pool=pool,
            uncut=full_depth,
            exchangeable=exchangeable,
            keeps_best=keeps_best,
            incumbent=climb if all(climb) else (),
        )


def arm_id(
    record: Record, directive: Directive, retries: tuple[bool, bool, int] = (False, False, 0)
) -> str:
    """An arm's id in such a journal. `retries` are its control, tagged and first_index."""
    assert record.started
    run = record.started.identity
    worker = digest(run["worker"])
    if "model.name" in run:
        model = digest(run["model.base_url"], run["model.name"], run["model.params"])
        worker = digest(model, run["model.max_tokens"], run["worker"])
    analyst_settings = directive.settings.get("analyst") if directive.texts.get("analyst") else None
    analyst = (
        digest(analyst_settings["base_url"], analyst_settings["name"], analyst_settings["params"])
        if analyst_settings
        else None
    )
    return digest(directive.fingerprint, worker, analyst, retries)[:16]
