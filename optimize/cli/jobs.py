"""`beatblind optimize` and `beatblind gate`."""

import asyncio
from collections.abc import Sequence

import yaml

from directives.errors import InputError
from optimize.cli.main import NOT_PROMOTED
from optimize.cli.overrides import compose_config
from optimize.execute import execute, plan
from optimize.jobs.config import Config, validate
from optimize.jobs.experiment import prepare
from optimize.views.terminal import console, say


def optimize(arguments: Sequence[str]) -> int:
    config = _config(arguments)
    if config.directive is not None:
        raise InputError("directive: it names a text to test with no search. Use beatblind gate, or give it as seeds=.")
    return _run(config, arguments)


def gate(arguments: Sequence[str]) -> int:
    config = _config(arguments)
    if config.directive is None:
        raise InputError("directive is not set. Add directive=<file>, the text to put through the gate.")
    return _run(config, arguments)


def _config(arguments: Sequence[str]) -> Config:
    return validate(Config, compose_config([argument for argument in arguments if argument != "--cfg"]))


def _run(config: Config, arguments: Sequence[str]) -> int:
    to = console()
    if "--cfg" in arguments:
        say(to, yaml.safe_dump(config.model_dump(mode="json", by_alias=True), sort_keys=False).rstrip())
        return 0
    experiment = prepare(config)
    if config.dry_run:
        asyncio.run(plan(experiment, to))
        say(to, "This was a dry run: no model was called, and nothing was written.")
        return 0
    result = asyncio.run(execute(experiment, to, console(stderr=True)))
    return NOT_PROMOTED if config.gate.require and result.verdict != "promoted" else 0
