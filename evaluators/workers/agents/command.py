"""An agent that is a program: one JSON request on its standard input, one report on its standard output."""

import asyncio
import hashlib
import json
import os
import shutil
import signal
from asyncio.subprocess import PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess

from directives.digest import digest
from directives.errors import InputError
from evaluators.models.config import SECRET_ENDINGS
from evaluators.scoring.functions import UserCodeError
from evaluators.tasks.task import Task

FORMAT = 1
SHOWN_ERROR_CHARACTERS = 600
# Other files among the arguments may be logs, which change with every run.
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".r", ".jl", ".go", ".jar")


class CommandAgent:
    """It is the user's own program, so it runs with their environment. No shell reads the command."""

    def __init__(self, command: Sequence[str]) -> None:
        if shutil.which(command[0]) is None:
            raise InputError(f'worker.command: "{command[0]}" is no program that can be run. Check its path and mode.')
        self.command = tuple(command)

    @property
    def digest(self) -> str:
        """Of the command and of the scripts that it names."""
        program, *arguments = map(Path, self.command)
        files = [program] * (os.sep in self.command[0]) + [one for one in arguments if one.suffix.lower() in _SCRIPTS]
        contents = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file()]
        return digest(self.command, contents)[:16]

    async def run(self, task: Task, texts: Mapping[str, str], temperature: float) -> object:
        shown = {"id": task.id, "prompt": task.prompt, "messages": task.messages, "fields": task.fields}
        request = json.dumps({"format": FORMAT, "task": shown, "texts": texts, "temperature": temperature}, default=str)
        ended = await run_program(self.command, f"{request}\n")
        if ended.returncode:
            raise UserCodeError(
                f"The agent, on task {task.id}, exited with status {ended.returncode}. "
                f"Fix it and run again.{quoted(ended.stderr.decode(errors='replace'))}"
            )
        return _report(ended.stdout.decode(errors="replace").strip())


async def run_program(
    command: Sequence[str], given: str, folder: Path | None = None, variables: Mapping[str, str] | None = None
) -> CompletedProcess[bytes]:
    """`given` is its standard input. Its process group ends with it, also when the caller is cancelled."""
    environment = {**os.environ, **(variables or {})}
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=folder, env=environment, start_new_session=True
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
    said = without_keys(complaint).strip()[-SHOWN_ERROR_CHARACTERS:]
    return said and f" It said:\n{said}"


def without_keys(text: str) -> str:
    for name, value in os.environ.items():
        if name.endswith(SECRET_ENDINGS) and len(value) >= 8:
            text = text.replace(value, f"${name}")
    return text


def _report(printed: str) -> object:
    """The whole output or its last line, if that is a report. Any other output is the answer itself."""
    for text in (printed, printed.rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            if isinstance(report := json.loads(text), dict) and report.keys() & {"output", "usage"}:
                return report
    return printed
