"""`beatblind optimize` and `beatblind gate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from rich.console import Console

from directives.errors import InputError
from optimize.cli.follow_up import follow_up
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config, composing, merged
from optimize.cli.running import run_from_arguments
from optimize.commands.sweep.command import SweepJob, searchable
from optimize.job.config import Config, validate
from optimize.main_job import MainJob
from optimize.runner import Command, Ending, Output
from optimize.state.events import PASSED, Plan
from optimize.state.journal import first_config, read_record
from optimize.views.result import Result
from optimize.views.terminal.console import say

_OF_ANY_JOB = {
    "model",
    "reflector",
    "teacher",
    "search",
    "gate",
    "budget",
    "concurrency",
    "seed",
    "out",
    "dry_run",
    "tasks_per_month",
}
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
        hydra = composer.whole(settings).hydra
        if hydra.mode == RunMode.MULTIRUN:
            return SweepJob(composer, settings)
        given = composer.settings(settings)
        if "tune" in given:
            return SweepJob(composer, settings)
        if _names_no_job(given):
            defaults = _default_job(validate(Config, given))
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
            "-m: each text that is gated takes a look at the test split. To choose among several on held-out data "
            "first, give them to beatblind optimize as 'seeds=[a.md,b.md]'."
        )
    config = validate(Config, compose_config(arguments))
    if config.directive is None:
        raise InputError(
            "directive is not set. Add directive=<file>, the text to put through the gate."
        )
    return TypedJob(config, arguments)


def _names_no_job(given: Mapping[str, Any]) -> bool:
    """A run that began on the demo's tasks goes on with them."""
    earlier = first_config(Path(str(given["out"]))) if given.get("out") else {}
    return given.keys() <= _OF_ANY_JOB and earlier.get("data", {}).get("kind") != "demo"


def _default_job(models: Config) -> list[str]:
    settings = ["preset=meetings"]
    if models.model.provider == "local":
        settings.append(
            "model.max_tokens=12"
        )  # room for any right answer; the model is slow, and rambles
        settings.append(
            "gate.repeats=1"
        )  # rounds would take it twice as long, and this gain needs none
    if models.reflector.provider == "local" and not models.search.proposer:
        settings.append(
            "surface=examples"
        )  # its rewrites are nonsense, which can win by luck beside good examples
    return settings
