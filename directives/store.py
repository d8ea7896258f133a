"""The promoted store: an immutable folder for each version, and a pointer to the one in use."""

from __future__ import annotations

import hashlib
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from directives.directive import Directive, check_name, check_text_key, is_name
from directives.errors import InputError, did_you_mean
from directives.stored import read_json, write_json, write_whole

FORMAT = 1


class NotPromotedError(InputError, LookupError):
    """No such name or version is in the store."""


class Store:
    """`root` defaults to the variable BEATBLIND_PROMOTED, then to `promoted` in the working directory."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(root or os.environ.get("BEATBLIND_PROMOTED") or "promoted").absolute()

    def names(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("*") if is_name(path.name) and self.versions(path.name))

    def versions(self, name: str) -> list[int]:
        folders = (path.parent.name for path in (self.root / check_name(name)).glob("v*/directive.json"))
        return sorted(int(folder[1:]) for folder in folders if re.fullmatch(r"v[1-9][0-9]*", folder))

    def folder(self, name: str, version: int) -> Path:
        return self.root / check_name(name) / f"v{version}"

    def current(self, name: str) -> int | None:
        """The version in use: the one last promoted or rolled back to."""
        pointer = self.root / check_name(name) / "current.json"
        if pointer.exists():
            return int(read_json(pointer, version=FORMAT)["version"])
        return max(self.versions(name), default=None)

    def load(self, name: str, version: int | None = None) -> Directive:
        version = self._existing(name, version)
        folder = self.folder(name, version)
        content = read_json(folder / "directive.json", version=FORMAT)
        texts = {key: _read_text(folder, key, sha256) for key, sha256 in content["texts"].items()}
        lists = {key: tuple(content[key]) for key in ("surfaces", "labels")}
        return Directive(**{**content, **lists, "texts": texts, "name": name, "version": version})

    def promote(self, directive: Directive) -> Directive:
        """Store a new version and put it in use. The caller holds `locked()`."""
        version = max(self.versions(directive.name), default=0) + 1
        promoted = replace(directive, version=version)
        folder = self.folder(directive.name, version)
        draft = folder.with_name(f".draft-{os.urandom(4).hex()}")
        for key, text in directive.texts.items():
            write_whole(draft / f"{key}.md", text)
        hashes = {key: _sha256(text.encode()) for key, text in directive.texts.items()}
        write_json(draft / "directive.json", {**asdict(promoted), "texts": hashes}, version=FORMAT)
        draft.rename(folder)
        self.use(directive.name, version)
        return promoted

    def use(self, name: str, version: int) -> None:
        write_json(self.root / name / "current.json", {"version": self._existing(name, version)}, version=FORMAT)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Excludes other writers of the store and of its ledger."""
        from filelock import FileLock  # late, because loading needs no lock and must stay fast

        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".lock"):
            # Without `-text`, git on Windows would change the line ends of a text that passed the gate.
            for name, content in ((".gitignore", ".lock\n.draft-*\n.*.tmp\n"), (".gitattributes", "*.md -text\n")):
                if not (self.root / name).exists():
                    write_whole(self.root / name, content)
            yield

    def _existing(self, name: str, version: int | None) -> int:
        versions = self.versions(name)
        if not versions:
            names = self.names()
            known = f"These exist: {', '.join(names)}.{did_you_mean(name, names)}" if names else ""
            remedy = known or "Nothing is promoted there. Set BEATBLIND_PROMOTED or pass root= to read another folder."
            raise NotPromotedError(f'{self.root} has no directive named "{name}". {remedy}')
        version = self.current(name) if version is None else version
        if version not in versions:
            raise NotPromotedError(f'"{name}" has no version {version}. These exist: {", ".join(map(str, versions))}.')
        return version


def load(name: str, version: int | None = None, *, root: str | os.PathLike[str] | None = None) -> Directive:
    """The promoted directive called `name`, or one pinned `version` of it."""
    return Store(root).load(name, version)


def _read_text(folder: Path, key: str, sha256: str) -> str:
    check_text_key(key)
    path = folder / f"{key}.md"
    try:
        content = path.read_bytes()
        text = content.decode()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore it from version control.") from error
    if _sha256(content) != sha256:
        warnings.warn(
            f"{path} was edited after its gate, so its evidence no longer applies. "
            "Restore it, or put the new text through `beatblind gate`.",
            stacklevel=2,
        )
    return text


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
