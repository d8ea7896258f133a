"""Running one job with its views. The command line and `optimize.run` both come here."""

from contextlib import closing

from rich.console import Console

from evaluators.models.cache import ReplyCache
from optimize.job.experiment import Experiment
from optimize.job.main import optimize
from optimize.job.plan import make_plan
from optimize.job.resume import begin, require_same_run
from optimize.job.runtime import CACHE_FILE, open_runtime
from optimize.state.events import Plan
from optimize.state.journal import FILE, Journal, open_journal, read_record
from optimize.views.result import Result, result_of
from optimize.views.terminal.console import say
from optimize.views.terminal.progress import show_plan
from optimize.views.terminal.summary import show_summary
from optimize.views.viewing import harmless, viewing


async def plan(experiment: Experiment, to: Console | None) -> Plan:
    """It calls no model and writes nothing, and finds whatever bad input is left."""
    journal = Journal(read_record(experiment.out) if (experiment.out / FILE).exists() else None)
    require_same_run(experiment, journal.record)
    async with open_runtime(experiment, journal, None) as runtime:
        made = make_plan(runtime)
    if to:
        directive = experiment.template
        settings = f"surface={'+'.join(directive.surfaces)} strategy={directive.strategy} k={directive.k}"
        show_plan(to, f"{directive.name}: {settings} selector={directive.selector}, on {experiment.worker_name}", made)
        if journal.record.started:
            say(to, f"Resuming {experiment.out}, which has spent {journal.record.accounts.spend.calls:,} calls.")
    return made


async def execute(experiment: Experiment, to: Console | None, progress: Console | None) -> Result:
    """`to` gets the plan and the summary, and `progress` what comes between."""
    made = await plan(experiment, to)
    with open_journal(experiment.out) as journal, closing(ReplyCache(CACHE_FILE)) as cache:
        begin(experiment, journal, made)
        with viewing(journal, experiment.out, progress):
            async with open_runtime(experiment, journal, cache) as runtime:
                await optimize(runtime)
    result = result_of(journal.record, experiment.out)
    if to:
        with harmless("The summary"):
            show_summary(to, journal.record, result)
    return result
