"""What several commands say before they start."""

import yaml
from rich.console import Console

from directives.errors import InputError
from optimize.job.config import Config
from optimize.views.terminal.console import say

DRY_RUN = "This was a dry run: no model was called, and nothing was written."


def show_config(to: Console, config: Config, **sections: object) -> None:
    say(
        to,
        yaml.safe_dump(
            {**config.model_dump(mode="json", by_alias=True), **sections}, sort_keys=False
        ).rstrip(),
    )


def searchable(config: Config) -> Config:
    if config.directive is not None:
        raise InputError(
            "directive: it names a text to test with no search. Use beatblind gate, or give it as seeds=."
        )
    return config
