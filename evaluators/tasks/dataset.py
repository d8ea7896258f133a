"""From rows to examples: which cells are the prompt, the key and the public fields."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from directives.compose import paragraphs
from directives.errors import InputError
from evaluators.tasks.chats import Chat, ends_with, read_chat, refuse_chat_as_text
from evaluators.tasks.config import DataConfig
from evaluators.tasks.demo import demo_rows
from evaluators.tasks.families import with_families
from evaluators.tasks.files.cells import Row, as_text, unpacked
from evaluators.tasks.files.headers import MissingColumnError, fold, missing_column, roots
from evaluators.tasks.files.tables import read_rows
from evaluators.tasks.keyless import Keyless, possible_keys, require_keys
from evaluators.tasks.offered_tools import offered_tools
from evaluators.tasks.options import Options, key_letters, options_of, unnamed_choices
from evaluators.tasks.paths import follow, known_paths, without
from evaluators.tasks.splits import data_digest
from evaluators.tasks.task import Example, Key, Task, to_messages


class _File(NamedTuple):
    rows: list[Row]
    no_answers: MissingColumnError | None = None


def load_examples(
    config: DataConfig,
    *,
    needs_answer: bool = True,
    keyless: Keyless = "none",
    placeholders: Sequence[str] = (),
    numeric: bool = False,
    letters: bool = False,
    columns: Sequence[str] = (),
    last_turn_is_key: bool = True,
    known_families: Container[str] = (),
) -> tuple[list[Example], list[Example]]:
    """The examples of `data.path` and those of `data.test`.

    `numeric` and `letters` say that the judge takes keys of that kind. `columns` are further public
    ones that must exist. `last_turn_is_key` lets a chat's final assistant turn stand in for a
    missing answer. Near copies keep a name among `known_families` where they can. Rows that
    `keyless` lets lack an answer get an empty one; `placeholders` are columns that texts show.
    """
    sources = (demo_rows() if config.kind == "demo" else config.path, config.test)
    is_keyed = bool(config.answer) and (needs_answer or "answer" in config.model_fields_set)
    files = [_read(source, config, columns, is_keyed, numeric) for source in sources]
    _require_answer_column(
        files, config, keyless if needs_answer else "none", [*columns, *placeholders]
    )
    rows = [*files[0].rows, *files[1].rows]
    in_main = len(files[0].rows)
    if letters and not config.choices:
        config = config.model_copy(update={"choices": unnamed_choices(rows, config)})
    options = [options_of(row, config.choices) for row in rows]
    examples = [
        _example(row, listed, config, placeholders, last_turn_is_key=last_turn_is_key)
        for row, listed in zip(rows, options, strict=True)
    ]
    if needs_answer:
        require_keys(examples[:in_main], config, keyless)
        require_keys(examples[in_main:], config, keyless)
    _refuse_sent_keys(examples, config.prompt)
    if config.choices:
        examples = key_letters(examples, options, config.choices_key)
    main = _with_unique_ids(examples[:in_main])
    test = _with_unique_ids(examples[in_main:])
    taken = {example.task.id for example in main}
    # Two files often number their rows from 1.
    if any(example.task.id in taken for example in test):
        test = [_renamed(example, f"test/{example.task.id}") for example in test]
    everything = with_families([*main, *test], config, known_families)
    return everything[: len(main)], everything[len(main) :]


def _read(
    source: Any, config: DataConfig, columns: Sequence[str], is_keyed: bool, numeric: bool
) -> _File:
    if source is None:
        return _File([])
    source = Path(source) if isinstance(source, str) else source
    name = str(source) if isinstance(source, Path) else "The data"
    others = [*_other_columns(config), *columns]

    def read(answer: Sequence[str]) -> list[Row]:
        asked = list(dict.fromkeys([*config.prompt, *config.choices, *answer, *others]))
        saved: dict[str, Any] = {
            "decimal": config.decimal,
            "header": config.header,
            "encoding": config.encoding,
        }
        rows = read_rows(
            source, asked, numeric=answer if numeric and not config.choices else (), **saved
        )
        if not rows:
            raise InputError(f"{name} holds no tasks. Add rows to it.")
        _require_paths(rows, asked, name)
        return rows

    try:
        return _File(read([config.answer] if config.answer and is_keyed else []))
    except MissingColumnError as error:
        if error.column == config.answer:
            rows = read([])
            in_chats = config.answer == "answer" and any(
                _has_answer_turn(row, config) for row in rows
            )
            return _File(rows, None if in_chats else error)
        if (
            config.header
            and Path(name).suffix.lower() in (".csv", ".tsv", ".xlsx")
            and error.column in config.prompt
        ):
            raise InputError(
                f"{error} If it has none, add data.header=false and name columns by number."
            ) from error
        raise


def _other_columns(config: DataConfig) -> list[str]:
    family = None if config.family == "auto" else config.family
    tools = None if config.tools == "auto" else config.tools
    return [*config.hidden, *filter(None, [config.id, family, tools])]


def _require_answer_column(
    files: Sequence[_File], config: DataConfig, keyless: Keyless, shown: Sequence[str]
) -> None:
    """A file may do without one only where that cannot be a slip in its name."""
    keyed = [row for file in files if not file.no_answers for row in file.rows]
    claimed = [*config.prompt, *config.choices, *_other_columns(config), *shown]
    claimed += {name for row in keyed for name in row.cells}
    for rows, error in files:
        if error is None:
            continue
        if keyless == "none" or (config.answer != "answer" and not keyed):
            raise error
        if keyless == "whole_files" and possible_keys(rows, claimed):
            setting = "gate.labels=80" if keyed else "data.answer=null"
            raise InputError(f"{error} If its rows have no keys, add {setting}.") from error


def _require_paths(rows: Sequence[Row], asked: Sequence[str], source: str) -> None:
    for path in filter(roots, asked):
        if all(path not in row.cells and follow(row.cells, path) is None for row in rows):
            raise missing_column(path, known_paths(rows[0].cells), source, asked)


def _has_answer_turn(row: Row, config: DataConfig) -> bool:
    return _answer_turn(row, config) is not None


def _answer_turn(row: Row, config: DataConfig) -> str | None:
    chat = _chat(row, "", config, ())
    return chat[1] if chat else None


def _example(
    row: Row, options: Options, config: DataConfig, shown: Sequence[str], *, last_turn_is_key: bool
) -> Example:
    secrets = list(_secrets(row, config))
    hidden = {name: cell for name, cell in row.cells.items() if fold(name) in secrets}
    public = {name: cell for name, cell in row.cells.items() if name not in hidden}
    for path in (config.answer, *config.hidden):
        if path and roots(path) and path not in row.cells:
            hidden[path] = follow(row.cells, path)
            if not _names_last_turn(path, row, config):  # that turn is taken out whole, below
                public = without(public, path)
    messages, answer_turn = _prompt(Row(row.place, public), options, config, shown)
    if answer_turn is not None:
        # The cell holds a reply, so the public field is the chat as it is sent.
        for cell in _prompt_cells(Row(row.place, public), config).values():
            if isinstance(unpacked(cell), list | dict):
                public = _replaced(public, cell, list(messages))
    family = (
        "" if config.family in (None, "auto") else as_text(follow(row.cells, config.family or ""))
    )
    # Two spellings of one name would let a family cross the splits.
    family = fold(family).rstrip(".")
    name = as_text(follow(row.cells, config.id or "id")).strip()
    task = Task(name, messages, public, tools=offered_tools(Row(row.place, public), config, shown))
    answer = _answer(row, config, answer_turn if last_turn_is_key else None)
    answer = _as_list(answer, config.answer_separator)
    return Example(task, Key(answer, hidden, is_number=_is_number(row, config)), family, row.place)


def _names_last_turn(path: str, row: Row, config: DataConfig) -> bool:
    column, *others = config.prompt
    if others or not fold(path).startswith(f"{fold(column)}."):
        return False
    answer_turn = _answer_turn(row, config)
    return answer_turn is not None and answer_turn == follow(row.cells, path)


def _refuse_sent_keys(examples: Sequence[Example], columns: Sequence[str]) -> None:
    """Refuse a row whose key would be sent to the model.

    A chat beside other columns or fields is sent whole. A chat to be graded ends with the key only
    in some rows.
    """
    for column in columns if examples else ():
        if all(
            example.key.answer
            and ends_with(follow(example.task.fields, column), example.key.answer)
            for example in examples
        ):
            raise InputError(
                f'{examples[0].place}: the chat in "{column}" ends with the key, which the '
                "model would be sent. "
                f"Name the list of messages alone, as in data.prompt={column} or "
                f'data.prompt={column}.messages, and give each turn a "role" and a "content".'
            )


def _replaced(value: Any, old: Any, new: Any) -> Any:
    if value == old:
        return new
    inner = unpacked(value)
    if not isinstance(inner, dict):
        return value
    changed = {name: _replaced(cell, old, new) for name, cell in inner.items()}
    return value if changed == inner else changed


def _secrets(row: Row, config: DataConfig) -> Iterator[str]:
    """The folded names of the hidden columns.

    What lies beside a nested key may give it away, so it is hidden too.
    """
    yield from (fold(name) for name in (config.answer, *config.hidden) if name)
    if config.answer and config.answer not in row.cells:
        shown = {
            root
            for name in (*config.prompt, *config.choices)
            for root in (fold(name), *roots(name))
        }
        yield from (root for root in roots(config.answer) if root not in shown)


def _prompt(row: Row, options: Options, config: DataConfig, shown: Sequence[str]) -> Chat:
    """`shown` are the columns that a text places itself."""
    listed = "\n".join(f"{option.letter}. {option.text}" for option in options)
    if chat := _chat(row, listed, config, shown):
        return chat
    cells = _prompt_cells(row, config)
    try:
        if cells and not any(as_text(cell).strip() for cell in cells.values()):
            column = next(iter(cells))
            raise InputError(f'the column "{column}" is empty. Fill it in, or remove the row.')
        if len(cells) == 1 and not shown:
            refuse_chat_as_text(*next(iter(cells.items())))
        return to_messages(paragraphs(*map(as_text, cells.values()), listed)), None
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error


def _chat(row: Row, listed: str, config: DataConfig, shown: Sequence[str]) -> Chat | None:
    """A chat that a template lays out beside other columns stays text."""
    cells = _prompt_cells(row, config)
    if len(cells) > 1 and set(map(fold, cells)) <= set(map(fold, shown)):
        return None
    try:
        return read_chat(cells, listed)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error


def _prompt_cells(row: Row, config: DataConfig) -> dict[str, Any]:
    columns = (column for column in config.prompt if column not in config.choices)
    return {column: follow(row.cells, column) for column in columns}


def _is_number(row: Row, config: DataConfig) -> bool:
    cell = follow(row.cells, config.answer) if config.answer else None
    return config.answer in row.numbers or type(cell) in (int, float)


def _answer(row: Row, config: DataConfig, answer_turn: str | None) -> str:
    answer = as_text(follow(row.cells, config.answer)) if config.answer else ""
    answer = answer if answer.strip() or answer_turn is None else answer_turn
    if not answer.strip():
        return ""
    if config.answer_pattern is None:
        return answer
    matches = list(re.finditer(config.answer_pattern, answer, re.MULTILINE))
    found = matches[-1][min(1, matches[-1].re.groups)] if matches else None
    if not found or not found.strip():
        raise InputError(
            f'{row.place}: data.answer_pattern finds nothing in the column "{config.answer}". '
            "Fix one or the other."
        )
    return found.strip()


def _as_list(answer: str, separator: str | None) -> str:
    """Several answers in one cell, as the list that a judge takes any one of."""
    if not separator or separator not in answer:
        return answer
    return as_text([part.strip() for part in answer.split(separator) if part.strip()])


def _with_unique_ids(examples: list[Example]) -> list[Example]:
    """A repeated id is the user's mistake, unless it is the content hash of a duplicated prompt."""
    copies: defaultdict[str, list[int]] = defaultdict(list)
    for at, example in enumerate(examples):
        name = example.task.id
        if copies[name] and name != f"t-{example.task.hash[:10]}":
            raise InputError(
                f'{example.place}: the id "{name}" is also that of '
                f"{examples[copies[name][0]].place}. Give each task "
                "its own, or point data.id at another column. "
                "To keep related tasks together, use data.family."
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
