"""Which tasks each name has trained on and looked at. Each entry is a file, so git merges them."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from directives.digest import digest
from directives.directive import Directive
from directives.errors import InputError
from directives.names import check_name, is_name
from directives.store import Store
from directives.stored import read_json, write_json
from evaluators.tasks.task import Example
from optimize.state.events import PASSED, Decision, Look
from optimize.state.findings import Findings
from optimize.state.rows import family_names, seen_in
from optimize.state.rows import row_marks as row_marks
from optimize.state.withheld import is_stand_in, restore, withhold

FORMAT = 1
FOLDER = "_ledger"
FIRST_ALPHA = 0.025
# When a use or a look was first recorded. In stored format 1, an entry may lack it.
_WRITTEN = "written_ns"
_PROVIDER = re.compile(r".*/|(?:(?:us|eu|apac|global)\.)?(?:anthropic|openai|meta|amazon)\.")
_SNAPSHOT = re.compile(
    r"(?:[-@:](?:latest|preview|\d{4}-\d\d-\d\d|\d\d-\d\d(?:\d\d)?|\d{8}|\d{4}|00\d|v\d:\d))+$"
)

Entry = TypeVar("Entry", Look, Decision, Findings)


def alpha_of(look: int) -> float:
    """0.025 for the first look, and 0.025 / (j(j-1)) for look j: 5% between two promotions."""
    return FIRST_ALPHA if look == 1 else FIRST_ALPHA / (look * (look - 1))


class Ledger:
    """Whoever counts looks and then writes one holds `store.locked()` throughout."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        # Folders that differ only in case are one folder on macOS and Windows, so they are one
        # ledger everywhere.
        self.folder = store.root / FOLDER / check_name(name).lower()
        self._held: set[str] = set()

    def hold(self, *directives: Directive | None) -> None:
        """Keep these directives' texts out of stored looks, and put them back on reading.

        Call it before reading or recording a look. The look's id covers them, so whoever resumes
        it holds them again. They are stored only once the look has passed.
        """
        for directive in filter(None, directives):
            self._held.update(directive.texts.values(), directive.settings.get("replaces", ()))

    def record_use(self, examples: Sequence[Example]) -> None:
        """These tasks help to choose a text, so they can never test one under this name."""
        hashes = sorted({example.task.hash for example in examples})
        path = self.folder / f"used-{digest(hashes)[:16]}.json"
        if hashes and not path.exists():
            entry = {"tasks": hashes, "rows": row_marks(examples), _WRITTEN: time.time_ns()}
            with self.store.locked():
                write_json(path, entry, version=FORMAT)

    def unspoiled(self, examples: Sequence[Example]) -> list[Example]:
        """Those whose family holds no task, and no near copy of one, that trained or selected."""
        used = {task for entry in self._entries("used") for task in seen_in(entry, examples)}
        return unspoiled_by(used, examples)

    def family_names(self) -> set[str]:
        """The names that families had when they were used or looked at, under any name."""
        return {
            name
            for ledger in ledgers(self.store)
            for entry in ledger._entries_of_tasks()
            for name in family_names(entry)
        }

    def splits_copies_apart(self, examples: Sequence[Example]) -> bool:
        """Whether these rows keep stored splits that dealt near copies separately.

        Entries of stored format 1 that have no date were split so. The rows keep those splits if
        this name has such an entry, or if one under another name holds mostly these rows.
        """
        hashes = {example.task.hash for example in examples}
        return self._has_undated_entries() or any(
            2 * len(hashes.intersection(entry["tasks"])) > len(set(entry["tasks"]))
            for ledger in ledgers(self.store)
            for entry in ledger._entries_of_tasks()
            if _WRITTEN not in entry
        )

    def next_look(
        self,
        examples: Sequence[Example],
        model: str = "",
        finalist: Directive | None = None,
        base: Mapping[str, str] | None = None,
    ) -> int:
        """The number that a look at these tasks would have.

        Earlier looks count since the last promotion, on this model, if they saw over half of the
        tasks. One at the same text counts if it saw any, or a text could be tried on ever more rows
        at no price. Looks under other names count too, unless they had another `base`.
        """
        hashes = {example.task.hash for example in examples}
        number = 1
        for entry in (*self._looks_since_promotion(), *self._looks_of_other_names(base)):
            if not _same_model(entry.get("model", ""), model):
                continue
            seen = len(hashes & seen_in(entry, examples))
            is_same_text = finalist and finalist.fingerprint == self._fingerprint(entry)
            number += seen > (0 if is_same_text else len(hashes) / 2)
        return number

    def looks_at(self, examples: Sequence[Example]) -> int:
        """All that saw any of these tasks. A study promotes nothing, so it counts them all."""
        hashes = {example.task.hash for example in examples}
        return sum(
            not hashes.isdisjoint(seen_in(entry, examples)) for entry in self._counted_looks()
        )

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
            write_json(self._path("void", look_id), {}, version=FORMAT)

    def is_void(self, look_id: str) -> bool:
        return self._path("void", look_id).exists() and self.verdict(look_id) is None

    def study_looks(self) -> list[set[str]]:
        """The task hashes of each."""
        return [set(entry["tasks"]) for entry in self._entries("look") if entry.get("of_study")]

    def look(self, look_id: str) -> Look | None:
        """Read a stored look.

        A text that is withheld, and not held, reads as a stand-in. Such a `base` is None.
        """
        look = self._read(Look, self._path("look", look_id))
        if look and look.base and any(map(is_stand_in, look.base.values())):
            return replace(look, base=None)
        return look

    def verdict(self, look_id: str) -> Decision | None:
        return self._read(Decision, self._path("verdict", look_id))

    def findings(self, look_id: str) -> Findings | None:
        return self._read(Findings, self._path("study", look_id))

    def record_findings(self, look_id: str, findings: Findings) -> None:
        write_json(self._path("study", look_id), _as_json(findings), version=FORMAT)

    def record_look(self, look: Look) -> None:
        path = self._path("look", look.id)
        entry = withhold(_as_json(look), self._held) | {
            "fingerprint": look.finalist.fingerprint,
            "base_digest": None if look.base is None else _base_digest(look.base),
        }
        # A void look that is recorded again keeps its age, on which the splits may rest.
        earlier = read_json(path, version=FORMAT) if path.exists() else {_WRITTEN: time.time_ns()}
        if _WRITTEN in earlier:
            entry[_WRITTEN] = earlier[_WRITTEN]
        write_json(path, entry, version=FORMAT)
        self._path("void", look.id).unlink(missing_ok=True)

    def record_verdict(self, look_id: str, decision: Decision) -> None:
        if decision.verdict in PASSED:
            self._release_texts(look_id)
        write_json(self._path("verdict", look_id), _as_json(decision), version=FORMAT)

    def _release_texts(self, look_id: str) -> None:
        """Store the text that passed and what it replaces, for `promoted use`, and its base."""
        path = self._path("look", look_id)
        if not path.exists():
            return
        entry = read_json(path, version=FORMAT)
        # Before a first promotion, the incumbent is the text that becomes v0.
        released = (
            ("finalist", "base") if entry.get("in_use") else ("finalist", "base", "incumbent")
        )
        passed = {key: entry[key] for key in released if key in entry}
        if (restored := restore(passed, self._held)) != passed:
            write_json(path, entry | restored, version=FORMAT)

    def _has_undated_entries(self) -> bool:
        return any(_WRITTEN not in entry for entry in self._entries_of_tasks())

    def _counted_looks(self) -> list[dict[str, Any]]:
        looks = self._entries("look")
        return [entry for entry in looks if not self.is_void(entry["id"])]

    def _looks_since_promotion(self) -> list[dict[str, Any]]:
        newest = self.newest_version()
        return [entry for entry in self._counted_looks() if _version_before(entry) >= newest]

    def _looks_of_other_names(self, base: Mapping[str, str] | None) -> list[dict[str, Any]]:
        """Those from `base`, since the last promotion of this name and of theirs."""
        newest = self.newest_version()
        settled = [entry for entry in self._counted_looks() if _version_before(entry) < newest]
        since = max((entry.get(_WRITTEN, 0) for entry in settled), default=-1)
        if self._has_undated_entries():  # its runs were planned without the other names' looks
            since = max(since, 0)
        return [
            entry
            for ledger in ledgers(self.store)
            if ledger.folder != self.folder
            for entry in ledger._looks_since_promotion()
            if entry.get(_WRITTEN, 0) > since and _may_have_base(entry, base)
        ]

    def _fingerprint(self, entry: Mapping[str, Any]) -> str:
        if "fingerprint" in entry:
            return str(entry["fingerprint"])
        return _validated(Look, entry, self._path("look", entry["id"])).finalist.fingerprint

    def _entries_of_tasks(self) -> list[dict[str, Any]]:
        return [*self._entries("used"), *self._entries("look")]

    def _entries(self, kind: str) -> list[dict[str, Any]]:
        entries = []
        for path in self.folder.glob(f"{kind}-*.json"):
            entry = read_json(path, version=FORMAT)
            if kind == "look":
                _validated(Look, entry, path)
            elif "tasks" not in entry:
                raise _damaged(path)
            entries.append(entry)
        return entries

    def _path(self, kind: str, look_id: str) -> Path:
        return self.folder / f"{kind}-{look_id}.json"

    def _read(self, kind: type[Entry], path: Path) -> Entry | None:
        if not path.exists():
            return None
        return _validated(kind, restore(read_json(path, version=FORMAT), self._held), path)


