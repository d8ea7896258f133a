"""The answers that people gave under a name, so that no row is asked twice. They hold no row."""

from collections.abc import Mapping

from directives.digest import digest
from directives.stored import read_json, write_json
from optimize.state.ballot import CANNOT_TELL, Ballot
from optimize.state.ledger import FORMAT, Ledger
from optimize.state.withheld import stand_in


def stored_answers(ledger: Ledger) -> dict[str, str]:
    """By the question's id. Where one was corrected, the later answer stands."""
    files = [read_json(path, version=FORMAT) for path in ledger.folder.glob("labels-*.json")]
    files.sort(key=lambda file: (file["after"], digest(file["answers"])))
    return {question: answer for file in files for question, answer in file["answers"].items()}


def is_answer(stored: str, answer: str) -> bool:
    return stored in (answer, stand_in(answer))


def store_answers(ledger: Ledger, answers: Mapping[str, str], ballot: Ballot) -> None:
    """Adds a file for the new ones, so that git merges two people's ledgers.

    A typed answer may quote its row, as a name that was extracted does, so only its digest is kept.
    """
    if ballot.kind == "closed" and not ballot.classes:
        answers = {
            key: answer if answer == CANNOT_TELL else stand_in(answer)
            for key, answer in answers.items()
        }
    with ledger.store.locked():
        known = stored_answers(ledger)
        new = {key: answer for key, answer in sorted(answers.items()) if known.get(key) != answer}
        if new:
            entry = {"after": len(list(ledger.folder.glob("labels-*.json"))), "answers": new}
            write_json(ledger.folder / f"labels-{digest(entry)[:16]}.json", entry, version=FORMAT)
