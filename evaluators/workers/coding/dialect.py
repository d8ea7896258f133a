"""How one coding agent is started, and how it is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from directives.errors import InputError
from evaluators.workers.coding.transcript import Transcript


@dataclass(frozen=True, slots=True)
class Handover:
    """How one attempt's texts reach the program."""

    stdin: str
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Dialect:
    program: str
    subcommand: str
    flags: Mapping[str, Sequence[str]]  # each with its values, and added unless the command has it
    # They would carry a conversation or a folder over, or displace the system text.
    refused: Sequence[str]
    # From the prompt, the system text, and a file that holds it.
    hand_over: Callable[[str, str, Path], Handover]
    transcript: type[Transcript]
    major_version: int | None = None  # set if no other is known to take the system text

    def complete(self, command: Sequence[str]) -> list[str]:
        """The user's command, with the options that make it print events.

        A wrapper's own options come before the program.
        """
        named = [at for at, word in enumerate(command) if Path(word).name == self.program]
        start = named[0] + 1 if named else len(command)
        # Where the program is not named, a short option may be the wrapper's, as in sh -c.
        options = [
            word
            for at, word in enumerate(command)
            if at >= start or (not named and word.startswith("--"))
        ]
        given = {word.partition("=")[0] for word in options}
        if refused := sorted(given.intersection(self.refused)):
            raise InputError(
                f"worker.command: {refused[0]} cannot be used, because every attempt gets a new "
                "conversation, a new folder and the directive's own system text. Remove it."
            )
        subcommand = (
            [self.subcommand]
            if self.subcommand and self.subcommand not in (options or command)
            else []
        )
        flags = [
            word
            for flag, values in self.flags.items()
            if flag not in given
            for word in (flag, *values)
        ]
        return [*command[:start], *subcommand, *command[start:], *flags]
