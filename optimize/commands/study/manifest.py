"""A study's manifests: `manifest-1.json`, and one more for each amendment.

None is ever rewritten.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from directives.credentials import masked
from directives.digest import digest
from directives.errors import InputError
from directives.stored import read_json, write_json
from evaluators.tasks.task import Example
from optimize.commands.study.design import Design
from optimize.commands.study.selection import Selection
from optimize.job.resume import describe_change

FORMAT = 1
# No answer depends on these, so an amendment of them alone goes on with the same look.
_PATIENCE = ("budget.", "study.pilot.budget.", "study.wanted_lift", "study.min_families")
_RETRY_RULE = (".retries", ".timeout")


@dataclass(frozen=True)
class FrozenTask:
    id: str
    hash: str
    family: str


@dataclass(frozen=True)
class Amendment:
    """What changed since the manifest before, and why.

    `seen` is what the study had shown by then: nothing, `partial`, or its outcome.
    """

    of: str  # the hash of the manifest before
    reason: str
    changes: tuple[str, ...]
    seen: str


@dataclass(frozen=True)
class Manifest:
    """A frozen design.

    `arguments` are the overrides that give `frozen` again, as long as nothing has drifted.
    """

    number: int
    name: str
    frozen_at: str
    arguments: tuple[str, ...]
    frozen: Mapping[str, Any]
    # Of the directive, the base, and the incumbent if there is one.
    texts: Mapping[str, Mapping[str, str]]
    look_id: str
    tasks: tuple[FrozenTask, ...]
    pilot: tuple[FrozenTask, ...]
    excluded: tuple[str, ...]
    amendment: Amendment | None = None
    hash: str = ""

    @property
    def is_pilot(self) -> bool:
        return not self.tasks

    def run_folder(self, folder: Path) -> Path:
        return folder / f"run-{self.look_id[:8]}"

    def selection(self, design: Design) -> Selection:
        found = {example.task.id: example for example in design.first.splits.test}
        ids = ([task.id for task in self.tasks], [task.id for task in self.pilot], self.excluded)
        return Selection(*([found[name] for name in group] for group in ids))


def draft(design: Design, selection: Selection, arguments: Sequence[str]) -> Manifest:
    first = design.first
    directives = {
        "directive": design.conditions[0].directive,
        "base": first.base,
        "current": first.current,
    }
    tasks, pilot = _frozen(selection.tasks), _frozen(selection.pilot)
    hashes = [[task.hash for task in group] for group in (tasks, pilot)]
    return Manifest(
        number=1,
        name=design.config.name,
        frozen_at=datetime.now(UTC).isoformat(timespec="seconds"),
        arguments=tuple(arguments),
        frozen=design.frozen,
        texts={role: directive.texts for role, directive in directives.items() if directive},
        look_id=digest(question(design.frozen), hashes)[:16],
        tasks=tasks,
        pilot=pilot,
        excluded=tuple(example.task.id for example in selection.excluded),
    )


def question(frozen: Mapping[str, Any]) -> dict[str, Any]:
    """The parts that an outcome rests on."""
    return {
        key: value
        for key, value in frozen.items()
        if not key.startswith(_PATIENCE) and not key.partition(" ")[0].endswith(_RETRY_RULE)
    }


def drift(manifest: Manifest, frozen: Mapping[str, Any]) -> list[str]:
    before = masked(manifest.frozen)
    # Other code may have other keys, which are no change that its user made.
    same_code = before["code"] == frozen["code"]
    keys = [key for key in {**before, **frozen} if same_code or (key in before and key in frozen)]
    return [
        describe_change(key, before.get(key), frozen.get(key))
        for key in keys
        if before.get(key) != frozen.get(key)
    ]


def changes(before: Manifest, after: Manifest) -> list[str]:
    moved = (before.tasks, before.pilot) != (after.tasks, after.pilot)
    sizes = f"the tasks changed ({len(before.tasks)} before, {len(after.tasks)} now)"
    return [*drift(before, after.frozen), *[sizes] * moved]


def write_manifest(folder: Path, manifest: Manifest) -> Manifest:
    content = TypeAdapter(Manifest).dump_python(manifest, mode="json", exclude={"hash"})
    sealed = replace(manifest, hash=digest(content))
    write_json(path_of(folder, manifest.number), {"hash": sealed.hash, **content}, version=FORMAT)
    return sealed


def read_manifests(folder: Path) -> list[Manifest]:
    """The folder's manifests, oldest first. Raises if one was edited, or the chain is broken."""
    manifests: list[Manifest] = []
    count = sum(path.stem[9:].isdigit() for path in folder.glob("manifest-*.json"))
    for number in range(1, count + 1):
        path = path_of(folder, number)
        content = read_json(path, version=FORMAT)
        remedy = "Restore it from version control, and make any change with beatblind study amend."
        if content.get("hash") != digest(
            {key: value for key, value in content.items() if key != "hash"}
        ):
            raise InputError(
                f"{path} was edited after it was frozen: its hash does not match. {remedy}"
            )
        try:
            manifest = TypeAdapter(Manifest).validate_python(content)
        except ValidationError as error:
            raise InputError(f"{path} is damaged. {remedy}") from error
        last_hash = manifests[-1].hash if manifests else None
        if (manifest.amendment and manifest.amendment.of) != last_hash:
            raise InputError(f"{path} does not amend the manifest before it. {remedy}")
        manifests.append(manifest)
    return manifests


def path_of(folder: Path, number: int) -> Path:
    return folder / f"manifest-{number}.json"


def _frozen(examples: Sequence[Example]) -> tuple[FrozenTask, ...]:
    return tuple(
        FrozenTask(example.task.id, example.task.hash, example.family) for example in examples
    )
