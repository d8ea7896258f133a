"""The one runner of commands, from the command line and from Python.

A command says how it plans and runs. The runner owns the dry run, the progress lines, the file of
figures and MLflow, so that these behave alike in all commands.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from rich.console import Console

from directives.stored import write_json
from optimize.state.events import Plan
from optimize.state.journal import Journal
from optimize.views.mlflow.watchdog import unless_frozen
from optimize.views.terminal.console import console, say
from optimize.views.terminal.progress import progress_lines
from optimize.views.viewing import Tracking, harmless, tracking

DRY_RUN = "This was a dry run: no model was called, and nothing was written."

Planned = TypeVar("Planned")
Outcome = TypeVar("Outcome")


class CommandConfig(Protocol):
    @property
    def dry_run(self) -> bool: ...

    def model_dump(self, *, mode: str, by_alias: bool) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Figures:
    """The content of a JSON file, and the version of its format."""

    path: Path
    content: dict[str, Any]
    version: int

    def write(self) -> None:
        with harmless(f"Writing {self.path}"):
            write_json(self.path, self.content, version=self.version)


@dataclass(frozen=True)
class Ending(Generic[Outcome]):
    """How a command ended. `show` prints its summary, and `log` finishes its runs in MLflow."""

    outcome: Outcome
    figures: Figures | None = None
    show: Callable[[Console], None] | None = None
    log: Callable[[], None] | None = None


@dataclass(frozen=True)
class Output:
    """`to` gets the plan and the summary, and `progress` what comes between."""

    to: Console
    progress: Console | None

    @classmethod
    def for_python(cls, *, quiet: bool) -> "Output":
        if quiet:
            return cls(Console(quiet=True), progress=None)
        to = console()  # a notebook shows the error stream as a fault
        return cls(to, progress=to)

    def show_progress(self, journal: Journal, job: str, plan: Plan) -> None:
        if self.progress:
            journal.listeners.append(progress_lines(self.progress, job, journal.record, plan))

    @contextmanager
    def following(
        self, journal: Journal, job: str, plan: Plan, tracker: type[Tracking]
    ) -> Iterator[Tracking | None]:
        """Show the progress of the work inside, and open its run in MLflow, if that can be had."""
        self.show_progress(journal, job, plan)
        with tracking(journal, tracker) as opened:
            yield opened

    def end(self, ending: Ending[Any]) -> None:
        """No view can fail a command. MLflow comes last, so that no result waits for a server."""
        if ending.figures:
            ending.figures.write()
        with harmless("The summary"):
            if ending.show:
                ending.show(self.to)
            if ending.figures:
                runs = "    Runs: beatblind ui" if ending.log else ""
                say(self.to, f"All figures: {ending.figures.path}{runs}")
        if ending.log:
            with harmless("MLflow"):
                unless_frozen(ending.log)


class Command(ABC, Generic[Planned, Outcome]):
    """A command with its validated `config`. It reads its data when it plans, if not before."""

    config: CommandConfig

    def settings(self) -> dict[str, Any]:
        """Every key with its value."""
        return self.config.model_dump(mode="json", by_alias=True)

    def settings_comment(self) -> str:
        return ""

    @abstractmethod
    def plan(self, to: Console) -> Planned:
        """Find any bad input, and say what will be done. It calls no model and writes nothing."""

    @abstractmethod
    def run(self, plan: Planned, output: Output) -> Ending[Outcome]: ...

    def exit_status(self, outcome: Outcome) -> int:
        return 0


def run_command(
    command: Command[Planned, Outcome], output: Output
) -> tuple[Planned, Ending[Outcome] | None]:
    """Plan the command and run it. A dry run has a plan and no ending."""
    plan = command.plan(output.to)
    if command.config.dry_run:
        say(output.to, DRY_RUN)
        return plan, None
    ending = command.run(plan, output)
    output.end(ending)
    return plan, ending
