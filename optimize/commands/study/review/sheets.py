"""A review's rows as a sheet, and the grades that people write in it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from evaluators.tasks.files.headers import fold
from optimize.commands.study.review.key import Output
from optimize.views.sheets.reading import Filled
from optimize.views.sheets.sheet import (
    PROMPT,
    Choice,
    Item,
    Sheet,
    Turn,
    UnreadableAnswer,
    as_one_text,
)

CONTEXT = "context"
_WORDS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true"), 1.0),
    **dict.fromkeys(("fail", "failed", "no", "n", "false"), 0.0),
}
# From 0 to 1, a comma can only start the decimals.
_NUMBER = re.compile(r"((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)", re.ASCII)


@dataclass(frozen=True)
class Judgment:
    grade: float
    note: str = ""


def review_sheet(
    title: str, outputs: Mapping[str, Output], further: Mapping[str, Mapping[str, str]]
) -> Sheet:
    """Both mappings are by the row's id. `further` has the cells that follow the output."""
    has_context = any(output.context for output in outputs.values())
    has_keys = any(output.expected for output in outputs.values())
    items = []
    for name, output in outputs.items():
        cells = {CONTEXT: as_one_text(output.context)} if has_context else {}
        cells[PROMPT] = output.prompt
        if has_keys:
            cells["expected"] = output.expected
        cells |= {"output": output.text, **further.get(name, {})}
        turns = [*output.context, *(output.turns or [Turn("user", output.prompt)])]
        items.append(Item(name, turns, cells))
    return Sheet(
        title=title,
        question="Does the output pass? For part marks, type a number from 0 to 1.",
        storage_key="review",  # the ids are this sheet's alone
        column="grade",
        items=items,
        read=_grade_in,
        choices=(Choice("pass", "p", "Pass"), Choice("fail", "f", "Fail")),
        panels=[column for column in items[0].cells if column not in (CONTEXT, PROMPT)],
        takes_text=True,
        takes_notes=True,
        hand_in="Send the saved file to whoever gave you this page.",
    )


def judgments_in(filled: Filled) -> dict[str, Judgment]:
    return {
        name: Judgment(float(grade), filled.notes[name].removeprefix("'"))
        for name, grade in filled.answers.items()
    }


def read_grade(cell: str) -> float | None:
    text = fold(cell).removeprefix("'")
    if (word := _WORDS.get(text.rstrip("."))) is not None:
        return word
    if not (number := _NUMBER.fullmatch(text)):
        return None
    # Rounded, so that 70% and 0.7 are no disagreement.
    grade = round(float(number[1].replace(",", ".")) / (100 if number[2] else 1), 9)
    return grade if grade <= 1 else None


def _grade_in(item: Item, cell: str) -> str:
    if (grade := read_grade(cell)) is None:
        cause = f'"{cell:.40}" is no grade' if cell else "the grade is empty"
        raise UnreadableAnswer(f"{cause}. Write pass or fail, yes or no, or a number from 0 to 1.")
    return str(grade)
