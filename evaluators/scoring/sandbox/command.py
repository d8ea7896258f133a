"""A command as a check: its exit status is the score, and its output the feedback."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from directives.errors import InputError
from evaluators.scoring.attempt import Score
from evaluators.scoring.sandbox import visible
from evaluators.scoring.sandbox.process import Sandbox
from evaluators.tasks.task import Task

TASK_FILE = "task.json"
MAX_OUTPUT_SHOWN = 4000


class Command:
    """The reply is written to `file` and to standard input. It is never part of the command."""

    def __init__(
        self, words: Sequence[str], file: str, files: Mapping[str, str], sandbox: Sandbox
    ) -> None:
        self._file = file
        self._files = files
        self._sandbox = sandbox
        self._name = Path(words[0]).name
        self._words = [self._program(words[0]), *words[1:]]
        # A script that the command cannot find would fail every reply without a word.
        for script in map(Path, words[1:2]):
            is_shown = script.is_absolute() and (
                not sandbox.isolated or visible.shows(script, sandbox.readable)
            )
            is_file = os.path.isfile(script)  # noqa: PTH113
            if is_file and not is_shown and not self._is_given(str(script)):
                raise self._not_given(script)

    async def run(self, task: Task, reply: str) -> Score:
        about = json.dumps({"id": task.id, "prompt": task.prompt, "fields": dict(task.fields)})
        outcome = await self._sandbox.run(
            self._words, {**self._files, TASK_FILE: about, self._file: reply}, reply
        )
        if not outcome.fault:
            return Score(1.0)
        output = outcome.output.strip()
        half = MAX_OUTPUT_SHOWN // 2
        if len(output) > MAX_OUTPUT_SHOWN:
            output = f"{output[:half]}\n[... trimmed ...]\n{output[-half:]}"
        return Score(0.0, f"{self._name} {outcome.fault}.\n{output}".strip())

    def _program(self, name: str) -> str:
        if name in ("python", "python3"):
            return sys.executable
        if os.path.normpath(name) == self._file:
            raise InputError(
                "check.command: start it with the program that runs the reply, as "
                f"in sh {self._file}."
            )
        if self._is_given(name):
            return f"./{Path(name)}"
        if not Path(name).is_absolute() and "/" in name and Path(name).is_file():
            raise self._not_given(Path(name))
        if not (found := shutil.which(name)):
            raise InputError(
                f'check.command: there is no program "{name}". Install it, or give its whole path.'
            )
        return str(Path(found).absolute())

    def _is_given(self, name: str) -> bool:
        return os.path.normpath(name) in (*self._files, self._file, TASK_FILE)

    def _not_given(self, script: Path) -> InputError:
        return InputError(
            f"check.command runs in a scratch folder, which does not hold {script}. "
            f"Add check.files={script}, and call it ./{script.name} in the command."
        )
