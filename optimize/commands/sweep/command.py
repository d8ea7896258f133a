"""`beatblind optimize` with `-m`, or with `tune.ranges`."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from directives.errors import InputError
from optimize.cli.follow_up import follow_up
from optimize.cli.main import FAILED, NOT_PROMOTED
from optimize.cli.overrides import Composer, validate_section
from optimize.cli.shown import DRY_RUN, searchable, show_config
from optimize.commands.sweep.driver import Driver
from optimize.commands.sweep.jobs import SweepConfig
from optimize.commands.sweep.multirun import open_launcher, read_jobs
from optimize.commands.sweep.questions import naming
from optimize.job.config import Config, validate
from optimize.state.events import PASSED
from optimize.views.terminal.console import console, say

SECTIONS = ("sweep", "tune")


def sweep(composer: Composer, arguments: Sequence[str], *, only_show: bool) -> int:
    jobs = read_jobs(composer, arguments)
    composed = {label: composer.settings(own) for label, own in jobs.items()}
    sections = [{key: own.pop(key) for key in SECTIONS if key in own} for own in composed.values()]
    if any(own != sections[0] for own in sections):
        raise InputError(
            "sweep and tune hold for the whole sweep, so they cannot differ between jobs. Give them once."
        )
    tune = sections[0].pop("tune", None)
    if tune is not None and len(jobs) > 1:
        raise InputError(
            "tune: it cannot be mixed with a sweep. Move the swept keys into tune.ranges, or fix them."
        )
    own = validate_section(SweepConfig, "sweep", sections[0].get("sweep", {}))
    configs = {label: _config(label, given, len(jobs)) for label, given in composed.items()}
    first, to = next(iter(configs.values())), console()
    if only_show:
        say(to, "\n".join(f"# job: {label}" for label in jobs) + "\n# The first of them:")
        show_config(to, first, sweep=own.model_dump(), **({} if tune is None else {"tune": tune}))
        return 0
    driver = Driver(
        own, open_launcher(composer, next(iter(jobs.values()))), to, console(stderr=True)
    )
    answers = (
        driver.sweep(configs) if tune is None else driver.tune(next(iter(composed.values())), tune)
    )
    if first.dry_run:
        say(to, DRY_RUN)
        return 0
    for answer in answers:
        if answer.winner and answer.record and tune is None:
            typed, won = [*composer.flags, "-m", *arguments], jobs[answer.winner.label]
            if command := follow_up("optimize", typed, answer.record, answer.question.out, won):
                say(to, f"Next, for {answer.question.name}:\n    {command}")
    if any(entry.error for answer in answers for entry in answer.entries):
        return FAILED
    required = any(config.gate.require for config in configs.values())
    return (
        NOT_PROMOTED if required and all(answer.verdict not in PASSED for answer in answers) else 0
    )


def _config(label: str, given: dict[str, Any], jobs: int) -> Config:
    with naming(label) if jobs > 1 else nullcontext():
        return searchable(validate(Config, given))
