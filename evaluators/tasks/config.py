"""Where the tasks are, and which columns mean what."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PlainSerializer,
    field_validator,
    model_validator,
)

from directives.decoding import read_text
from evaluators.settings import Names, Pattern, Settings
from evaluators.tasks.files.cells import unpacked
from evaluators.tasks.files.headers import fold


def _path_as_text(source: Any) -> Any:
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def _name_of(source: Any) -> str | None:
    return source if source is None or isinstance(source, str) else f"<{type(source).__name__}>"


# A path; from Python also a DataFrame or a list of records.
Source = Annotated[Any, BeforeValidator(_path_as_text), PlainSerializer(_name_of, when_used="json")]
ChoicesKey = Literal["letter", "option", "from0", "from1", "marks"]


class DataConfig(Settings):
    """Columns that are not the answer or `hidden` are public fields."""

    kind: Literal["demo", "file"] = "demo"
    path: Source = None
    test: Source = None  # a separate test file; `path` then holds train and held-out tasks only
    prompt: Names = Field(("prompt",), min_length=1)
    choices: Names = ()  # the columns, or the one list column, of a question's options
    # How a key names an option. By default, the one way that fits every row.
    choices_key: ChoicesKey | None = None
    answer: str | None = "answer"
    answer_pattern: Pattern | None = None  # its last match, or that match's first group, is the key
    labels: tuple[str, ...] = ()  # the classes, or a file of them, where keys do not show them all
    answer_separator: str | None = Field(None, min_length=1)  # between several right answers
    tools: str | None = "auto"  # the column of tools to offer; default: one with a usual name
    hidden: Names = ()  # further columns for the judge alone
    id: str | None = None  # default: the column "id" if there is one, else the content hash
    family: str | None = None  # a column, or "auto" to group near-duplicates
    near_copies: bool = True  # rows that are one task filed again, or one story, count once
    decimal: Literal[".", ","] | None = None
    header: bool = True  # with none, columns go by number, from 1
    encoding: str | None = None
    # Train, held-out, test: shares or counts.
    split: tuple[NonNegativeFloat, ...] = (
        0.25,
        0.25,
        0.5,
    )
    split_seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _path_implies_file(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(
            given.get(source) is not None for source in ("path", "test")
        ):
            return {**given, "kind": "file"}
        return given

    @field_validator("labels", mode="before")
    @classmethod
    def _listed_or_in_a_file(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike):
            text = read_text(Path(given))
            given = listed if isinstance(listed := unpacked(text), list) else text.splitlines()
        if not isinstance(given, list | tuple):
            return () if given is None else given
        names = (str(name).lower() if isinstance(name, bool) else str(name) for name in given)
        return tuple(name.strip() for name in names if name.strip())

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(
                f'there is no encoding "{encoding}". Name one such as cp1250, gbk or utf-8'
            ) from None
        return encoding

    @field_validator("split")
    @classmethod
    def _shares_or_counts(cls, split: tuple[float, ...]) -> tuple[float, ...]:
        if len(split) not in (2, 3):
            raise ValueError("needs three numbers: train, held-out and test")
        if abs(sum(split) - 1) > 0.011 and not (
            all(size.is_integer() for size in split) and sum(split) > 1
        ):
            raise ValueError(
                "must be shares that add up to 1, such as [0.25,0.25,0.5], or whole counts"
            )
        return split

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "file" and self.path is None and self.test is None:
            raise ValueError("needs a file. Add data.path=tasks.csv")
        if len(self.split) == 2 and self.test is None:
            raise ValueError(
                "data.split needs three numbers, unless data.test names a separate test file"
            )
        secret = {fold(column) for column in (self.answer, *self.hidden) if column}
        if self.id and fold(self.id) in secret:
            raise ValueError(
                f'data.id names "{self.id}", which is in the key, and ids are public. '
                "Name another column"
            )
        if self.choices_key and not self.choices:
            raise ValueError(
                "data.choices_key does nothing without data.choices. "
                "Name the options' columns there"
            )
        if shown := [column for column in (*self.prompt, *self.choices) if fold(column) in secret]:
            raise ValueError(
                f'the column "{shown[0]}" is both in the prompt and in the key. Take it out of one'
            )
        return self
