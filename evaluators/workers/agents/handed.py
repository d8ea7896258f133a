"""What an agent is handed: its task, and its texts."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass
from typing import Any

from directives.compose import Message, paragraphs, text_of
from directives.errors import InputError, did_you_mean
from directives.surfaces import placed
from evaluators.tasks.task import Task

_LABELS = {"user": "Task", "assistant": "Reply"}


@dataclass(frozen=True)
class HandedTask(Task):
    """A task as an agent receives it.

    `messages` hold the worked examples as turns. `prompt` holds them too, for an agent that reads
    nothing else.
    """

    examples: tuple[Message, ...] = ()

    @property
    def prompt(self) -> str:
        if not self.examples:
            return super().prompt
        shown = (f"{_LABELS[turn['role']]}: {text_of(turn)}" for turn in self.examples)
        return paragraphs("# Worked examples", *shown, "# Your task", super().prompt)


class UnknownTextError(InputError, KeyError):
    __str__ = InputError.__str__


class Texts(dict[str, str]):
    """The texts that an agent is handed, with a record of those it read.

    `read` holds the keys that were looked up. To go through the texts is to read them all.

    A control has no analyst or refine text. Looking one up gives "", so that an agent need not test
    for it first.
    """

    def __init__(self, texts: Mapping[str, str] | None = None) -> None:
        super().__init__(texts or {})
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> str:
        self.read.add(key)
        return super().__getitem__(key)

    def __missing__(self, key: str) -> str:
        if key not in placed("retry"):
            raise UnknownTextError(
                f'The agent read texts["{key}"], and there is no such text.'
                f"{did_you_mean(str(key), self.keys())} Add it to base, which has: "
                f"{', '.join(self.keys())}."
            )
        return ""

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def __iter__(self) -> Iterator[str]:
        self.read.update(self.keys())
        return super().__iter__()

    def items(self) -> ItemsView[str, str]:  # type: ignore[override]
        self.read.update(self.keys())
        return super().items()

    def values(self) -> ValuesView[str]:  # type: ignore[override]
        self.read.update(self.keys())
        return super().values()

    def __reduce__(self) -> tuple[Any, ...]:
        return Texts, (dict(self),)
