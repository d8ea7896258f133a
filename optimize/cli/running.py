"""Running a command from its arguments: `--cfg`, the two streams, and the exit status."""

from collections.abc import Callable, Sequence
from typing import Any

import yaml

from optimize.runner import Command, Output, run_command
from optimize.views.terminal.console import console, say

SHOW_CONFIG = "--cfg"


def run_from_arguments(
    prepare: Callable[[list[str]], Command[Any, Any]], arguments: Sequence[str]
) -> int:
    """Return the exit status of the command that `prepare` makes of the arguments."""
    command = prepare([argument for argument in arguments if argument != SHOW_CONFIG])
    if SHOW_CONFIG in arguments:
        settings = yaml.safe_dump(command.settings(), sort_keys=False)
        say(console(), command.settings_comment() + settings.rstrip())
        return 0
    _, ending = run_command(command, Output(console(), progress=console(stderr=True)))
    return command.exit_status(ending.outcome) if ending else 0
