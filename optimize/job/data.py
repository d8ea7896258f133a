"""A job's tasks, read and split."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from directives.compose import fill, placeholders
from directives.errors import InputError
from evaluators.measure.judging.judges import infer_labels
from evaluators.scoring.answers import normalize
from evaluators.scoring.functions import describe, load_function
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.files.limits import USE_A_SAMPLE
from evaluators.tasks.files.tables import encoding_note
from evaluators.tasks.splits import Splits, leaks, split
from evaluators.tasks.task import Example, find_field
from evaluators.workers.build import require_cutoffs
from optimize.job.config import Config
from optimize.job.mlflow_data import from_mlflow

FEWEST_TRAIN = FEWEST_HELDOUT = 3
_FUNCTION = re.compile(r"(.+\.py|[\w.]+):[^\W\d]\w*")


def read_examples(config: Config) -> tuple[list[Example], list[Example]]:
    """Those of `data.path` and those of `data.test`, before any split."""
    data = config.data.model_copy(
        update={"path": _rows(config.data.path), "test": _rows(config.data.test)}
    )
    judge = config.judge
    data = from_mlflow(data, needs_answer=judge.needs_answer)
    main, test = load_examples(
        data,
        needs_answer=judge.needs_answer,
        numeric=judge.kind == "numeric",
        letters=judge.kind == "choice",
    )
    return (
        (list(map(keys.plain, main)), list(map(keys.plain, test)))
        if (keys := judge.keys)
        else (main, test)
    )


def load_splits(config: Config, texts: Iterable[str]) -> tuple[Splits, tuple[str, ...]]:
    try:
        return _load_splits(config, sorted({name for text in texts for name in placeholders(text)}))
    except MemoryError:
        pass  # raised below, once the rows have been let go
    raise InputError(f"data.path: the tasks do not fit in this machine's memory. {USE_A_SAMPLE}")


def _load_splits(config: Config, columns: Sequence[str]) -> tuple[Splits, tuple[str, ...]]:
    examples, test = ([_with_fields(one, columns) for one in own] for own in read_examples(config))
    for name in columns:
        for example in (*examples, *test):
            try:
                fill(f"{{{{{name}}}}}", example.task.fields)
            except InputError as error:
                raise InputError(f"{example.place}: {error}") from error
    require_cutoffs(config.worker, [*examples, *test])
    labels = infer_labels(config.judge, [*examples, *test])
    stratum = (
        (lambda example: normalize("label", example.key.answer, labels) or "") if labels else None
    )
    splits = split(examples, config.data, test, stratum)
    for name, fewest in (
        (("train", FEWEST_TRAIN), ("heldout", FEWEST_HELDOUT)) if config.directive is None else ()
    ):
        if len(own := splits.named()[name]) < fewest:
            rows = f" ({'; '.join(example.place for example in own)})" if own else ""
            raise InputError(
                f"data.split: the {name} split has {len(own)} of the {len(examples)} tasks{rows}, and a search needs "
                f"{fewest}. Add tasks or change the split. Duplicates, and tasks of one family, stay together."
            )
    return splits, labels


def _with_fields(example: Example, names: Sequence[str]) -> Example:
    """A `{{column}}` finds its field as any setting does: in any case, or by a dotted path."""
    fields = example.task.fields
    found = {
        name: cell
        for name in names
        if name not in fields and (cell := find_field(fields, name)) is not None
    }
    return (
        replace(example, task=replace(example.task, fields={**fields, **found}))
        if found
        else example
    )


def _rows(source: Any) -> Any:
    """A source written as `path.py:name` or `module:name` is a function that returns the rows."""
    if not isinstance(source, str) or not _FUNCTION.fullmatch(source) or Path(source).exists():
        return source
    function = load_function(source, "data.path")
    try:
        return function()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"data.path: {source} raised {describe(error)}. Fix it and run again."
        ) from error


def data_notes(config: Config, splits: Splits) -> list[str]:
    """What the plan should say of them."""
    files = [
        Path(source) for source in (config.data.path, config.data.test) if isinstance(source, str)
    ]
    notes = [note for file in files if (note := encoding_note(file, config.data.encoding))]
    if config.data.family is None and config.data.kind != "demo" and (pairs := leaks(splits)):
        notes.append(
            f"{len(pairs)} test tasks have a near-duplicate in another split ({pairs[0][0].place} and "
            f"{pairs[0][1].place}, for one), which can inflate a lift. data.family=auto keeps them together."
        )
    return notes
