"""`beatblind optimize` and `beatblind gate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.types import RunMode
from rich.console import Console

from directives.errors import InputError
from optimize.cli.follow_up import follow_up
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config, composing, merged
from optimize.cli.running import run_from_arguments
from optimize.commands.built_in_jobs import built_in_job
from optimize.commands.sweep.command import SweepJob, searchable
from optimize.job.config import Config, validate
from optimize.main_job import MainJob
from optimize.runner import Command, Ending, Output
from optimize.state.events import PASSED, Plan
from optimize.state.journal import read_record
from optimize.views.result import Result
from optimize.views.terminal.console import say

MULTIRUN = {"-m", "--multirun", "hydra.mode=MULTIRUN"}


@dataclass
class TypedJob(MainJob):
    """The main job from the command line. Its `arguments` make the command that comes next."""

    arguments: Sequence[str]

    def run(self, plan: Plan, output: Output) -> Ending[Result]:
        ending = super().run(plan, output)

        def show(to: Console) -> None:
            out = ending.outcome.out
            next_command = follow_up(self.experiment.job, self.arguments, read_record(out), out)
            if next_command:
                say(to, f"    {next_command}")

        return replace(ending, show=show)

    def exit_status(self, outcome: Result) -> int:
        return NOT_PROMOTED if self.config.gate.require and outcome.verdict not in PASSED else 0


def optimize(arguments: Sequence[str]) -> int:
    return run_from_arguments(_prepare_search, arguments)


def gate(arguments: Sequence[str]) -> int:
    return run_from_arguments(_prepare_gate, arguments)


def _prepare_search(arguments: Sequence[str]) -> Command[Any, Any]:
    without_mode = [argument for argument in arguments if argument not in MULTIRUN]
    with composing(without_mode) as (composer, settings):
        if MULTIRUN & set(arguments):
            return SweepJob(composer, settings)
        whole = composer.whole(settings)
        hydra = whole.hydra
        if hydra.mode == RunMode.MULTIRUN:
            return SweepJob(composer, settings)
        given = composer.settings_in(whole)
        if "tune" in given:
            return SweepJob(composer, settings)
        if defaults := built_in_job(composer, settings):
            given = composer.settings([*defaults, *settings])
            arguments = merged(defaults, arguments)
    if (
        "sweep" in given
        or hydra.sweeper.get("params")
        or any(setting.startswith("hydra/launcher=") for setting in settings)
    ):
        raise InputError(
            "sweep.*, hydra.sweeper.params and hydra/launcher act only in a sweep. Add -m."
        )
    return TypedJob(searchable(validate(Config, given)), arguments)


def _prepare_gate(arguments: Sequence[str]) -> TypedJob:
    if MULTIRUN & set(arguments):
        raise InputError(
            "-m: each text that is gated takes a look at the test split. To choose among several "
            "on held-out data first, give them to beatblind optimize as 'seeds=[a.md,b.md]'."
        )
    config = validate(Config, compose_config(arguments))
    if config.directive is None:
        raise InputError(
            "directive is not set. Add directive=<file>, the text to put through the gate."
        )
    return TypedJob(config, arguments)
