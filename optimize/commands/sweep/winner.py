"""Gates the winner of a sweep.

The sweep's own journal holds the winner's search, and the calls of every job.
"""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from evaluators.models.accounts import Answered, CallEvent, Reserved, Reused
from evaluators.models.cache import ReplyCache
from evaluators.models.model import connect
from optimize.commands.sweep.jobs import GateShare
from optimize.commands.sweep.ranking import Entry
from optimize.commands.sweep.teaching import teacher_folder
from optimize.job.experiment import Experiment
from optimize.job.main import conclude, gate_finalist
from optimize.job.planning.estimates import look_cost
from optimize.job.resume import begin_as, search_events
from optimize.job.runtime import Connect, open_runtime
from optimize.state.copies import calls_in, copy_of
from optimize.state.events import Decision, Plan
from optimize.state.journal import Journal
from optimize.state.record import Record

SWEEP = "sweep"


def winner_of(record: Record) -> str | None:
    """The label of the job that a sweep's journal holds."""
    return record.started.identity.get("winner") if record.started else None


def holds(record: Record, winner: Entry) -> bool:
    """Whether this journal can go on with `winner`.

    After a look it holds the winner of that look for good.
    """
    return winner_of(record) == winner.label and (
        record.look is not None or record.searched == winner.record.searched
    )


def begin_gate(journal: Journal, winner: Entry, entries: Sequence[Entry], plan: Plan) -> None:
    experiment = winner.experiment
    begin_as(
        {**experiment.identity, "job": SWEEP, "winner": winner.label}, experiment, journal, plan
    )
    teaching = teacher_folder(experiment.out)
    _carry(journal, teaching.name, calls_in(copy_of(teaching)))
    for entry in entries:
        _carry(journal, entry.job.experiment.out.name, entry.calls)
    if journal.record.searched is None:
        for event in search_events(winner.record):
            journal.emit(event)


async def gate_winner(
    journal: Journal,
    winner: Entry,
    rivals: Mapping[str, Experiment],
    max_cost: float | None,
    cache: ReplyCache,
    connect: Connect = connect,
) -> Decision:
    async with AsyncExitStack() as stack:
        runtime, *others = [
            await stack.enter_async_context(open_runtime(experiment, journal, cache, connect))
            for experiment in (winner.experiment, *rivals.values())
        ]
        if winner.heldout and winner.costs_over(max_cost) and not journal.record.look:
            reason = (
                f"Every job costs more than sweep.max_cost={max_cost:g} {winner.heldout.unit} for "
                "each task."
            )
            return conclude(
                runtime,
                Decision(
                    "inconclusive", reason, "Raise it, or add jobs with a lower k.", final=False
                ),
            )
        if rivals and winner.leads and runtime.gate.config.enabled:
            journal.note(
                f"The gate also draws its controls under {' and '.join(rivals)}, and keeps the "
                "strongest."
            )
        opponents = replace(runtime.gate.opponents, other_bases=[other.base for other in others])
        runtime = replace(runtime, gate=replace(runtime.gate, opponents=opponents))
        return conclude(
            runtime, await gate_finalist(runtime, GateShare(look_cost(runtime), 1 + len(rivals)))
        )


def _carry(journal: Journal, job: str, calls: Sequence[CallEvent]) -> None:
    """Enter each of a job's calls once, so that the meter and the views count the whole sweep."""
    accounts = journal.record.accounts
    ends = {event.call: event for event in calls if not isinstance(event, Reserved | Reused)}
    for event in calls:
        if isinstance(event, Reused) and f"{job}/{event.key}" not in accounts.asked[event.purpose]:
            journal.emit(replace(event, key=f"{job}/{event.key}"))
        if not isinstance(event, Reserved):
            continue
        key = f"{job}/{event.call}"
        end = ends.get(event.call)
        call = accounts.reservations
        if key not in accounts.asked[event.purpose] and (end is None or isinstance(end, Answered)):
            journal.emit(replace(event, call=call, key=key))
            if end:
                journal.emit(replace(end, call=call))
