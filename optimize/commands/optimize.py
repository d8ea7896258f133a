"""`beatblind optimize` and `beatblind gate`."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.types import RunMode

from directives.errors import InputError
from optimize.cli.follow_up import follow_up
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config, composing, merged
from optimize.cli.shown import DRY_RUN, searchable, show_config
from optimize.commands.sweep.command import sweep
from optimize.execute import execute, plan
from optimize.job.config import Config, validate
from optimize.job.experiment import prepare
from optimize.state.events import PASSED
from optimize.state.journal import first_config, read_record
from optimize.views.terminal.console import console, say

SHOW = "--cfg"
_OF_ANY_JOB = {
    "model",
    "reflector",
    "search",
    "gate",
    "budget",
    "concurrency",
    "seed",
    "out",
    "dry_run",
}
MULTIRUN = {"-m", "--multirun", "hydra.mode=MULTIRUN"}


def optimize(arguments: Sequence[str]) -> int:
    with composing([one for one in arguments if one not in (SHOW, *MULTIRUN)]) as (
        composer,
        settings,
    ):
        if (
            MULTIRUN & set(arguments)
            or (hydra := composer.whole(settings).hydra).mode == RunMode.MULTIRUN
        ):
            return sweep(composer, settings, only_show=SHOW in arguments)
        given = composer.settings(settings)
        if "tune" in given:
            return sweep(composer, settings, only_show=SHOW in arguments)
        if _names_no_job(given):
            defaults = _default_job(validate(Config, given))
            given, arguments = (
                composer.settings([*defaults, *settings]),
                merged(defaults, arguments),
            )
    if (
        "sweep" in given
        or hydra.sweeper.get("params")
        or any(one.startswith("hydra/launcher=") for one in settings)
    ):
        raise InputError(
            "sweep.*, hydra.sweeper.params and hydra/launcher act only in a sweep. Add -m."
        )
    return _run(searchable(validate(Config, given)), arguments)


def gate(arguments: Sequence[str]) -> int:
    if MULTIRUN & set(arguments):
        raise InputError(
            "-m: each text that is gated takes a look at the test split. To choose among several on held-out data "
            "first, give them to beatblind optimize as 'seeds=[a.md,b.md]'."
        )
    config = validate(
        Config, compose_config([argument for argument in arguments if argument != SHOW])
    )
    if config.directive is None:
        raise InputError(
            "directive is not set. Add directive=<file>, the text to put through the gate."
        )
    return _run(config, arguments)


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


def _run(config: Config, arguments: Sequence[str]) -> int:
    to = console()
    if SHOW in arguments:
        show_config(to, config)
        return 0
    experiment = prepare(config)
    if config.dry_run:
        asyncio.run(plan(experiment, to))
        say(to, DRY_RUN)
        return 0
    result = asyncio.run(execute(experiment, to, console(stderr=True)))
    if command := follow_up(experiment.job, arguments, read_record(result.out), result.out):
        say(to, f"    {command}")
    return NOT_PROMOTED if config.gate.require and result.verdict not in PASSED else 0
