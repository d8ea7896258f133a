"""Worked examples as a text: JSON Lines, so that a diff shows one example to a line."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from directives.errors import InputError

_FORM = '{"user": "...", "assistant": "..."}'


@dataclass(frozen=True)
class WorkedExample:
    """`earlier` holds the role and the words of any turns before `user`, and `context` goes at the very start."""

    user: str
    assistant: str
    earlier: tuple[tuple[str, str], ...] = ()
    context: str = ""

    def turns(self) -> list[Mapping[str, Any]]:
        (role, first), *rest = [*self.earlier, ("user", self.user), ("assistant", self.assistant)]
        said = [(role, f"{self.context}\n\n{first}" if self.context else first), *rest]
        return [{"role": role, "content": content} for role, content in said]


def folded(prompt: str) -> str:
    """What two prompts share if they are the same task."""
    return " ".join(prompt.casefold().split())


def write_examples(examples: Iterable[WorkedExample]) -> str:
    lines = ({key: value for key, value in asdict(example).items() if value} for example in examples)
    return "\n".join(json.dumps(line, ensure_ascii=False) for line in lines)


@lru_cache(maxsize=64)
def read_examples(text: str) -> tuple[WorkedExample, ...]:
    return tuple(_read_line(line, number) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _read_line(line: str, number: int) -> WorkedExample:
    try:
        given = {key.lower(): value for key, value in json.loads(line).items()}
        earlier = tuple((role, words) for role, words in given.pop("earlier", ()))
        example = WorkedExample(**given, earlier=earlier)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"line {number} is no example. Write each on one line, as {_FORM}.") from error
    said = [example.user, example.assistant, *(words for _, words in earlier)]
    if not all(isinstance(words, str) and words.strip() for words in said) or not isinstance(example.context, str):
        raise InputError(f"line {number} has a turn that is empty or is not text. Put quotes around each: {_FORM}.")
    if any(role not in ("user", "assistant") for role, _ in earlier):
        raise InputError(f'line {number}: write each "earlier" turn as ["user", "..."] or ["assistant", "..."].')
    return example
