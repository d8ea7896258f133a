"""Which tasks each name has trained on and looked at. One file for each entry, so that git merges ledgers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from directives.digest import digest
from directives.directive import Directive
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
# Where fewer of the ids that two sets of rows share have the same answer, the ids were given out again.
SAME_ROWS = 0.9

Entry = TypeVar("Entry", Look, Decision, Findings)


def alpha_of(look: int) -> float:
    """0.025 for the first look, and 0.025 / (j(j-1)) for look j after it: 5% between two promotions."""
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
                write_json(path, {"tasks": hashes, "rows": row_marks(examples)}, version=FORMAT)

    def unspoiled(self, examples: Sequence[Example]) -> list[Example]:
        """Those whose family holds no task that was used to train or select."""
        return unspoiled_by(
            {task for entry in self._entries("used") for task in _seen(entry, examples)}, examples
        )

    def next_look(
        self, examples: Sequence[Example], model: str = "", finalist: Directive | None = None
    ) -> int:
        """The number that a look at these tasks would have.

        Earlier looks count since the last promotion, on this model, if they saw over half of the tasks. One at the
        same text counts if it saw any, or a text could be tried on ever more rows at no price.
        """
        hashes, newest, number = (
            {example.task.hash for example in examples},
            self.newest_version(),
            1,
        )
        for look in self.looks():
            after = (look.in_use and look.in_use.version) or 0 if look.after is None else look.after
            if (
                after >= newest
                and (look.model == model or not (look.model and model))
                and not self.is_void(look.id)
            ):
                seen = len(hashes & _seen({"tasks": look.tasks, "rows": look.rows}, examples))
                is_same = finalist and finalist.fingerprint == look.finalist.fingerprint
                number += seen > (0 if is_same else len(hashes) / 2)
        return number

    def looks_at(self, examples: Sequence[Example]) -> int:
        """All that saw any of these tasks. A study promotes nothing, so it counts them all."""
        hashes = {example.task.hash for example in examples}
        seen = (
            _seen({"tasks": one.tasks, "rows": one.rows}, examples)
            for one in self.looks()
            if not self.is_void(one.id)
        )
        return sum(not hashes.isdisjoint(own) for own in seen)

    def newest_version(self) -> int:
        names = (name for name in self.store.names() if name.lower() == self.folder.name)
        return max((version for name in names for version in self.store.versions(name)), default=0)

    def looks(self) -> list[Look]:
        """The oldest first."""
        found = (
            self.look(path.stem.removeprefix("look-")) for path in self.folder.glob("look-*.json")
        )
        return sorted(filter(None, found), key=lambda look: look.opened_at)

    def void(self, look_id: str) -> None:
        """The look ended before any score, so it does not count until it is recorded again."""
        with self.store.locked():
            write_json(self.folder / f"void-{look_id}.json", {}, version=FORMAT)

    def is_void(self, look_id: str) -> bool:
        return (self.folder / f"void-{look_id}.json").exists() and self.verdict(look_id) is None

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
        (self.folder / f"void-{look.id}.json").unlink(missing_ok=True)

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
            self.folder / f"{stem}.json",
            TypeAdapter(type(entry)).dump_python(entry, mode="json"),
            version=FORMAT,
        )


def row_marks(examples: Sequence[Example]) -> dict[str, str]:
    """By a digest of each row's own id: one of its answer, and its prompt's length. They tell a reworded row."""
    named = (one for one in examples if one.task.id != f"t-{one.task.hash[:10]}")
    return {
        _mark(one): f"{digest(_mark(one), one.key.answer)[:8]} {len(one.task.prompt)}"
        for one in named
    }


def _mark(example: Example) -> str:
    return digest(example.task.id.removeprefix("test/"))[:16]


def _seen(entry: Mapping[str, Any], examples: Sequence[Example]) -> set[str]:
    """The hashes of an entry's tasks, and the present hashes of its rows."""
    then, hashes = entry.get("rows", {}), set(entry["tasks"])
    if not (shared := [example for example in examples if then and _mark(example) in then]):
        return hashes
    now = row_marks(shared)
    old, new = zip(*((then[mark].split(), own.split()) for mark, own in now.items()), strict=True)
    # Answers that agree are evidence only if they vary, and so are lengths that all grew alike.
    agree = sum(one[0] == other[0] for one, other in zip(old, new, strict=True)) >= SAME_ROWS * len(
        now
    )
    grew_alike = _mostly_one(
        int(one[1]) - int(other[1]) for one, other in zip(old, new, strict=True)
    )
    by_length = grew_alike and not _mostly_one(length for _, length in new)
    is_same = agree and (by_length or not _mostly_one(example.key.answer for example in shared))
    return hashes | {example.task.hash for example in shared if is_same}


def _mostly_one(values: Iterable[object]) -> bool:
    counts = Counter(values)
    return max(counts.values()) >= SAME_ROWS * counts.total()


def unspoiled_by(used: set[str], examples: Sequence[Example]) -> list[Example]:
    """Those whose family holds none of these task hashes."""
    # A family is named by the hash of one of its tasks, which may now lie in another split.
    spoiled = {
        example.family
        for example in examples
        if example.task.hash in used or example.family in used
    }
    return [example for example in examples if example.family not in spoiled]


def ledgers(store: Store) -> list[Ledger]:
    """The ledger of every name."""
    return [
        Ledger(store, path.name)
        for path in sorted((store.root / FOLDER).glob("*/"))
        if is_name(path.name)
    ]


def looks_by_name(store: Store, examples: Sequence[Example]) -> Counter[str]:
    """The looks taken so far at any of these tasks."""
    return +Counter({ledger.folder.name: ledger.looks_at(examples) for ledger in ledgers(store)})
