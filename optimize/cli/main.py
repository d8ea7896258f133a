"""The `beatblind` command. It imports a command's code only to run it, so that help is instant."""

import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from directives.credentials import masked_text, refuse_credentials
from directives.errors import BeatblindError, InputError, did_you_mean
from directives.registry import QUIET
from optimize.cli.help import COMMANDS, command_help, main_help
from optimize.views.terminal.streams import print_any_text
from optimize.views.text import printable

FAILED = 1
BAD_INPUT = 2
NOT_PROMOTED = 3
INTERRUPTED = 130
_MAY_EXIT = ("argparse", "rich.console")  # for help or bad usage, and when a pipe closes


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        _restart_in_utf8()
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # SIGTERM takes the path of Ctrl-C, which asyncio turns into an orderly cancellation.
    signal.signal(signal.SIGTERM, _as_interrupt)
    print_any_text()
    for variable, value in QUIET.items():  # a file of scorers imports MLflow before beatblind does
        os.environ.setdefault(variable, value)
    try:
        return _dispatch(name, rest)
    except (BeatblindError, OSError) as error:
        print(f"Error: {printable(masked_text(str(error)))}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return INTERRUPTED
    except SystemExit as error:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in _MAY_EXIT:
            raise
        place = f"{frame.f_code.co_filename}, line {line}"
        print(
            f"Error: {place}, called sys.exit before the work was done. Return or raise instead.",
            file=sys.stderr,
        )
        return FAILED


def _restart_in_utf8() -> None:
    """In ASCII, an accent in an argument would make a pattern or a column's name match nothing."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, "PYTHONUTF8": "1"}
        )


def _dispatch(name: str, arguments: list[str]) -> int:
    wants_help = {"-h", "--help"} & set(arguments)
    if name in ("-h", "--help", "help"):
        print(main_help())
    elif name == "--version":
        print("beatblind", importlib.import_module("importlib.metadata").version("beatblind"))
    elif name not in COMMANDS:
        raise InputError(
            f'there is no command "{name}".{did_you_mean(name, COMMANDS)} See beatblind --help.'
        )
    elif wants_help and COMMANDS[name].usage:
        print(command_help(name))
    else:
        # Arguments are repeated in next steps, labels and manifests, even those that are
        # overridden.
        for key, equals, value in (argument.partition("=") for argument in arguments):
            if equals:
                refuse_credentials({key.lstrip("+~"): value})
        where, _, function = COMMANDS[name].entry.partition(":")
        module = importlib.import_module(f"optimize.commands.{where}")
        if not (wants_help and hasattr(module, "HELP")):
            return int(getattr(module, function)(arguments))
        print(module.HELP)
    return 0


def _as_interrupt(number: int, frame: object) -> None:
    handler = signal.getsignal(signal.SIGINT)
    # A background process may have been started with SIGINT ignored.
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, None)


if __name__ == "__main__":
    sys.exit(main())
