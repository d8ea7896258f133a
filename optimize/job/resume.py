"""Beginning a journal, or going on with one only if it is the same run."""

import json
import zlib
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from uuid import uuid4

from directives.digest import digest
from directives.errors import InputError
from evaluators.models.accounts import Reused
from optimize.job.experiment import Experiment
from optimize.job.prices import listing_in
from optimize.job.runtime import Runtime
from optimize.search.config import PURPOSE
from optimize.state.events import Admitted, Event, Limits, Opened, Plan, Started, Taught
from optimize.state.journal import FORMAT, Journal, decode, encode
from optimize.state.record import Record

_SHOWN_AS_DIGESTS = ("data", "base", "seeds", "directive", "current", "check", "judge", "code")


def require_same_run(experiment: Experiment, record: Record) -> None:
    if record.started is None:
        return
    before, now = record.started.identity, json.loads(json.dumps(experiment.identity))
    shared = before.keys() & now.keys()
    # A model's setting may be absent because it has its default.
    keys = [
        key
        for key in {**now, **before}
        if key in shared or f"{key.rpartition('.')[0]}.name" in shared
    ]
    changes = [
        describe_change(key, before.get(key), now.get(key))
        for key in keys
        if before.get(key) != now.get(key)
    ]
    if experiment.config.strategy and any(found.strategy for found in record.candidates.values()):
        changes.append(
            f"it tried both ways to retry, and strategy is now {experiment.config.strategy}"
        )
    if changes:
        raise InputError(
            f"{experiment.out} holds another run: {'; '.join(changes)}. "
            "Undo that to resume, or choose another out=. "
            "Replies that still apply will come from the cache."
        )
    spend = record.accounts.spend
    if experiment.config.budget.usd and spend.usd is None and not spend.unreported_calls:
        raise InputError(
            f"budget.usd cannot be kept in {experiment.out}, whose earlier calls had no price. "
            "Cap it with budget.tokens, or choose another out=."
        )


def begin(experiment: Experiment, journal: Journal, plan: Plan) -> None:
    require_same_run(experiment, journal.record)
    begin_as(experiment.identity, experiment, journal, plan)


def begin_as(
    identity: Mapping[str, Any], experiment: Experiment, journal: Journal, plan: Plan
) -> None:
    if journal.record.started is None:
        splits = {
            name: [example.task.id for example in examples]
            for name, examples in experiment.splits.named().items()
        }
        directives = experiment.base, experiment.template
        journal.emit(Started(uuid4().hex, identity, splits, experiment.digests, *directives))
    listings = {
        model.identity: listing_in(journal.record, model) for model in experiment.models.values()
    }
    config = experiment.config.model_dump(mode="json", by_alias=True)
    journal.emit(Opened(config, plan, version("beatblind"), listings))


def needs_search(record: Record, limits: Limits) -> bool:
    """Whether the search has still to run.

    A finished search goes on only if the cap that ended it was raised, and never under an open
    look.
    """
    if record.searched is None:
        return True
    if record.look_is_open or not record.searched.bound_by:
        return False
    before, now = record.limits.get(record.searched.bound_by), limits.get(record.searched.bound_by)
    return before is not None and (now is None or now > before)


def keep_search(runtime: Runtime) -> None:
    """Store a finished search in the cache, for a run with the same settings to adopt.

    Steps end in an order that differs from run to run, so cached replies alone would not repeat a
    search.
    """
    record = runtime.journal.record
    if runtime.gateway.cache and record.searched:
        events: list[Event] = [Reused(PURPOSE, key) for key in record.accounts.asked[PURPOSE]]
        events += search_events(record)
        packer = zlib.compressobj(1)
        packed = [packer.compress(encode(event)) for event in events]
        runtime.gateway.cache.put(_search_key(runtime), b"".join([*packed, packer.flush()]))


def search_events(record: Record) -> list[Event]:
    """A finished search, without its calls."""
    assert record.searched
    events: list[Event] = [Taught(dict(record.taught))] if record.taught else []
    events += [rollout for rollout in record.rollouts.values() if rollout.purpose == PURPOSE]
    events += [
        event
        for candidate in record.candidates.values()
        for event in (candidate, Admitted(candidate.id))
    ]
    return [*events, *record.refusals, *record.leaders, record.searched]


def adopt_search(runtime: Runtime) -> None:
    """Take over the same search, if a run in another `out` has finished it."""
    record = runtime.journal.record
    cache = runtime.gateway.cache
    untouched = not record.candidates and not record.rollouts
    if cache and untouched and (events := _unpack(cache.get(_search_key(runtime)))):
        for event in events:
            runtime.journal.emit(event)
        runtime.journal.note(
            "The same search was run here before, so it came from the cache. "
            "Change seed= for a new one."
        )


def _unpack(packed: bytes | None) -> list[Event]:
    """Nothing if the entry is damaged, so that the search is run again."""
    try:
        return list(map(decode, zlib.decompress(packed).splitlines())) if packed else []
    except (zlib.error, ValueError, KeyError):
        return []


def _search_key(runtime: Runtime) -> str:
    config = runtime.experiment.config
    gate = config.gate.hashed(exclude={"require"}) if any(config.budget.hashed().values()) else None
    opened = runtime.journal.record.opened
    heldout = opened and opened.plan.sizes["heldout"]  # a sweep may cut it, to match its other jobs
    settings = (
        config.search.hashed(),
        runtime.experiment.limits,
        gate,
        config.gate.max_attempts,
        heldout,
        config.strategy,  # with none given, a search may try several
    )
    return digest("search", FORMAT, version("beatblind"), runtime.experiment.identity, settings)


def describe_change(key: str, before: Any, now: Any) -> str:
    return f"{key} changed" if key in _SHOWN_AS_DIGESTS else f"{key} was {before} and is now {now}"
