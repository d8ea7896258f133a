"""Worked examples as a text: JSON Lines, so that a diff shows one example to a line.

A first line of `{"nearest": 4}` makes the text a pool: a task is sent only the 4 most like it.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from directives.digest import digest
from directives.errors import InputError
from directives.tools import NOT_RUN, calls_in_text

INSTRUCTING_ROLES = ("system", "developer")
DEFAULT_NEAREST = 4
_POOL_LINE = re.compile(r'\s*\{\s*"nearest"\s*:([^\n]*)\}[^\S\n]*(?:\n|\Z)')
_FORM = '{"user": "...", "assistant": "..."}'


class Question(NamedTuple):
    """What a chat asks, in any case and spacing: its own instructions and its user turns."""

    instructions: str
    turns: tuple[str, ...]

    @classmethod
    def of(cls, chat: Iterable[tuple[str, str]]) -> "Question":
        said = [(role, " ".join(words.casefold().split())) for role, words in chat]
        instructions = " ".join(words for role, words in said if role in INSTRUCTING_ROLES)
        return cls(instructions, tuple(words for role, words in said if role == "user"))


@dataclass(frozen=True)
class WorkedExample:
    """A question with its answer, shown to the model as turns of a chat.

    `earlier` holds the role and the words of any turns before `user`, and `context` goes at the
    very start.

    `fields` holds the name and the words of each column that a template needs to lay `user` out as
    it does a task. In a pool, examples of one `family` are not shown to each other. It is never
    sent.
    """

    user: str
    assistant: str
    earlier: tuple[tuple[str, str], ...] = ()
    context: str = ""
    fields: tuple[tuple[str, str], ...] = ()
    family: str = ""
    is_call: bool = False  # `assistant` lists calls of tools, and they are shown as calls

    @cached_property
    def question(self) -> Question:
        return Question.of([*self.earlier, ("user", self.user)])

    def gives_away(self, task: Question) -> bool:
        """Whether it is that task, or a longer chat that begins with it."""
        question = self.question
        return question.turns[: len(task.turns)] == task.turns and question.instructions in (
            "",
            task.instructions,
        )

    def turns(self) -> list[Mapping[str, Any]]:
        return [*self.asking_turns(), *self._answering_turns()]

    def _answering_turns(self) -> list[Mapping[str, Any]]:
        if not self.is_call:
            return [{"role": "assistant", "content": self.assistant}]
        calls = [
            call._replace(id=digest(self.question, self.context, self.assistant, number)[:9])
            for number, call in enumerate(calls_in_text(self.assistant) or ())
        ]
        return [
            {"role": "assistant", "content": "", "tool_calls": [call.as_sent() for call in calls]},
            *({"role": "tool", "tool_call_id": call.id, "content": NOT_RUN} for call in calls),
        ]

    def asking_turns(self) -> list[Mapping[str, Any]]:
        """The turns that ask the example's question.

        A system message may not stand in the middle of a chat, so its words open the first turn.
        """
        said = [*self.earlier, ("user", self.user)]
        opening = [self.context, *(words for role, words in said if role in INSTRUCTING_ROLES)]
        turns = [
            {"role": role, "content": words}
            for role, words in said
            if role not in INSTRUCTING_ROLES
        ]
        return [
            {**turns[0], "content": "\n\n".join(filter(None, [*opening, turns[0]["content"]]))},
            *turns[1:],
        ]


def write_examples(examples: Iterable[WorkedExample], nearest: int = 0) -> str:
    """Write examples as text. With `nearest`, they are a pool from which so many are sent."""
    lines = [
        {key: value for key, value in asdict(example).items() if value} for example in examples
    ]
    header = [{"nearest": nearest}] if nearest and lines else []
    return "\n".join(json.dumps(line, ensure_ascii=False) for line in [*header, *lines])


@lru_cache(maxsize=64)
def read_examples(text: str) -> tuple[WorkedExample, ...]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if _POOL_LINE.match(text):
        del lines[0]
    return tuple(_read_line(line, number) for number, line in lines)


def nearest_count(surface: str, text: str) -> int:
    """How many of a pool's examples a task is sent. It is 0 for fixed examples, which all go."""
    header = _POOL_LINE.match(text)
    if header is None:
        return DEFAULT_NEAREST if surface == "nearest" else 0
    count = header[1].strip()
    if not count.isdecimal() or int(count) < 1:
        raise InputError(
            f"the first line asks for the nearest {count:.20} examples. "
            'Give a whole number of 1 or more, alone, as in {"nearest": 4}.'
        )
    return int(count)


def _read_line(line: str, number: int) -> WorkedExample:
    try:
        given = {key.lower(): value for key, value in json.loads(line).items()}
        earlier = tuple((role, words) for role, words in given.pop("earlier", ()))
        fields = tuple((str(name), str(words)) for name, words in given.pop("fields", ()))
        example = WorkedExample(**given, earlier=earlier, fields=fields)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"line {number} is no example. Write each on one line, as {_FORM}."
        ) from error
    said = [example.user, example.assistant, *(words for _, words in earlier)]
    if (
        not all(isinstance(words, str) and words.strip() for words in said)
        or not isinstance(example.context, str)
        or not isinstance(example.family, str)
    ):
        raise InputError(
            f"line {number} has a turn that is empty or is not text. "
            f"Put quotes around each: {_FORM}."
        )
    if example.is_call and not calls_in_text(example.assistant):
        raise InputError(
            f'line {number}: with "is_call", "assistant" is the text of a JSON list of calls, '
            'each with a "name" and "arguments". Correct it.'
        )
    if any(role not in ("user", "assistant", *INSTRUCTING_ROLES) for role, _ in earlier):
        raise InputError(
            f'line {number}: write each "earlier" turn as ["user", "..."] or ["assistant", "..."].'
        )
    return example
