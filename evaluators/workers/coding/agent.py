"""A coding agent as a worker, read from its event stream.

Each attempt is a new conversation in a new folder.
"""

import asyncio
import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from typing import Literal

from directives.compose import paragraphs, text_of
from directives.digest import digest
from directives.errors import InputError
from evaluators.models.programs import quoted, run_program
from evaluators.models.usage import Price
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.functions import UserCodeError
from evaluators.tasks.task import Task
from evaluators.workers.agents.command import CommandAgent
from evaluators.workers.agents.reports import as_text
from evaluators.workers.coding.claude_code import CLAUDE_CODE
from evaluators.workers.coding.codex import CODEX
from evaluators.workers.coding.dialect import Dialect
from evaluators.workers.coding.opencode import OPENCODE
from evaluators.workers.coding.transcript import NOT_JSON, Transcript
from evaluators.workers.coding.workspace import StartingFolder, changes, snapshot
from evaluators.workers.trace import render_task

Stream = Literal["claude_code", "codex", "opencode"]
DIALECTS: dict[str, Dialect] = {"claude_code": CLAUDE_CODE, "codex": CODEX, "opencode": OPENCODE}
SHOWN_SHAPES = 8
VERSION = re.compile(r"^(?:[a-z-]+ )?v?((\d+)\.\d+\.\d+\S*)\s*$", re.MULTILINE)
SYSTEM_ROLES = ("system", "developer")

logger = logging.getLogger(__name__)


class CodingAgent:
    def __init__(
        self, command: Sequence[str], stream: Stream, folder: str, price: Price | None
    ) -> None:
        self._stream = stream
        self._dialect = DIALECTS[stream]
        self._price = price
        self._given = CommandAgent(command)
        self._program = _from_anywhere(command)
        self._command = self._dialect.complete(self._program)
        self._version_known = self._dialect.major_version is None
        self._asking_version = asyncio.Lock()
        self._start = StartingFolder(folder)
        self._warned: set[str] = set()

    @property
    def digest(self) -> str:
        return digest(self._given.digest, self._stream, self._start.digest)[:16]

    async def run(self, task: Task, texts: Mapping[str, str]) -> Attempt:
        prompt, system = _prompt_and_system(task, texts)
        async with self._asking_version:
            if not self._version_known:
                await self._require_version()
                self._version_known = True
        with TemporaryDirectory(prefix="beatblind-", ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch, "work")
            file = Path(scratch, "system.md")
            file.write_text(system, encoding="utf-8")
            await asyncio.to_thread(self._start.copy, task, folder)
            before = await asyncio.to_thread(snapshot, folder)
            given = self._dialect.hand_over(prompt, system, file)
            # opencode takes its folder from PWD, and would otherwise work in the user's own.
            variables = {"PWD": str(folder), **given.variables}
            ended = await run_program(
                [*self._command, *given.arguments], given.stdin, folder, variables
            )
            attempt = self._read(task, ended)
            state = await asyncio.to_thread(changes, folder, before)
        did_nothing = (
            attempt.status == "ok" and not attempt.output.strip() and not any(state.values())
        )
        return replace(attempt, state=state, status="empty" if did_nothing else attempt.status)

    async def _require_version(self) -> None:
        wanted = self._dialect.major_version
        program = self._dialect.program
        with TemporaryDirectory(prefix="beatblind-", ignore_cleanup_errors=True) as scratch:
            ended = await run_program(
                [*self._program, "--version"], "", Path(scratch), {"PWD": scratch}
            )
        if not (found := VERSION.search(ended.stdout.decode(errors="replace"))):
            self._warn(
                "The agent",
                f"printed no version for --version. See that it is {program} {wanted}.x.",
            )
        elif int(found[2]) != wanted:
            raise InputError(
                f"worker.command: this is {program} {found[1]:.40}, and only {wanted}.x is "
                "known to take the directive's system text. "
                f"Install {program} {wanted}.x, or name one in worker.command."
            )

    def _read(self, task: Task, ended: CompletedProcess[bytes]) -> Attempt:
        """Read the attempt from the agent's output.

        An attempt that its agent or service broke off stops the run. As an answer it would count
        against a text.
        """
        transcript = self._dialect.transcript(ended.stdout)
        what = f"The agent, on task {task.id},"
        if transcript.fault:
            raise UserCodeError(
                f"{what} failed before it could answer. "
                "See to its login, model and service, then run the same "
                f"command again.{quoted(transcript.fault)}"
            )
        attempt = transcript.attempt(self._price)
        # The exit status also tells of a limit, a refusal, or an error that the agent got over.
        crashed = (
            ended.returncode
            and attempt.status == "ok"
            and not (transcript.closed and attempt.output)
        )
        if crashed or not transcript.is_answered:
            complaint = ended.stderr or (
                ended.stdout if not transcript.turns and NOT_JSON in transcript.unknown else b""
            )
            raise UserCodeError(
                f"{what} exited with status {ended.returncode} before its {self._stream} stream "
                "was complete. See that worker.command runs by itself and fits worker.stream."
                f"{_not_understood(transcript)}{quoted(complaint.decode(errors='replace'))}"
            )
        if transcript.unknown:
            calls = (
                "may have made more tool calls than were read"
                if transcript.calls
                else "showed no tool call"
            )
            self._warn(
                what,
                f"{calls}. See that worker.stream={self._stream} fits its version."
                f"{_not_understood(transcript)}",
            )
        for caution in sorted(transcript.cautions):
            self._warn(what, caution)
        return attempt

    def _warn(self, what: str, caution: str) -> None:
        if caution not in self._warned:
            self._warned.add(caution)
            logger.warning("Warning: %s %s", what, caution)


def _not_understood(transcript: Transcript) -> str:
    shapes = sorted(transcript.unknown)
    more = f"; and {len(shapes) - SHOWN_SHAPES} more" if len(shapes) > SHOWN_SHAPES else ""
    return f" Not understood: {'; '.join(shapes[:SHOWN_SHAPES])}{more}." if shapes else ""


def _from_anywhere(command: Sequence[str]) -> list[str]:
    """The program and the files that it names, by whole paths, since it runs in another folder."""
    program = Path(shutil.which(command[0]) or command[0]).absolute()
    # Unlike Path, os.path takes a word of any length.
    files = {word for word in command if Path(word).suffix and os.path.isfile(word)}  # noqa: PTH113
    return [
        str(program),
        *(str(Path(word).absolute()) if word in files else word for word in command[1:]),
    ]


def _prompt_and_system(task: Task, texts: Mapping[str, str]) -> tuple[str, str]:
    """The one prompt and one system text that a coding agent takes.

    A task's earlier turns are written into the prompt.
    """
    parts = [
        part
        for message in task.messages
        if isinstance(message.get("content"), list)
        for part in message["content"]
    ]
    if any("text" not in part for part in parts):
        raise InputError(
            f"Task {task.id} holds more than text, which a coding agent is not sent. "
            "Use worker.folder."
        )
    task_instructions = [
        text_of(message) for message in task.messages if message["role"] in SYSTEM_ROLES
    ]
    talk = tuple(message for message in task.messages if message["role"] not in SYSTEM_ROLES)
    return as_text(render_task(Task(task.id, talk, task.fields))), as_text(
        paragraphs(*texts.values(), *task_instructions)
    )
