"""From rows to examples: which cells are the prompt, the key and the public fields."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from directives.compose import Message, paragraphs
from directives.errors import InputError
from evaluators.tasks.config import DataConfig
from evaluators.tasks.demo import demo_rows
from evaluators.tasks.families import assign_families
from evaluators.tasks.files.cells import Row, parse_json
from evaluators.tasks.files.headers import fold
from evaluators.tasks.files.tables import read_rows
from evaluators.tasks.splits import data_digest
from evaluators.tasks.task import Example, Key, Task, find_field, to_messages


def load_examples(
    config: DataConfig, *, needs_answer: bool = True, numeric: bool = False, columns: Sequence[str] = ()
) -> tuple[list[Example], list[Example]]:
    """The examples of `data.path` and those of `data.test`. `columns` are further public ones that must exist."""
    if needs_answer and config.answer is None:
        raise InputError("data.answer is not set, and the judge needs it. Name the column, or use judge=none.")
    answer = [config.answer] if config.answer and (needs_answer or "answer" in config.model_fields_set) else []
    named = [config.id, None if config.family == "auto" else config.family]
    asked = list(dict.fromkeys([*config.prompt, *answer, *config.hidden, *filter(None, named), *columns]))

    def read(source: Any) -> list[Example]:
        if source is None:
            return []
        source = Path(source) if isinstance(source, str) else source
        rows = read_rows(source, asked, decimal=config.decimal, numeric=answer if numeric else ())
        if not rows:
            raise InputError(f"{source if isinstance(source, Path) else 'The data'} holds no tasks. Add rows to it.")
        return _with_unique_ids([_example(row, config, needs_answer) for row in rows])

    main = read(demo_rows() if config.kind == "demo" else config.path)
    test = read(config.test)
    taken = {example.task.id for example in main}
    # Two files often number their rows from 1.
    if any(example.task.id in taken for example in test):
        test = [_renamed(example, f"test/{example.task.id}") for example in test]
    everything = assign_families([*main, *test], near_duplicates=config.family == "auto")
    return everything[: len(main)], everything[len(main) :]


def _example(row: Row, config: DataConfig, needs_answer: bool) -> Example:
    secret = {fold(name) for name in (config.answer, *config.hidden) if name}
    public = {name: cell for name, cell in row.cells.items() if fold(name) not in secret}
    hidden = {name: cell for name, cell in row.cells.items() if fold(name) in secret}
    family = "" if config.family in (None, "auto") else _text(row.cells.get(config.family or ""))
    family = fold(family).rstrip(".")  # two spellings of one name would let a family cross the splits
    task = Task(_text(find_field(row.cells, config.id or "id")).strip(), _messages(row, config.prompt), public)
    return Example(task, Key(_answer(row, config, needs_answer), hidden), family, row.place)


def _text(cell: Any) -> str:
    return cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell, ensure_ascii=False)


def _messages(row: Row, columns: Sequence[str]) -> tuple[Message, ...]:
    cells = [row.cells.get(column) for column in columns]
    prompt = _as_chat(cells[0]) if len(cells) == 1 else None
    if prompt is None and not any(_text(cell).strip() for cell in cells):
        raise InputError(f'{row.place}: the column "{columns[0]}" is empty. Fill it in, or remove the row.')
    try:
        return to_messages(prompt or paragraphs(*map(_text, cells)))
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error


def _as_chat(cell: Any) -> list[Message] | None:
    """A list of messages, also where a spreadsheet holds it as JSON text."""
    if isinstance(cell, str) and re.match(r'\s*\[\s*\{\s*"(role|content)"', cell):
        cell = parse_json(cell)
    is_chat = isinstance(cell, list) and any(isinstance(item, Mapping) and "role" in item for item in cell)
    return cell if is_chat else None


def _answer(row: Row, config: DataConfig, needed: bool) -> str:
    answer = _text(find_field(row.cells, config.answer)) if config.answer else ""
    if needed and not answer.strip():
        raise InputError(
            f'{row.place}: the column "{config.answer}" is empty. '
            "Fill it in, or use judge=none to grade by the check alone."
        )
    if config.answer_pattern is None:
        return answer
    matches = list(re.finditer(config.answer_pattern, answer, re.MULTILINE))
    found = matches[-1][min(1, matches[-1].re.groups)] if matches else None
    if not found or not found.strip():
        raise InputError(
            f'{row.place}: data.answer_pattern finds nothing in the column "{config.answer}". Fix one or the other.'
        )
    return found.strip()


def _with_unique_ids(examples: list[Example]) -> list[Example]:
    """A repeated id is the user's mistake, unless it is the content hash of a duplicated prompt."""
    copies: defaultdict[str, list[int]] = defaultdict(list)
    for at, example in enumerate(examples):
        name = example.task.id
        if copies[name] and name != f"t-{example.task.hash[:10]}":
            raise InputError(
                f'{example.place}: the id "{name}" is also that of {examples[copies[name][0]].place}. Give each task '
                "its own, or point data.id at another column. To keep related tasks together, use data.family."
            )
        copies[name].append(at)
    unique = list(examples)
    for name, positions in copies.items():
        if len(positions) > 1:  # numbered by content, so that reordering the rows changes no id
            positions.sort(key=lambda at: data_digest([examples[at]]))
        for number, at in enumerate(positions[1:], 2):
            unique[at] = _renamed(examples[at], f"{name}-{number}")
    return unique


def _renamed(example: Example, name: str) -> Example:
    return replace(example, task=replace(example.task, id=name))
