"""The lifecycle of every command's run: its plan, its journal, the reply cache and its views."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractContextManager,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
)
from functools import partial
from pathlib import Path

from rich.console import Console

from evaluators.models.cache import ReplyCache
from evaluators.scoring.turns import advising
from optimize.job.experiment import Experiment
from optimize.job.planning.plan import make_plan
from optimize.job.resume import begin, require_same_run
from optimize.job.runtime import CACHE_FILE, Runtime, open_runtime
from optimize.state.events import Plan
from optimize.state.journal import Journal, open_journal, record_in
from optimize.state.record import Record
from optimize.views.terminal.console import say
from optimize.views.terminal.progress import show_plan


@contextmanager
def open_run(out: Path, start: Callable[[Journal], None]) -> Iterator[tuple[Journal, ReplyCache]]:
    """Open a run.

    `start` writes the journal's opening events. Work that needs only one runtime uses `running`.
    """
    with (
        open_journal(out) as journal,
        closing(ReplyCache(CACHE_FILE)) as cache,
        advising(journal.note),
    ):
        start(journal)
        yield journal, cache


@asynccontextmanager
async def running(
    experiment: Experiment,
    plan: Plan,
    views: Callable[[Journal], AbstractContextManager[object]] = nullcontext,
) -> AsyncIterator[Runtime]:
    start = partial(begin, experiment, plan=plan)
    with open_run(experiment.out, start) as (journal, cache), views(journal):
        async with open_runtime(experiment, journal, cache) as runtime:
            yield runtime


async def plan_run(
    experiment: Experiment,
    to: Console,
    make: Callable[[Runtime], Plan] = make_plan,
    title: str = "",
    *,
    afresh: bool = False,
) -> Plan:
    """Make and show a run's plan, which finds any bad input that is left. It writes nothing.

    `title` takes the place of its surface and strategy. A run that starts `afresh` ignores the
    journal in its folder.
    """
    record = Record() if afresh else record_in(experiment.out)
    require_same_run(experiment, record)
    async with open_runtime(experiment, Journal(record), None) as runtime:
        plan = make(runtime)
    directive = experiment.template
    title = title or f"surface={'+'.join(directive.surfaces)} strategy={directive.strategy}"
    heading = f"{directive.name}: {title} k={directive.k} selector={directive.selector}"
    show_plan(to, f"{heading}, on {experiment.worker_name}", plan)
    if record.started:
        calls = record.accounts.spend.calls
        say(to, f"Resuming {experiment.out}, which has spent {calls:,} calls.")
    return plan
