"""Multiple choice: options get letters, and the key becomes the letters of the right ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Any, NamedTuple

from directives.errors import InputError
from evaluators.tasks.config import ChoicesKey, DataConfig
from evaluators.tasks.files.cells import Row, as_text, unpacked
from evaluators.tasks.files.headers import fold
from evaluators.tasks.paths import follow
from evaluators.tasks.task import Example

_READINGS: dict[ChoicesKey, str] = {
    "letter": "a letter",
    "option": "the text of an option",
    "from0": "a position counted from 0",
    "from1": "a position counted from 1",
    "marks": "a 1 or a 0 for each option",
}
_OWN_LETTER = re.compile(r"\(?([A-Za-z])(?:\)|[.:]\s| \))\s*+(.+)", re.DOTALL)
_BETWEEN_KEYS = re.compile(r"\s*+(?:[,;&|]|\band\b)\s*+|\s++")


class Option(NamedTuple):
    letter: str
    text: str
    label: str  # the file's own name for it; else its letter
    position: int  # in the file, where empty cells count too


Options = Sequence[Option]


def options_of(row: Row, columns: Sequence[str]) -> Options:
    if not columns:
        return ()
    cells = [follow(row.cells, column) for column in columns]
    labelled = _labelled(unpacked(cells[0])) if len(cells) == 1 else [("", cell) for cell in cells]
    texts = _without_letters([as_text(text).strip() for _, text in labelled])
    filled = [at for at, text in enumerate(texts) if text]
    if not 2 <= len(filled) <= len(ascii_uppercase):
        raise InputError(
            f"{row.place}: data.choices needs 2 to 26 options, and finds {len(filled)} in "
            f"{cells[0]!r:.80}. Name a column for each option, or one that holds a list such as "
            '["Paris", "Lima"].'
        )
    return [
        Option(letter, texts[at], as_text(labelled[at][0]) or chr(ord("A") + at), at)
        for letter, at in zip(ascii_uppercase, filled, strict=False)
    ]


def _labelled(cell: Any) -> list[tuple[Any, Any]]:
    """Each option's own label, if any, and its text."""
    if isinstance(cell, Mapping):
        labels = cell.get("label")
        texts = cell.get("text")
        if isinstance(labels, list) and isinstance(texts, list):
            return list(zip(labels, texts, strict=True)) if len(labels) == len(texts) else []
        return list(cell.items()) if all(len(label) <= 2 for label in cell) else []
    if not isinstance(cell, list):
        return []
    # An object with no "text" gives no option, since any of its fields might say whether it is
    # right.
    return [
        (option.get("label"), option.get("text")) if isinstance(option, Mapping) else ("", option)
        for option in cell
    ]


def _without_letters(texts: list[str]) -> list[str]:
    """Options that are already lettered in order, as "A) Paris", are not lettered twice."""
    found = [_OWN_LETTER.fullmatch(text) for text in texts]
    letters = "".join(
        match[1].upper() if match else "?" for match, text in zip(found, texts, strict=True) if text
    )
    return (
        [match[2] if match else "" for match in found]
        if ascii_uppercase.startswith(letters)
        else texts
    )


def unnamed_choices(rows: Sequence[Row], config: DataConfig) -> tuple[str, ...]:
    """The last column of the prompt, if it holds lists and some key is a number.

    No letter could then be right.
    """
    column = config.prompt[-1]
    has_numbers = config.answer and any(
        as_text(follow(row.cells, config.answer)).isdecimal() for row in rows
    )
    if (
        has_numbers
        and len(config.prompt) > 1
        and all(_labelled(unpacked(follow(row.cells, column))) for row in rows)
    ):
        return (column,)
    return ()


def key_letters(
    examples: Sequence[Example], options: Sequence[Options], named: ChoicesKey | None
) -> list[Example]:
    """Turn each key into the letters of its options.

    One reading must fit every key, since "2" alone may be an option's text, the second option or
    the third.
    """
    keyed = [at for at, example in enumerate(examples) if example.key.answer.strip()]
    readings = {
        reading: [_letters(examples[at].key.answer, options[at], reading) for at in keyed]
        for reading in ([named] if named else _READINGS)
    }
    best = min(readings, key=lambda reading: readings[reading].count(None))
    if None in readings[best]:
        example = examples[keyed[readings[best].index(None)]]
        expected = (
            _READINGS[best]
            if named or any(readings[best])
            else "a letter, a position or an option's text"
        )
        raise InputError(
            f"{example.place}: the key {example.key.answer!r:.80}, read as {expected}, names "
            "none of the row's options. Correct it, or check data.choices and data.answer."
        )
    rivals = [
        reading
        for reading, positions in readings.items()
        if None not in positions and positions != readings[best]
    ]
    has_labels = best == "letter" and all(
        task_options[0].label.isdecimal() for task_options in options
    )
    if rivals and not has_labels:
        at = next(
            at for at, position in enumerate(readings[rivals[0]]) if position != readings[best][at]
        )
        example = examples[keyed[at]]
        raise InputError(
            f"{example.place}: the key {example.key.answer!r:.80} could be {_READINGS[best]} or "
            f"{_READINGS[rivals[0]]}. "
            f"Say which: data.choices_key={best} or data.choices_key={rivals[0]}."
        )
    lettered = list(examples)
    for at, letters in zip(keyed, readings[best], strict=True):
        lettered[at] = replace(
            examples[at], key=replace(examples[at].key, answer=letters or "", is_number=False)
        )
    return lettered


def _letters(key: str, options: Options, reading: ChoicesKey) -> str | None:
    """As "B", or "A, C" if the key names several."""
    if reading == "marks":
        return _marked(unpacked(key), options)
    letters: dict[str, str] = {}
    for option in reversed(options):
        position = str(option.position + (reading == "from1"))
        name = {"letter": option.label, "option": option.text}.get(reading, position)
        # Options may differ in case alone, as genotypes do.
        letters |= {name: option.letter, f"~{fold(name)}": option.letter}
        if reading == "option":
            letters |= {
                f"~{fold(option.letter + mark + name)}": option.letter for mark in (") ", ". ", ")")
            }

    def find(part: str) -> str | None:
        bare = part.strip() if reading == "option" else part.strip(" ().").removesuffix(".0")
        return letters.get(bare) or letters.get(f"~{fold(bare)}")

    if whole := find(key):
        return whole
    if isinstance(listed := unpacked(key), list):
        parts = list(map(as_text, listed))
    elif reading == "option":
        return None
    else:
        is_run = (
            reading == "letter"
            and key.isalpha()
            and key.isupper()
            and list(key) == sorted(set(key))
        )
        parts = list(key) if is_run else list(filter(None, _BETWEEN_KEYS.split(key)))
    found = [find(part) for part in parts]
    is_each_once = len(set(found)) == len(found)  # [1, 0, 0] is no list of positions
    return ", ".join(sorted(filter(None, found))) if found and all(found) and is_each_once else None


def _marked(marks: Any, options: Options) -> str | None:
    """As in TruthfulQA's labels."""
    if (
        not isinstance(marks, list)
        or len(marks) != options[-1].position + 1
        or any(mark not in (0, 1) for mark in marks)
    ):
        return None
    return ", ".join(option.letter for option in options if marks[option.position]) or None
