"""`beatblind optimize` with `-m`, or with `tune.ranges`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from rich.console import Console

from directives.errors import InputError
from optimize.cli.follow_up import follow_up
from optimize.cli.main import FAILED, NOT_PROMOTED
from optimize.cli.overrides import Composer, validate_section
from optimize.commands.sweep.driver import Driver, PlannedSweep, PlannedTuning
from optimize.commands.sweep.jobs import SweepConfig
from optimize.commands.sweep.multirun import open_launcher, read_jobs
from optimize.commands.sweep.questions import naming
from optimize.commands.sweep.tracking import nest_jobs
from optimize.commands.sweep.view import Answer, show_answers, write_answers
from optimize.job.config import Config, validate
from optimize.runner import Command, Ending, Output
from optimize.state.events import PASSED
from optimize.views.terminal.console import say
from optimize.views.viewing import harmless

SECTIONS = ("sweep", "tune")


class SweepJob(Command[PlannedSweep | PlannedTuning, list[Answer]]):
    """A sweep or, with a `tune` section, a tuning study. `config` is that of its first job."""

    def __init__(self, composer: Composer, arguments: Sequence[str]) -> None:
        self._composer = composer
        self._arguments = arguments
        self._jobs = read_jobs(composer, arguments)
        self._given = {label: composer.settings(typed) for label, typed in self._jobs.items()}
        sections = _take_shared_sections(self._given)
        self._tune = sections.get("tune")
        if self._tune is not None and len(self._jobs) > 1:
            raise InputError(
                "tune: it cannot be mixed with a sweep. Move the swept keys into tune.ranges, or "
                "fix them."
            )
        self._sweep = validate_section(SweepConfig, "sweep", sections.get("sweep", {}))
        self._configs = {}
        for label, given in self._given.items():
            with naming(label) if len(self._jobs) > 1 else nullcontext():
                self._configs[label] = searchable(validate(Config, given))
        self.config = next(iter(self._configs.values()))
        launcher = open_launcher(composer, next(iter(self._jobs.values())))
        self._driver = Driver(self._sweep, launcher)

    def settings(self) -> dict[str, Any]:
        tune = {} if self._tune is None else {"tune": self._tune}
        return {**super().settings(), "sweep": self._sweep.model_dump(), **tune}

    def settings_comment(self) -> str:
        return "".join(f"# job: {label}\n" for label in self._jobs) + "# The first of them:\n"

    def plan(self, to: Console) -> PlannedSweep | PlannedTuning:
        if self._tune is None:
            return self._driver.plan_sweep(self._configs, to)
        (untuned,) = self._given.values()
        return self._driver.plan_tuning(untuned, self._tune, to)

    def run(self, plan: PlannedSweep | PlannedTuning, output: Output) -> Ending[list[Answer]]:
        match plan:
            case PlannedSweep():
                answers = self._driver.sweep(plan, output)
            case PlannedTuning():
                answers = self._driver.tune(plan, output)
        with harmless(f"Writing the results in {plan.root}"):
            write_answers(plan.root, answers)
        return Ending(answers, show=partial(self._show, answers), log=partial(_nest, answers))

    def exit_status(self, outcome: list[Answer]) -> int:
        if any(entry.error for answer in outcome for entry in answer.entries):
            return FAILED
        is_required = any(config.gate.require for config in self._configs.values())
        any_passed = any(answer.verdict in PASSED for answer in outcome)
        return NOT_PROMOTED if is_required and not any_passed else 0

    def _show(self, answers: Sequence[Answer], to: Console) -> None:
        show_answers(to, answers)
        typed = [*self._composer.flags, "-m", *self._arguments]
        for answer in answers:
            if answer.winner and answer.record and self._tune is None:
                winning_job = self._jobs[answer.winner.label]
                out = answer.question.out
                next_command = follow_up("optimize", typed, answer.record, out, winning_job)
                if next_command:
                    say(to, f"Next, for {answer.question.name}:\n    {next_command}")


def searchable(config: Config) -> Config:
    if config.directive is not None:
        raise InputError(
            "directive: it names a text to test with no search. Use beatblind gate, or give it as "
            "seeds=."
        )
    return config


def _take_shared_sections(jobs: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Remove from each job the sections that hold for the whole sweep, and return them."""
    first, *others = (
        {key: given.pop(key) for key in SECTIONS if key in given} for given in jobs.values()
    )
    if any(other != first for other in others):
        raise InputError(
            "sweep and tune hold for the whole sweep, so they cannot differ between jobs. Give "
            "them once."
        )
    return first


def _nest(answers: Sequence[Answer]) -> None:
    for answer in answers:
        nest_jobs(answer)
