"""A sweep in process, through the real planning, ranking and gate, with no HTTP, launcher
or views.
"""

import asyncio
from typing import NamedTuple

from directives.store import Store
from evaluators.models.accounts import NOTHING, CallEvent
from evaluators.models.cache import ReplyCache
from optimize.commands.sweep.jobs import make_jobs, search_sealed, settle_shares, whole_plan
from optimize.commands.sweep.questions import pose_questions
from optimize.commands.sweep.ranking import Entry, choose_winner, rivals_of
from optimize.commands.sweep.winner import begin_gate, gate_winner
from optimize.job.config import Config, validate
from optimize.job.resume import begin
from optimize.job.runtime import open_runtime
from optimize.state.journal import Journal
from optimize.state.ledger import Ledger
from optimize.state.record import Record
from optimize.views.mlflow.store import open_client
from tests.support.planted import InProcess, settings

GOOD = "PLAYBOOK: " + " ".join(
    f"RULE-{kind}" for kind in range(8)
)  # every rule of the planted world


class Swept(NamedTuple):
    entries: list[Entry]
    winner: Entry
    record: Record


def runs_under(parent, kind):
    client = open_client()
    condition = f"tags.`mlflow.parentRunId` = '{parent}' AND tags.`beatblind.kind` = '{kind}'"
    return client.search_runs([client.get_run(parent).info.experiment_id], condition)


def configs(endpoint, jobs, **shared):
    """`jobs` maps each label to what that job changes."""
    return {
        label: validate(Config, settings(endpoint, **{**shared, **changes}))
        for label, changes in jobs.items()
    }


def simulate_sweep(
    endpoint, jobs, *, choose=choose_winner, max_cost=None, backend=InProcess, **shared
):
    _, (question,) = pose_questions(configs(endpoint, jobs, **shared))
    cache = ReplyCache()

    def connect(model_config, _):
        return backend(endpoint, model_config.name)

    async def run(job):
        journal, events = Journal(), []
        journal.listeners.append(events.append)
        begin(job.experiment, journal, job.plan)
        async with open_runtime(job.experiment, journal, cache, connect) as runtime:
            await search_sealed(runtime, job)
        calls = [event for event in events if isinstance(event, CallEvent)]
        return Entry(job, question.experiments[job.label], journal.record, calls)

    async def sweep():
        shares = await settle_shares(
            question, Record(), [Record() for _ in jobs], NOTHING, 1, connect
        )
        planned = await make_jobs(question, shares, connect)
        Ledger(Store(), question.name).record_use(question.used)
        entries = [await run(job) for job in planned]
        winner, journal = choose(entries, max_cost), Journal()
        begin_gate(journal, winner, entries, whole_plan(shares, planned, len(planned)))
        await gate_winner(journal, winner, rivals_of(winner, entries), max_cost, cache, connect)
        return Swept(entries, winner, journal.record)

    return asyncio.run(sweep())
