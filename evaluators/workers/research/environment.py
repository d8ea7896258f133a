"""An environment for searching and reading documents as they stood on a task's `as_of` day."""

import math
import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from directives.digest import digest
from directives.errors import InputError
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.citations import citations, names
from evaluators.tasks.task import Task
from evaluators.workers.environments.tools import Toolbox, ToolError
from evaluators.workers.research.dates import read_date
from evaluators.workers.research.documents import Document, read_documents
from evaluators.workers.research.index import Index

RESULTS = 5
PAGE_CHARACTERS = 6000
CUTOFF_COLUMN = re.compile(r"\s*as[\s_-]*of\s*", re.IGNORECASE)


class Reader:
    """One attempt's view of the documents. The public methods are the model's tools."""

    def __init__(
        self, documents: Sequence[Document], index: Index, until: date | None, reads: Sequence[str]
    ) -> None:
        self._documents = {
            document.name: document
            for document in documents
            if until is None or (document.day and document.day <= until)
        }
        self._index = index
        self._until = until
        self.reads = list(reads)
        self.toolbox = Toolbox(self.search, self.read)

    def search(self, query: str) -> str:
        """Find documents by keywords. Gives the name, the date and a snippet of the best matches."""
        hits = self._index.search(query, self._until, RESULTS)
        return (
            "\n".join(f"{_heading(document)}: {snippet}" for document, snippet in hits)
            or "No document matches."
        )

    def read(self, name: str, page: int = 1) -> str:
        """Read a document. In your answer, cite it beside each claim as [name]. Cite only what was read."""
        known = (
            [name]
            if name in self._documents
            else [known_name for known_name in self._documents if names(name, known_name)]
        )
        if len(known) != 1:
            # A document after the cutoff gets the same words, or its name would tell that it is to
            # come.
            raise ToolError(
                f'There is no document "{name:.200}". Give a whole name, as search shows it.'
            )
        document = self._documents[known[0]]
        pages = max(1, math.ceil(len(document.text) / PAGE_CHARACTERS))
        if not 1 <= page <= pages:
            raise ToolError(f"The page must be from 1 to {pages}.")
        self.reads.append(document.name)
        place = f", page {page} of {pages}" if pages > 1 else ""
        return (
            f"{_heading(document)}{place}\n"
            f"{document.text[(page - 1) * PAGE_CHARACTERS : page * PAGE_CHARACTERS]}"
        )


class Research:
    """The environment that offers `search` and `read` over a set of documents.

    `reads` are those of the work that an attempt builds on. It may cite them without reading them
    again.
    """

    def __init__(
        self, documents: Sequence[Document], index: Index, reads: Sequence[str] = ()
    ) -> None:
        self._documents = documents
        self._index = index
        self._reads = reads

    @staticmethod
    def of(source: str) -> "Research":
        documents = read_documents(source)
        return Research(documents, Index(documents))

    @property
    def digest(self) -> str:
        """Of the names and texts, and not of where the folder is."""
        return digest([(document.name, document.text) for document in self._documents])

    def building_on(self, earlier: Attempt) -> "Research":
        return Research(self._documents, self._index, (earlier.state or {}).get("read", ()))

    def cutoff(self, task: Task, place: str) -> date | None:
        """The last day whose documents the task may see."""
        cells = (
            str(cell)
            for name, cell in task.fields.items()
            if CUTOFF_COLUMN.fullmatch(name) and cell is not None
        )
        if not (cell := next(cells, "").strip()):
            return None
        try:
            until = read_date(cell)
        except InputError as error:
            raise InputError(
                f'{place}, column "as_of": {error}. Write it as 2031-03-24.'
            ) from error
        document = next((document for document in self._documents if document.day is None), None)
        if document:
            raise InputError(
                f'worker.documents: "{document.name}" cannot be held against the as_of of {place}, '
                f'because {document.undated}. Start it with a line such as "Date: 2031-03-24".'
            )
        return until

    def open(self, task: Task) -> Reader:
        return Reader(
            self._documents, self._index, self.cutoff(task, f"Task {task.id}"), self._reads
        )

    def tools(self, session: Reader) -> Any:
        return session.toolbox.schemas

    def call(self, session: Reader, name: str, arguments: dict[str, Any]) -> Any:
        return session.toolbox.call(name, arguments)

    def score(self, session: Reader, attempt: Attempt) -> tuple[float, str]:
        """Score the answer without its key.

        The score rises with the reading behind an answer. It is never 1, since no answer is known
        to be complete without the key.
        """
        cited = citations(attempt.output, session.reads)
        if cited.unread:
            return 0.0, cited.fault
        if not cited.sound:
            return 0.0, "It cites no document that was read. Cite each as [name]."
        return len(session.reads) / (len(session.reads) + 1), ""

    def close(self, session: Reader) -> dict[str, Any]:
        return {"read": session.reads}

    def restore(self, task: Task, state: dict[str, Any]) -> None:
        """Reading changes nothing, so any attempt can be kept."""


def _heading(document: Document) -> str:
    return f"[{document.name}] ({document.day or 'undated'})"
