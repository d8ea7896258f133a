"""Running one job with its views. The command line and `optimize.run` both come here."""

from contextlib import closing

from rich.console import Console

from evaluators.models.cache import ReplyCache
from optimize.jobs.experiment import Experiment
from optimize.jobs.lab import CACHE_FILE, open_lab
from optimize.jobs.optimize import optimize
from optimize.jobs.plan import make_plan
from optimize.jobs.resume import begin, require_same_run
from optimize.state.events import Plan
from optimize.state.journal import FILE, Journal, open_journal, read_record
from optimize.views.progress import show_plan
from optimize.views.result import Result, result_of
from optimize.views.summary import show_summary
from optimize.views.terminal import say
from optimize.views.viewing import harmless, viewing


async def plan(experiment: Experiment, to: Console | None) -> Plan:
    """It calls no model and writes nothing, and finds whatever bad input is left."""
    journal = Journal(read_record(experiment.out) if (experiment.out / FILE).exists() else None)
    require_same_run(experiment, journal.record)
    async with open_lab(experiment, journal, None) as lab:
        made = make_plan(lab)
    if to:
        directive = experiment.template
        settings = f"surface={'+'.join(directive.surfaces)} strategy={directive.strategy} k={directive.k}"
        show_plan(to, f"{directive.name}: {settings} selector={directive.selector}, on {experiment.worker_name}", made)
        if journal.record.started:
            say(to, f"Resuming {experiment.out}, which has spent {journal.record.books.spend.calls:,} calls.")
    return made


async def execute(experiment: Experiment, to: Console | None, progress: Console | None) -> Result:
    """`to` gets the plan and the summary, and `progress` what comes between."""
    made = await plan(experiment, to)
    with open_journal(experiment.out) as journal, closing(ReplyCache(CACHE_FILE)) as cache:
        begin(experiment, journal, made)
        with viewing(journal, experiment.out, progress):
            async with open_lab(experiment, journal, cache) as lab:
                await optimize(lab)
    result = result_of(journal.record, experiment.out)
    if to:
        with harmless("The summary"):
            show_summary(to, journal.record, result)
    return result
