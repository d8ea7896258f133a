"""Runs a user's own program with their environment and no shell, never showing their keys."""

import asyncio
import hashlib
import os
import shlex
import shutil
import signal
from asyncio.subprocess import PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess
from typing import Annotated, Any

from pydantic import BeforeValidator

from directives.credentials import without_variables
from directives.digest import digest
from directives.errors import InputError

SHOWN_ERROR_CHARACTERS = 600
# Other files among the arguments may be logs, which change with every run.
_SCRIPTS = (
    ".py",
    ".sh",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".rb",
    ".pl",
    ".php",
    ".lua",
    ".r",
    ".jl",
    ".go",
    ".jar",
)


def command_words(given: Any) -> list[str]:
    """The words of a command. A string is split as a shell would split it."""
    if isinstance(given, str):
        return shlex.split(given)
    return [str(word) for word in (given if isinstance(given, list | tuple) else [given])]


Command = Annotated[tuple[str, ...], BeforeValidator(command_words)]


def require_program(command: Sequence[str], setting: str) -> None:
    if shutil.which(command[0]) is None:
        raise InputError(
            f'{setting}: "{command[0]}" is no program that can be run. Check its path and mode.'
        )


def command_name(command: Sequence[str]) -> str:
    """A short name of the command, for a person to read."""
    return " ".join(Path(word).name for word in command)[:80]


def command_digest(command: Sequence[str]) -> str:
    """Of the command and of the scripts that it names."""
    contents = [hashlib.sha256(file.read_bytes()).hexdigest() for file in command_files(command)]
    return digest(tuple(command), contents)[:16]


def command_files(command: Sequence[str]) -> list[Path]:
    program, *arguments = map(Path, command)
    files = [program] if os.sep in command[0] else []
    files += [argument for argument in arguments if argument.suffix.lower() in _SCRIPTS]
    return [file for file in files if file.is_file()]


async def run_program(
    command: Sequence[str],
    given: str,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> CompletedProcess[bytes]:
    """Run a program with `given` as its standard input.

    Its process group ends with it, also when the caller is cancelled.
    """
    environment = {**os.environ, **(variables or {})}
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        cwd=folder,
        env=environment,
        start_new_session=True,
    )
    try:
        out, errors = await process.communicate(given.encode(errors="replace"))
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        status = await process.wait()
    return CompletedProcess(command, status, out, errors)


def quoted(complaint: str) -> str:
    """The end of a program's complaint, to follow an error message."""
    said = without_variables(complaint).strip()[-SHOWN_ERROR_CHARACTERS:]
    return said and f" It said:\n{said}"
