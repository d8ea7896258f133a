"""The answers that people gave under a name, so that no row is asked twice. They hold no row."""

from collections.abc import Mapping

from directives.digest import digest
from directives.stored import read_json, write_json
from optimize.state.ledger import FORMAT, Ledger


def stored_answers(ledger: Ledger) -> dict[str, str]:
    """By the question's id. Where one was corrected, the later answer stands."""
    files = [read_json(path, version=FORMAT) for path in ledger.folder.glob("labels-*.json")]
    files.sort(key=lambda file: (file["after"], digest(file["answers"])))
    return {question: answer for file in files for question, answer in file["answers"].items()}


def store_answers(ledger: Ledger, answers: Mapping[str, str]) -> None:
    """Adds a file for the new ones, so that git merges two people's ledgers."""
    with ledger.store.locked():
        known = stored_answers(ledger)
        new = {key: answer for key, answer in sorted(answers.items()) if known.get(key) != answer}
        if new:
            entry = {"after": len(list(ledger.folder.glob("labels-*.json"))), "answers": new}
            write_json(ledger.folder / f"labels-{digest(entry)[:16]}.json", entry, version=FORMAT)