_ADAPTERS: dict[type, TypeAdapter[Any]] = {
    kind: TypeAdapter(kind) for kind in (Look, Decision, Findings)
}


def _as_json(entry: Look | Decision | Findings) -> dict[str, Any]:
    return dict(_ADAPTERS[type(entry)].dump_python(entry, mode="json"))


def _validated(kind: type[Entry], content: Mapping[str, Any], path: Path) -> Entry:
    try:
        entry: Entry = _ADAPTERS[kind].validate_python(content)
    except ValidationError as error:
        raise _damaged(path) from error
    return entry


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Restore it from version control.")


def _version_before(look: Mapping[str, Any]) -> int:
    """The newest version when a look opened, or 0."""
    if look.get("after") is not None:
        return int(look["after"])
    return (look.get("in_use") or {}).get("version") or 0


def _base_digest(base: Mapping[str, str]) -> str:
    return digest(sorted(" ".join(text.split()) for text in base.values() if text.strip()))


def _may_have_base(look: Mapping[str, Any], base: Mapping[str, str] | None) -> bool:
    if base is None or look.get("base") is None:
        return True
    return (look.get("base_digest") or _base_digest(look["base"])) == _base_digest(base)


def _same_model(first: str, second: str) -> bool:
    """A model is the same under its provider's prefix and its dated aliases. No name fits any."""
    return not (first and second) or _undated(first) == _undated(second)


def _undated(model: str) -> str:
    name = _SNAPSHOT.sub("", _PROVIDER.sub("", model.casefold()))
    return name.replace(".", "-").removesuffix("-0")


def unspoiled_by(used: set[str], examples: Sequence[Example]) -> list[Example]:
    """Those whose family holds none of these task hashes."""
    # A family is named by the hash of one of its tasks, which may now lie in another split.
    spoiled = {
        example.family
        for example in examples
        if example.task.hash in used or example.declared_family in used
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
