"""`out/labels.csv` and `out/labels.html`: the rows of a look that waits for a person."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from directives.digest import digest
from directives.store import Store
from evaluators.scoring.answers import normalize
from optimize.state.ballot import CANNOT_TELL, LEFT, RIGHT, TIE, Ballot, Question
from optimize.state.labels import stored_answers
from optimize.state.ledger import Ledger
from optimize.state.record import Record
from optimize.views.label_answers import closed_answer, open_answer
from optimize.views.sheets.files import page_beside, write_sheet
from optimize.views.sheets.sheet import PROMPT, Choice, Item, Sheet, as_one_text, turns_of

FILE = "labels.csv"
_CANNOT_TELL = Choice(CANNOT_TELL, "?", "Cannot tell")
_SIDES = (
    Choice(LEFT, "ArrowLeft", "Left"),
    Choice(TIE, "t", "Tie"),
    Choice(RIGHT, "ArrowRight", "Right"),
    _CANNOT_TELL,
)
_DIGITS = "123456789"
_LETTERS = "asdfghjkl"


def write_labels(record: Record, out: Path) -> str:
    """Write the rows that still need an answer, if any. Returns what `write_sheet` has to say."""
    if not (record.decision and record.decision.verdict == "awaiting_labels"):
        return ""
    assert record.look and record.ballot
    name = record.look.finalist.name
    sheet = sheet_of(record.ballot, name, out)
    known = stored_answers(Ledger(Store(), name))
    items = [item for item in sheet.items if item.id not in known]
    return write_sheet(replace(sheet, items=items), out / FILE) if items else ""


def how_to_label(out: Path) -> str:
    return (
        f"Open {page_beside(out / FILE)}, answer its rows, and put the file that it saves at "
        f"{out / FILE}. Or fill in that sheet itself. Then:"
    )


def label_command(out: Path) -> str:
    return shlex.join(["beatblind", "label", str(out), str(out / FILE)])


def sheet_of(ballot: Ballot, name: str, out: Path) -> Sheet:
    """Every row of the ballot, with nothing of its weights, its grades or its arms."""
    sheet = Sheet(
        title=f"Labels for {name}",
        question="Which reply is better?",
        storage_key=digest(name, ballot.kind, ballot.normalizer, ballot.classes)[:16],
        column="better",
        items=[],
        read=lambda item, cell: open_answer(cell),
        choices=_SIDES,
        hand_in=(
            f"Move the saved file to {out / FILE}. Then, in the folder where the run was "
            f"started:\n\n{label_command(out)}"
        ),
    )
    if ballot.kind == "closed":
        return _closed(sheet, ballot)
    return replace(sheet, items=[*map(_with_sides, ballot.questions)], panels=(LEFT, RIGHT))


def _closed(sheet: Sheet, ballot: Ballot) -> Sheet:
    """Few classes each have a key. Otherwise the keys go to the answers that were given."""
    questions = {question.id: question for question in ballot.questions}
    given = [reply for question in ballot.questions for reply in question.replies]
    keyed = partial(_keyed, known=ballot.classes or given, is_typed=not ballot.classes)
    if 0 < len(ballot.classes) <= len(_DIGITS):
        choices = keyed(ballot.classes)
        items = [*map(_item, ballot.questions)]
    else:
        choices = [Choice(label) for label in sorted(ballot.classes, key=str.casefold)]
        items = [
            replace(_item(question), choices=keyed(question.replies))
            for question in ballot.questions
        ]
    read_key = partial(normalize, ballot.normalizer, labels=ballot.classes)
    return replace(
        sheet,
        question="What is the right answer?",
        column="answer",
        items=items,
        read=lambda item, cell: closed_answer(
            cell,
            ballot.classes or questions[item.id].replies,
            read_key,
            normalizer=ballot.normalizer,
            only_those=bool(ballot.classes),
        ),
        choices=[*choices, _CANNOT_TELL],
        takes_text=not ballot.classes,
    )


def _keyed(answers: Sequence[str], *, known: Sequence[str], is_typed: bool) -> list[Choice]:
    """No key may look like another of the `known` answers, or like the start of a typed one."""
    are_numbers = 2 * sum(not answer[:1].isalpha() for answer in known) > len(known)
    are_keys = all(len(answer) == 1 and answer.isascii() and answer.isalnum() for answer in known)
    if are_keys and not (are_numbers and is_typed):
        return [Choice(answer, answer) for answer in answers]
    keys = _LETTERS if are_numbers else _DIGITS
    return [Choice(answer, key) for answer, key in zip(answers, keys, strict=False)]


def _item(question: Question) -> Item:
    turns = turns_of(question.messages, question.fields)
    return Item(question.id, turns, {PROMPT: as_one_text(turns)})


def _with_sides(question: Question) -> Item:
    item = _item(question)
    left, right = question.replies
    return replace(item, cells={**item.cells, LEFT: left, RIGHT: right})
