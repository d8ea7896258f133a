"""A task and its answer key, as separate types: what is handed a Task cannot reach the Key."""

import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from directives.compose import Message, text_of
from directives.digest import digest
from directives.errors import InputError
from directives.tools import Tool
from evaluators.tasks.files.cells import unpacked
from evaluators.tasks.paths import follow

HASH_VERSION = 1
ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass(frozen=True, slots=True)
class Task:
    """What a worker, analyst or check may see.

    `hash` covers the messages as the data gives them, with case and spacing folded. Where an old
    system prompt was taken out of `messages`, those are in `logged`.
    """

    id: str
    messages: tuple[Message, ...]
    fields: Mapping[str, Any] = field(default_factory=dict)
    logged: tuple[Message, ...] = field(default=(), repr=False)
    tools: tuple[Tool, ...] = ()  # offered to a model that has none of its own, and never run
    hash: str = field(init=False)

    def __post_init__(self) -> None:
        given = self.logged or self.messages
        content = [(message["role"], _normalized(message)) for message in given]
        object.__setattr__(self, "hash", digest(HASH_VERSION, content))
        if not self.id:
            object.__setattr__(self, "id", f"t-{self.hash[:10]}")

    @property
    def prompt(self) -> str:
        """The text of the last user message."""
        return next(
            text_of(message) for message in reversed(self.messages) if message["role"] == "user"
        )


@dataclass(frozen=True, slots=True)
class Key:
    """What only a judge may see: the answer as text, and the hidden columns.

    Where `answer` was taken out of a list or an object, `written` is the whole of that.
    """

    answer: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    written: str = ""
    is_number: bool = False  # the file stored it as one
    is_model_labelled: bool = False  # a teacher wrote it

    @property
    def shown(self) -> str:
        """The key as a reflector is shown it.

        A list may be wanted whole, and its first item would teach a reply to leave out the rest.
        """
        listed = unpacked(self.written)
        is_list = (
            isinstance(listed, list)
            and len(listed) > 1
            and all(isinstance(member, str) for member in listed)
        )
        return self.written if is_list and self.answer in listed else self.answer


@dataclass(frozen=True, slots=True)
class Example:
    """A task with its key. Tasks of one family count once in the statistics.

    Near copies share a `likeness`. Where they joined several families into this one,
    `joined_from` is the one that this task had before, and `relatives` has the task hashes of all.
    For a task of a separate test file, it also has those of its family in the main file.
    A shared story joins families too, but moves no task: `dealt_with` is then the earlier family.
    """

    task: Task
    key: Key
    family: str
    place: str = ""
    likeness: str = ""
    joined_from: str = ""
    relatives: frozenset[str] = frozenset()
    dealt_with: str = ""

    @property
    def dealt_family(self) -> str:
        """The family that decides its split."""
        return self.dealt_with or self.family

    @property
    def declared_family(self) -> str:
        """The family that duplicates and `data.family` alone give it."""
        return self.joined_from or self.family


def find_field(fields: Mapping[str, Any], column: str) -> Any:
    """What a column's name or a dotted path leads to, in any case and spacing, or None."""
    return follow(fields, column)


def to_messages(prompt: str | Sequence[Message]) -> tuple[Message, ...]:
    """A prompt as checked chat messages. A string is one user message."""
    if isinstance(prompt, str):
        return ({"role": "user", "content": prompt},)
    for message in prompt:
        if (
            not isinstance(message, Mapping)
            or message.get("role") not in ROLES
            or not _is_content(message)
        ):
            raise InputError(
                f'each chat message needs a "content" and a "role" ({", ".join(ROLES)}). '
                "Fix the list."
            )
    if not any(message["role"] == "user" and message.get("content") for message in prompt):
        raise InputError('the chat has no "user" message with content. Add one.')
    return tuple(dict(message) for message in prompt)


def _is_content(message: Message) -> bool:
    content = message.get("content")
    if isinstance(content, list):
        return all(
            isinstance(part, Mapping) and isinstance(part.get("text", ""), str) for part in content
        )
    return isinstance(content, str) or (content is None and "tool_calls" in message)


def _normalized(message: Message) -> str:
    content = message.get("content")
    text = (
        content
        if isinstance(content, str)
        else json.dumps(content, sort_keys=True, ensure_ascii=False)
    )
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
