"""A corpus: recorded attempts with their tasks.

On disk it is JSON Lines, one line for each arm, task and repeat.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from directives.directive import Selector
from directives.errors import InputError
from directives.stored import check_format, write_whole
from evaluators.models.backend import Status, ToolCall
from evaluators.models.usage import NO_USAGE, Usage
from evaluators.settings import Settings
from evaluators.tasks.files.cells import Row
from evaluators.tasks.files.tables import read_rows
from evaluators.tasks.task import Example, Key, Task, to_messages

FORMAT = 1
POOL = "base"  # the arm whose attempts the controls are made of
UNKNOWN_USAGE = Usage(calls=1, unreported_calls=1)

Drawn = Literal["independent", "cut", "steered"]
Share = Annotated[float, Field(ge=0, le=1)]


class Recorded(Settings):
    """One attempt.

    `check` and `grade` are the scores that it got, and `vote` is its normalized answer.
    """

    output: str
    status: Status = "ok"
    check: Share | None = None
    grade: Share | None = None
    vote: str | None = None
    steered: bool = False
    usage: Usage = UNKNOWN_USAGE
    check_usage: Usage = NO_USAGE
    seconds: float = 0.0
    messages: tuple[dict[str, Any], ...] | None = None  # default: the output alone
    tool_calls: tuple[ToolCall, ...] = ()
    state: Any = None
    # Drawn after the arms had had their turns, so it keeps its place in the order.
    late: bool = False


class Entry(Settings):
    """One arm's attempts at one task, in the order made.

    `drawn` is None where nobody said how they were made.

    Of attempts that were `cut` at the first pass, the first `uncut` were made whatever their
    outcome.
    """

    id: str
    arm: str = POOL
    repeat: NonNegativeInt = 0
    strategy: str = "sample"
    k: PositiveInt = 1
    selector: Selector = "check"
    drawn: Drawn | None = None
    uncut: PositiveInt = 1
    # False if the first attempt was made under other settings than the rest.
    exchangeable: bool = True
    keeps_best: bool = True
    steered: bool = False  # whether anything reached the worker that the pool was not given
    chosen: NonNegativeInt = 0
    attempts: tuple[Recorded, ...] = Field(min_length=1)
    critiques: tuple[Usage, ...] = ()


class _Line(Entry):
    format: int
    prompt: tuple[dict[str, Any], ...]
    fields: dict[str, Any] = Field(default_factory=dict)
    family: str = ""
    answer: str | None = None
    hidden: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Corpus:
    """Recorded attempts with their tasks.

    `examples` is by task id. A corpus that is `normalized` holds each attempt's vote.
    """

    examples: Mapping[str, Example]
    entries: Sequence[Entry]
    has_keys: bool = True
    normalized: bool = True
    notes: Sequence[str] = ()

    @property
    def arms(self) -> dict[str, list[Entry]]:
        arms: dict[str, list[Entry]] = {}
        for entry in self.entries:
            arms.setdefault(entry.arm, []).append(entry)
        return arms

    @property
    def attempts(self) -> int:
        return sum(len(entry.attempts) for entry in self.entries)


def write_corpus(path: Path, corpus: Corpus, *, keys: bool) -> None:
    if path.is_dir() or (path.exists() and not _is_corpus(path)):
        raise InputError(
            f"export: {path} exists and is no corpus, so it is left alone. Name another file."
        )
    lines = []
    for entry in corpus.entries:
        example = corpus.examples[entry.id]
        task = {
            "family": example.family,
            "prompt": example.task.messages,
            "fields": example.task.fields,
        }
        key = (
            {"answer": example.key.written or example.key.answer, "hidden": example.key.fields}
            if keys and corpus.has_keys
            else {}
        )
        recorded = entry.model_dump(mode="json", exclude_defaults=True)
        lines.append(
            json.dumps(
                {"format": FORMAT, "id": entry.id, "arm": entry.arm, **task, **key, **recorded}
            )
            + "\n"
        )
    write_whole(path, "".join(lines))


def read_corpus(path: Path) -> Corpus:
    rows = read_rows(path)
    if not rows:
        raise InputError(f"{path} holds no attempts. Name another file.")
    if not {"format", "attempts"} <= rows[0].cells.keys():
        raise InputError(
            f"{path} was not exported by beatblind, so its fields must be named. Add "
            "corpus.output=<field>, data.prompt=<field> and data.answer=<field>. It has: "
            f"{', '.join(list(rows[0].cells)[:30])}."
        )
    examples: dict[str, Example] = {}
    lines: dict[tuple[str, str, int], _Line] = {}
    for row in rows:
        line, example = _read_line(path, row)
        if (line.arm, line.id, line.repeat) in lines:
            raise InputError(
                f'{row.place}: the arm "{line.arm}" has the task "{line.id}" twice. Remove one '
                "line."
            )
        first = examples.setdefault(line.id, example)
        if (first.task, first.key) != (example.task, example.key):
            raise InputError(
                f'{row.place}: the task "{line.id}" differs from that in {first.place}. Rename one.'
            )
        lines[line.arm, line.id, line.repeat] = line
    return Corpus(
        examples,
        list(lines.values()),
        has_keys=all(line.answer is not None for line in lines.values()),
    )


def _read_line(path: Path, row: Row) -> tuple[_Line, Example]:
    version = str(row.cells.get("format")).removesuffix(".0")
    check_format(path, int(version) if version.isdecimal() else None, FORMAT)
    try:
        line = _Line.model_validate(row.cells)
        task = Task(line.id, to_messages(line.prompt), line.fields)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(
            f"{row.place} is damaged at {where}: {fault['msg']}. Export the run again."
        ) from error
    except InputError as error:
        raise InputError(f"{row.place} is damaged: {error}") from error
    if line.chosen >= len(line.attempts):
        raise InputError(
            f'{row.place}: "chosen" is {line.chosen}, and there is no such attempt. Correct it.'
        )
    return line, Example(
        task, Key(line.answer or "", line.hidden), line.family or task.hash, row.place
    )


def _is_corpus(path: Path) -> bool:
    with path.open("rb") as file:
        first = file.readline()
    return first.startswith(b'{"format": ') and b'"attempts": ' in first
