"""Running the jobs of a sweep, here or through a launcher.

A job's journal goes out with it, and comes back.
"""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from directives.errors import BeatblindError
from optimize.commands.sweep.jobs import Job, draw_first_controls, search_sealed
from optimize.commands.sweep.orphans import end_with, wait_until_free
from optimize.commands.sweep.ranking import Entry
from optimize.commands.sweep.view import announce
from optimize.execute import running
from optimize.job.experiment import Experiment
from optimize.job.resume import needs_search
from optimize.state.copies import bring_up_to, calls_in, copy_of
from optimize.state.journal import record_in
from optimize.views.result import result_of, write_result
from optimize.views.terminal.console import console
from optimize.views.viewing import harmless, viewing

# A worker on another machine is told of these. A key is never sent: each worker has its own
# environment.
FORWARDED = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_EXPERIMENT_NAME")


@dataclass(frozen=True)
class JobReport:
    journal: bytes
    error: str = ""


class Launcher(Protocol):
    @property
    def parallel(self) -> bool: ...

    def __call__(self, work: Sequence[Callable[[], JobReport]]) -> list[JobReport]: ...


def run_jobs(launcher: Launcher, jobs: Sequence[tuple[Job, Experiment]]) -> list[Entry]:
    """Each job comes with its experiment as it would be gated."""
    for job, _ in jobs:
        wait_until_free(job.experiment.out)
    variables = {name: os.environ[name] for name in FORWARDED if name in os.environ}
    ahead = [
        job for job, _ in jobs if needs_search(record_in(job.experiment.out), job.experiment.limits)
    ]
    if launcher.parallel:
        asyncio.run(_share_controls(ahead))
    work = [
        partial(_work, job, copy_of(job.experiment.out), variables, launcher.parallel, os.getpid())
        for job in ahead
    ]
    outcomes = dict(
        zip((job.experiment.out for job in ahead), launcher(work) if work else (), strict=True)
    )
    entries = []
    for job, experiment in jobs:
        out = job.experiment.out
        # One that has ended calls no model. It is run here, to redo any view that failed.
        outcome = outcomes.get(out) or _run(job, show_progress=False)
        bring_up_to(out, outcome.journal)
        record = record_in(out)
        if record.decision and not outcome.error:
            with harmless(f"Writing the results in {out}"):
                write_result(result_of(record, out))
        entries.append(Entry(job, experiment, record, calls_in(copy_of(out)), outcome.error))
    return entries


def _work(
    job: Job, journal: bytes, variables: Mapping[str, str], parallel: bool, driver: int
) -> JobReport:
    end_with(driver)
    os.environ.update(variables)
    bring_up_to(job.experiment.out, journal)
    announce(job, f"searching, with up to {job.max_calls:,} calls")
    outcome = _run(job, show_progress=not parallel)
    if parallel or outcome.error:
        announce(job, "failed" if outcome.error else "ended")
    return outcome


def _run(job: Job, *, show_progress: bool) -> JobReport:
    try:
        asyncio.run(_search(job, show_progress))
    except (BeatblindError, OSError) as error:
        return JobReport(copy_of(job.experiment.out), str(error))
    return JobReport(copy_of(job.experiment.out))


async def _search(job: Job, show_progress: bool) -> None:
    progress = console(stderr=True) if show_progress else None
    views = partial(
        viewing, out=job.experiment.out, progress=progress, examples=job.experiment.examples
    )
    async with running(job.experiment, job.plan, views) as runtime:
        await search_sealed(runtime, job)


async def _share_controls(jobs: Sequence[Job]) -> None:
    """Jobs that start at once would each miss the cache, and pay for controls of their own."""
    for job in jobs:
        with suppress(BeatblindError, OSError):  # the job will meet the same fault, and report it
            async with running(job.experiment, job.plan) as runtime:
                await draw_first_controls(runtime, job)
