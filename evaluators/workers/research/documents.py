"""A folder of dated documents, read once.

No file is opened later, so no name that a model gives leads out of the folder.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from directives.decoding import read_text
from directives.errors import InputError
from evaluators.scoring.functions import describe, load_function
from evaluators.workers.research.dates import YEAR_FIRST, read_date

SUFFIXES = (".md", ".markdown", ".txt", ".rst")
HEAD_LINES = 20
# To pass over these in silence would leave facts that no attempt can find.
_NEED_EXPORT = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".htm", ".html")
_DATE_LINE = re.compile(
    r"[\W_]*(?:date|published|(?:last[ _-])?(?:updated|modified))[*_\"\s]*[:=](.*\w.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Document:
    """One document.

    `name` is its path within the folder. Where there is no `day`, `undated` says why.
    """

    name: str
    text: str
    day: date | None
    undated: str = ""


def read_documents(source: str) -> list[Document]:
    """Read the documents of a folder or a function.

    `source` is a folder, or `path.py:name` or `module:name` of a function that returns texts by
    their names.
    """
    folder = Path(source).expanduser()
    is_function = not folder.exists() and re.fullmatch(r".{2,}:[^\W\d]\w*", source)
    texts = _generated(source) if is_function else dict(_files(folder))
    if not texts:
        raise InputError(
            f"worker.documents: {source} holds no documents. Put {', '.join(SUFFIXES)} files in it."
        )
    return [_document(name, text) for name, text in sorted(texts.items())]


def _generated(reference: str) -> Mapping[str, str]:
    function = load_function(reference, "worker.documents")
    try:
        texts = function()
    except Exception as error:
        raise InputError(
            f"worker.documents: {reference} raised {describe(error)}. Fix it and run again."
        ) from error
    if not isinstance(texts, Mapping) or not all(
        isinstance(part, str) for pair in texts.items() for part in pair
    ):
        raise InputError(
            f"worker.documents: {reference} returned {texts!r:.80}. "
            "Return a dict from names to texts."
        )
    return texts


def _files(folder: Path) -> Iterator[tuple[str, str]]:
    if not folder.is_dir():
        raise InputError(
            f"worker.documents: {folder} is not a folder. Give its path from {Path.cwd()}."
        )
    paths = list(_walk(folder))
    exported = {path.with_suffix("") for path in paths if path.suffix.lower() in SUFFIXES}
    for path in paths:
        if path.suffix.lower() in _NEED_EXPORT and exported.isdisjoint(
            (path, path.with_suffix(""))
        ):
            raise InputError(
                f"{path} is not plain text. Export it as {path.stem}.txt beside it, or move it out."
            )
        if (path.suffix.lower() in SUFFIXES or path.is_dir()) and not path.resolve().is_relative_to(
            folder.resolve()
        ):
            raise InputError(
                f"{path} is a link that leads out of {folder}. "
                "Put a copy in its place, or remove it."
            )
        if path.suffix.lower() in SUFFIXES and not path.is_dir():
            if not (text := read_text(path)).strip():
                raise InputError(
                    f"{path} is empty, as a failed export leaves it. Save it again, or remove it."
                )
            yield path.relative_to(folder).as_posix(), text


def _walk(folder: Path) -> Iterator[Path]:
    """Without what editors, archives and version control leave behind."""

    def refuse(error: OSError) -> None:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}). Check its permissions."
        )

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield from (
            Path(parent, name)
            for name in sorted(folders + files)
            if not name.startswith((".", "~$"))
        )


def _document(name: str, text: str) -> Document:
    """Of several dates the latest counts, so that nothing added in an update crosses a cutoff."""
    name = unicodedata.normalize("NFC", name.encode(errors="replace").decode())
    lines = (
        unicodedata.normalize("NFC", text.encode(errors="replace").decode()).strip().splitlines()
    )
    text = "\n".join(lines)
    head = [line for line in lines if line.strip()][:HEAD_LINES]
    given = [found[0] for found in YEAR_FIRST.finditer(name)]
    given += [found[1].strip(" *_\"'") for line in head if (found := _DATE_LINE.match(line))]
    try:
        days = list(map(read_date, given))
    except InputError as error:
        return Document(name, text, None, str(error))
    return Document(name, text, max(days)) if days else Document(name, text, None, "it has no date")
