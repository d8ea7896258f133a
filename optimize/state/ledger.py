"""Which tasks each name has trained on and looked at. One file for each entry, so that git merges ledgers."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from directives.digest import digest
from directives.errors import InputError
from directives.names import check_name, is_name
from directives.store import Store
from directives.stored import read_json, write_json
from evaluators.tasks.task import Example
from optimize.state.events import Decision, Look
from optimize.state.findings import Findings

FORMAT = 1
FOLDER = "_ledger"
FIRST_ALPHA = 0.025

Entry = TypeVar("Entry", Look, Decision, Findings)


def alpha_of(look: int) -> float:
    """0.025 for the first look, and 0.025 / (j(j-1)) for look j after it: 5% over any number of looks."""
    return FIRST_ALPHA if look == 1 else FIRST_ALPHA / (look * (look - 1))


class Ledger:
    """Whoever counts looks and then writes one holds `store.locked()` throughout."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        # Folders that differ only in case are one folder on macOS and Windows, so they are one ledger everywhere.
        self.folder = store.root / FOLDER / check_name(name).lower()

    def record_use(self, examples: Sequence[Example]) -> None:
        """These tasks help to choose a text, so they can never test one under this name."""
        hashes = sorted({example.task.hash for example in examples})
        path = self.folder / f"used-{digest(hashes)[:16]}.json"
        if hashes and not path.exists():
            with self.store.locked():
                write_json(path, {"tasks": hashes}, version=FORMAT)

    def unspoiled(self, examples: Sequence[Example]) -> list[Example]:
        """Those whose family holds no task that was used to train or select."""
        return unspoiled_by({task for entry in self._entries("used") for task in entry["tasks"]}, examples)

    def next_look(self, tasks: Collection[str]) -> int:
        """The number that a look at these task hashes would have."""
        wanted = set(tasks)
        return 1 + sum(not wanted.isdisjoint(entry["tasks"]) for entry in self._entries("look"))

    def study_looks(self) -> list[set[str]]:
        """The task hashes of each."""
        return [set(entry["tasks"]) for entry in self._entries("look") if entry.get("of_study")]

    def look(self, look_id: str) -> Look | None:
        return self._read(Look, f"look-{look_id}")

    def verdict(self, look_id: str) -> Decision | None:
        return self._read(Decision, f"verdict-{look_id}")

    def findings(self, look_id: str) -> Findings | None:
        return self._read(Findings, f"study-{look_id}")

    def record_findings(self, look_id: str, findings: Findings) -> None:
        self._write(findings, f"study-{look_id}")

    def record_look(self, look: Look) -> None:
        self._write(look, f"look-{look.id}")

    def record_verdict(self, look_id: str, decision: Decision) -> None:
        self._write(decision, f"verdict-{look_id}")

    def _entries(self, kind: str) -> list[dict[str, Any]]:
        return [read_json(path, version=FORMAT) for path in self.folder.glob(f"{kind}-*.json")]

    def _read(self, kind: type[Entry], stem: str) -> Entry | None:
        path = self.folder / f"{stem}.json"
        if not path.exists():
            return None
        try:
            return TypeAdapter(kind).validate_python(read_json(path, version=FORMAT))
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Restore it from version control.") from error

    def _write(self, entry: Entry, stem: str) -> None:
        write_json(
            self.folder / f"{stem}.json", TypeAdapter(type(entry)).dump_python(entry, mode="json"), version=FORMAT
        )


def unspoiled_by(used: set[str], examples: Sequence[Example]) -> list[Example]:
    """Those whose family holds none of these task hashes."""
    # A family is named by the hash of one of its tasks, which may now lie in another split.
    spoiled = {example.family for example in examples if example.task.hash in used or example.family in used}
    return [example for example in examples if example.family not in spoiled]


def ledgers(store: Store) -> list[Ledger]:
    """The ledger of every name."""
    return [Ledger(store, path.name) for path in sorted((store.root / FOLDER).glob("*/")) if is_name(path.name)]


def looks_by_name(store: Store, tasks: Collection[str]) -> Counter[str]:
    """The looks taken so far at any of these task hashes."""
    return +Counter({ledger.folder.name: ledger.next_look(tasks) - 1 for ledger in ledgers(store)})
