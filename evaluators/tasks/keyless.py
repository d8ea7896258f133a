"""Telling rows that have no answer keys from rows whose keys were lost by mistake."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from directives.errors import InputError
from evaluators.tasks.config import DataConfig
from evaluators.tasks.files.cells import Row, as_text
from evaluators.tasks.files.headers import fold, roots
from evaluators.tasks.task import Example

# Which rows may lack a key that the judge needs: none, all the rows of a file, or any.
Keyless = Literal["none", "whole_files", "any"]

# The last word of a column that logs keep about a request. Any other column may be the key.
_BOOKKEEPING = re.compile(
    r"(?:^|[\W_])(?:id|uuid|guid|index|row|time|timestamp|ts|date|datetime|at|created|user|session"
    r"|model|temperature|tokens|usage|latency|duration|ms|cost|metadata|unnamed: \d+)$"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def possible_keys(rows: Sequence[Row], claimed: Iterable[str]) -> list[str]:
    """The filled columns that are neither `claimed` nor a log's bookkeeping."""
    taken = {root for name in claimed for root in (fold(name), *roots(name))}
    filled = {
        name: None for row in rows for name, cell in row.cells.items() if as_text(cell).strip()
    }
    return [
        name
        for name in filled
        if fold(name) not in taken and not _BOOKKEEPING.search(fold(_CAMEL_HUMP.sub("_", name)))
    ]


def with_keys(examples: Iterable[Example], written: Mapping[str, str]) -> list[Example]:
    """`examples`, with the keys that a model has `written` for them, by task id."""
    return [
        replace(example, key=replace(example.key, answer=answer, is_model_labelled=True))
        if (answer := written.get(example.task.id))
        else example
        for example in examples
    ]


def require_keys(file: Sequence[Example], config: DataConfig, keyless: Keyless) -> None:
    """Raises InputError if one file's examples lack keys that `keyless` does not let them lack."""
    lacking = [example for example in file if not example.key.answer]
    if not lacking or keyless == "any" or (keyless == "whole_files" and len(lacking) == len(file)):
        return
    if config.answer is None:
        raise InputError(
            "data.answer is not set, and the judge needs it. Name the column, or use judge=none."
        )
    empty = f'{lacking[0].place}: the column "{config.answer}" is empty'
    if keyless == "none":
        raise InputError(f"{empty}. Fill it in, or use judge=none to grade by the check alone.")
    raise InputError(
        f"{empty}, as in {len(lacking):,} of the {len(file):,} rows. Fill it in, or remove the "
        "row. If keys are meant to be lacking, add gate.labels=80 to label the test tasks that "
        "matter, and for a search teacher.name=<model> to have the other keys written."
    )
