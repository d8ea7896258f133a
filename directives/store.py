"""The promoted store: an immutable folder for each version, and a pointer to the one in use."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from directives.credentials import masked
from directives.directive import Directive, check_text_key
from directives.errors import InputError, did_you_mean
from directives.names import check_name, is_name
from directives.stored import read_json, write_json, write_whole

FORMAT = 1
MANIFEST = "directive.json"
BASE_VERSION = 0  # what was in use before the first promotion


class NotPromotedError(InputError, LookupError):
    """No such name or version is in the store."""


class EditedWarning(UserWarning):
    """A promoted text is no longer the one that passed the gate."""


class Store:
    """The folder of promoted directives.

    `root` defaults to the variable BEATBLIND_PROMOTED, then to `promoted` in the working directory.
    """

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(root or os.environ.get("BEATBLIND_PROMOTED") or "promoted").absolute()

    def names(self) -> list[str]:
        return sorted(
            path.name
            for path in self.root.glob("*")
            if is_name(path.name) and self.versions(path.name)
        )

    def versions(self, name: str) -> list[int]:
        """The versions that were promoted, which the base is not."""
        folders = (
            path.parent.name for path in (self.root / check_name(name)).glob(f"v*/{MANIFEST}")
        )
        return sorted(
            int(folder[1:]) for folder in folders if re.fullmatch(r"v[1-9][0-9]*", folder)
        )

    def history(self, name: str) -> list[int]:
        """The versions that can be put in use: the base, if it is stored, then the promoted."""
        promoted = self.versions(name)
        if promoted and (self.folder(name, BASE_VERSION) / MANIFEST).exists():
            return [BASE_VERSION, *promoted]
        return promoted

    def folder(self, name: str, version: int) -> Path:
        return self.root / check_name(name) / f"v{version}"

    def current(self, name: str) -> int | None:
        """The version in use: the one last promoted or rolled back to."""
        pointer = self.root / check_name(name) / "current.json"
        if not pointer.exists():
            return max(self.versions(name), default=None)
        if not isinstance(version := read_json(pointer, version=FORMAT).get("version"), int):
            raise InputError(f"{pointer} names no version. Restore it from version control.")
        return version

    def load(self, name: str, version: int | None = None) -> Directive:
        version = self._existing(name, version)
        folder = self.folder(name, version)
        content = read_json(folder / MANIFEST, version=FORMAT)
        try:
            texts = {key: _read_text(folder, key) for key in content["texts"]}
            directive = replace(from_manifest(content, texts), name=name, version=version)
            edited = edited_texts(content, texts)
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{folder / MANIFEST} is damaged. Restore it from version control."
            ) from error
        for key in edited:
            warn_edited(str(folder / f"{key}.md"))
        return directive

    def is_edited(self, name: str, version: int) -> bool:
        folder = self.folder(name, version)
        content = read_json(folder / MANIFEST, version=FORMAT)
        return bool(
            edited_texts(content, {key: _read_text(folder, key) for key in content["texts"]})
        )

    def promote(self, directive: Directive) -> Directive:
        """Store a new version and put it in use. The caller holds `locked()`."""
        version = max(self.versions(directive.name), default=0) + 1
        promoted = replace(directive, version=version)
        self._write(promoted, self.folder(directive.name, version))
        self.use(directive.name, version)
        return promoted

    def keep_base(self, base: Directive) -> None:
        """Store what the first promotion replaces, as v0. The caller holds `locked()`."""
        folder = self.folder(base.name, BASE_VERSION)
        if folder.exists():  # left by a first promotion that was cut off
            shutil.rmtree(folder)
        self._write(replace(base, version=BASE_VERSION, evidence={}), folder)

    def use(self, name: str, version: int) -> None:
        write_json(
            self.root / name / "current.json",
            {"version": self._existing(name, version)},
            version=FORMAT,
        )

    def roll_back(self, name: str, version: int | None = None) -> int:
        """Put `version` in use, by default the one before that in use.

        The caller holds `locked()`.
        """
        if version is None:
            current = self._existing(name, None)
            earlier = [number for number in self.history(name) if number < current]
            if not earlier:
                raise InputError(
                    f'"{name}" is at v{current}, its earliest version, so there is none to go '
                    "back to."
                )
            version = earlier[-1]
        self.use(name, version)
        return version

    def add_audit(self, name: str, version: int, audit_id: str, figures: Mapping[str, Any]) -> None:
        """Store an audit beside the version's folder, which never changes.

        Each audit has its own file, so that git merges them.
        """
        with self.locked():
            write_json(
                self.root / check_name(name) / "audits" / f"v{version}-{audit_id}.json",
                figures,
                version=FORMAT,
            )

    def audits(self, name: str, version: int) -> list[dict[str, Any]]:
        """The oldest first."""
        paths = (self.root / check_name(name) / "audits").glob(f"v{version}-*.json")
        return sorted(
            (read_json(path, version=FORMAT) for path in paths),
            key=lambda audit: audit["audited_at"],
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Excludes other writers of the store and of its ledger."""
        from filelock import FileLock  # late, because loading needs no lock and must stay fast

        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".lock"):
            # Without `-text`, git on Windows would change the line ends of a text that passed the
            # gate.
            for name, content in (
                (".gitignore", ".lock\n.draft-*\n.*.tmp\n"),
                (".gitattributes", "*.md -text\n"),
            ):
                if not (self.root / name).exists():
                    write_whole(self.root / name, content)
            yield

    def _write(self, directive: Directive, folder: Path) -> None:
        draft = folder.with_name(f".draft-{os.urandom(4).hex()}")
        for key, text in directive.texts.items():
            write_whole(draft / f"{key}.md", text)
        write_json(draft / MANIFEST, manifest(directive), version=FORMAT)
        draft.rename(folder)

    def _existing(self, name: str, version: int | None) -> int:
        # The pointer is read first, because a promotion writes it last.
        version = self.current(name) if version is None else version
        versions = self.history(name)
        if not versions:
            names = self.names()
            if names:
                remedy = f"These exist: {', '.join(names)}.{did_you_mean(name, names)}"
            else:
                remedy = (
                    "Nothing is promoted there. "
                    "Set BEATBLIND_PROMOTED or pass root= to read another folder."
                )
            raise NotPromotedError(f'{self.root} has no directive named "{name}". {remedy}')
        if version not in versions:
            raise NotPromotedError(
                f'"{name}" has no version {version!r}. '
                f"These exist: {', '.join(map(str, versions))}."
            )
        return version


def manifest(directive: Directive) -> dict[str, Any]:
    """All of a directive, with the SHA-256 of each text in its place."""
    return {
        **masked(asdict(directive)),
        "texts": {key: _sha256(text) for key, text in directive.texts.items()},
    }


def from_manifest(content: Mapping[str, Any], texts: Mapping[str, str]) -> Directive:
    known = {
        field.name: content[field.name] for field in fields(Directive) if field.name in content
    }
    known |= {
        "texts": texts,
        "surfaces": tuple(content["surfaces"]),
        "labels": tuple(content["labels"]),
    }
    return Directive(**known)


def edited_texts(content: Mapping[str, Any], texts: Mapping[str, str]) -> list[str]:
    return [key for key, text in texts.items() if _sha256(text) != content["texts"][key]]


def warn_edited(place: str) -> None:
    warnings.warn(
        f"{place} was edited after its gate, so its evidence no longer applies. "
        "Restore it, or put the new text through `beatblind gate`.",
        EditedWarning,
        stacklevel=4,  # the caller of `load`
    )


def _read_text(folder: Path, key: str) -> str:
    check_text_key(key)
    path = folder / f"{key}.md"
    try:
        return path.read_bytes().decode()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Restore it from version control."
        ) from error


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
