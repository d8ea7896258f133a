"""An agent that is a program: it reads one JSON request on stdin and prints one report."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from evaluators.models.programs import command_digest, quoted, require_program, run_program
from evaluators.scoring.functions import UserCodeError
from evaluators.tasks.task import Task

FORMAT = 1


class CommandAgent:
    """Runs the user's own program, with their environment and through no shell."""

    def __init__(self, command: Sequence[str]) -> None:
        require_program(command, "worker.command")
        self.command = tuple(command)

    @property
    def digest(self) -> str:
        return command_digest(self.command)

    async def run(self, task: Task, texts: Mapping[str, str], temperature: float) -> object:
        shown = {
            "id": task.id,
            "prompt": task.prompt,
            "messages": task.messages,
            "fields": task.fields,
        }
        request = json.dumps(
            {"format": FORMAT, "task": shown, "texts": texts, "temperature": temperature},
            default=str,
        )
        ended = await run_program(self.command, f"{request}\n")
        if ended.returncode:
            raise UserCodeError(
                f"The agent, on task {task.id}, exited with status {ended.returncode}. "
                f"Fix it and run again.{quoted(ended.stderr.decode(errors='replace'))}"
            )
        return _report(ended.stdout.decode(errors="replace").strip())


def _report(printed: str) -> object:
    """Read a report from the whole output or its last line. Any other output is the answer."""
    for text in (printed, printed.rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            if isinstance(report := json.loads(text), dict) and report.keys() & {"output", "usage"}:
                return report
    return printed
