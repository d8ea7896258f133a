"""The folder that a coding agent starts from, and what it changed in its copy."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from directives.compose import fill
from directives.digest import digest
from directives.errors import InputError
from evaluators.tasks.task import Task
from evaluators.workers.coding.transcript import storable

# Changed files are stored with the attempt, in the cache and in the journal.
MAX_KEPT_BYTES = 2_000_000
# Tools fill these as they run. They are copied, but what happens in them is not the agent's work.
_UNWATCHED = {
    ".git",
    ".venv",
    "node_modules",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
}


class StartingFolder:
    """The folder that each attempt starts from a copy of.

    `pattern` may hold `{{column}}`, for a folder to each task. With none, an attempt starts in an
    empty folder.
    """

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        fixed, braces, _ = pattern.partition("{{")
        self._root = Path(fixed.rpartition("/")[0] if braces else fixed).expanduser().resolve()
        if pattern and not self._root.is_dir():
            raise InputError(
                f"worker.folder: there is no folder {self._root}. "
                "Give its path from the working directory."
            )
        if pattern and Path.cwd().is_relative_to(self._root):
            raise InputError(
                f"worker.folder: {self._root} holds the working directory, so the agent could be "
                "handed the answers and the run's own files. "
                "Name a folder below or beside it, as in repo or repos/{{column}}."
            )

    @property
    def digest(self) -> str:
        return digest(self._pattern, snapshot(self._root)) if self._pattern else ""

    def copy(self, task: Task, to: Path) -> None:
        if not self._pattern:
            to.mkdir()
            return
        source = Path(fill(self._pattern, task.fields)).expanduser().resolve()
        # An empty field would name the root, which holds every task's folder.
        is_inside = self._root in source.parents or "{{" not in self._pattern
        if not is_inside or not source.is_dir():
            raise InputError(
                f"worker.folder, for task {task.id}: {source} is no folder within {self._root}. "
                "Fix the task's field."
            )
        shutil.copytree(source, to, symlinks=True, ignore=partial(_left_out, source))
        _turn_links_inward(source, to.resolve())


def _left_out(source: Path, parent: str, names: list[str]) -> list[str]:
    """The names that a copy of the folder leaves out.

    Sockets and pipes cannot be copied. Through a worktree's .git, the agent would commit to the
    user's branch.
    """
    paths = [Path(parent, name) for name in names]
    special = [
        path.name for path in paths if not (path.is_symlink() or path.is_file() or path.is_dir())
    ]
    if ".git" in names and _is_repository_elsewhere(Path(parent, ".git"), source):
        special.append(".git")
    return special


def _is_repository_elsewhere(git: Path, source: Path) -> bool:
    named = Path(
        os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip() if git.is_file() else git.name
    )
    return named.is_absolute() or not _real(git.parent / named).is_relative_to(source)


def _turn_links_inward(source: Path, copy: Path) -> None:
    """Point absolute links at the copy, or the agent could write in the user's own folder."""
    for link in [path for path in _walk(copy) if path.is_symlink()]:
        if (target := _real(link)).is_relative_to(source):
            link.unlink()
            link.symlink_to(copy / target.relative_to(source))


def _walk(folder: Path, skipped: Collection[str] = ()) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = set(folders).difference(skipped)
        yield from (Path(parent, name) for name in (*folders, *files))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises at a loop of links


def snapshot(folder: Path) -> dict[str, str]:
    """A hash for each file and link, by its path."""
    paths = (path for path in _walk(folder, _UNWATCHED) if path.is_symlink() or path.is_file())
    return dict(sorted((path.relative_to(folder).as_posix(), _hash(path)) for path in paths))


def changes(folder: Path, before: Mapping[str, str]) -> dict[str, Any]:
    """What the agent changed in the folder.

    That is the text of each new or changed file, the deleted files, and the changed files whose
    text is not kept.
    """
    after = snapshot(folder)
    sizes = {
        name: (folder / name).lstat().st_size for name in after if after[name] != before.get(name)
    }
    texts = {}
    room = MAX_KEPT_BYTES
    for name in sorted(sizes, key=sizes.__getitem__):
        if sizes[name] <= room and (text := _text(folder / name)) is not None:
            texts[name], room = text, room - sizes[name]
    return {
        "files": {storable(name): storable(texts[name]) for name in sorted(texts)},
        "deleted": [storable(name) for name in before if name not in after],
        "unread": [storable(name) for name in sizes if name not in texts],
    }


def _hash(path: Path) -> str:
    if path.is_symlink():
        return f"link to {os.fsencode(path.readlink())!r}"
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:
        return "unreadable"


def _text(path: Path) -> str | None:
    """A link is not followed, since it may lead out of the folder."""
    with suppress(UnicodeDecodeError, PermissionError):
        if not path.is_symlink() and b"\0" not in (content := path.read_bytes()):
            return content.decode()
    return None
