"""Writing files whole or not at all, and reading back those that carry a format version."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from directives.credentials import masked
from directives.errors import InputError


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, even if the process dies or the disk fills."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, Any], *, version: int) -> None:
    document = masked({"format": version, **content})
    write_whole(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path, *, version: int) -> dict[str, Any]:
    """The content of a file from `write_json`, without its `format`."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Restore it from version control or a backup."
        ) from error
    check_format(path, content.get("format") if isinstance(content, dict) else None, version)
    return {key: value for key, value in content.items() if key != "format"}


def check_format(path: Path, found: object, version: int) -> None:
    if not isinstance(found, int):
        raise InputError(
            f"{path} has no format version, so beatblind did not write it. "
            "Move it away or restore it."
        )
    if found > version:
        raise InputError(
            f"{path} has format {found}, and this release reads up to {version}. Upgrade beatblind."
        )
