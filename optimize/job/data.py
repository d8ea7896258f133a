"""A job's tasks, read and split."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from directives.compose import fill, placeholders
from directives.errors import InputError
from evaluators.measure.judging.judges import infer_labels
from evaluators.scoring.answers import normalize
from evaluators.scoring.functions import describe, load_function
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.splits import Splits, leaks, split
from evaluators.tasks.task import Example
from evaluators.workers.build import require_cutoffs
from optimize.job.config import Config

FEWEST_TRAIN = FEWEST_HELDOUT = 3
_FUNCTION = re.compile(r"(.+\.py|[\w.]+):[^\W\d]\w*")


def read_examples(config: Config) -> tuple[list[Example], list[Example]]:
    """Those of `data.path` and those of `data.test`, before any split."""
    data = config.data.model_copy(update={"path": _rows(config.data.path), "test": _rows(config.data.test)})
    return load_examples(data, needs_answer=config.judge.needs_answer, numeric=config.judge.kind == "numeric")


def load_splits(config: Config, texts: Iterable[str]) -> tuple[Splits, tuple[str, ...]]:
    examples, test = read_examples(config)
    for name in sorted({name for text in texts for name in placeholders(text)}):
        for example in (*examples, *test):
            try:
                fill(f"{{{{{name}}}}}", example.task.fields)
            except InputError as error:
                raise InputError(f"{example.place}: {error}") from error
    require_cutoffs(config.worker, [*examples, *test])
    labels = infer_labels(config.judge, [*examples, *test])
    stratum = (lambda example: normalize("label", example.key.answer, labels) or "") if labels else None
    splits = split(examples, config.data, test, stratum)
    for name, fewest in (("train", FEWEST_TRAIN), ("heldout", FEWEST_HELDOUT)) if config.directive is None else ():
        if len(own := splits.named()[name]) < fewest:
            rows = f" ({'; '.join(example.place for example in own)})" if own else ""
            raise InputError(
                f"data.split: the {name} split has {len(own)} of the {len(examples)} tasks{rows}, and a search needs "
                f"{fewest}. Add tasks or change the split. Duplicates, and tasks of one family, stay together."
            )
    return splits, labels


def _rows(source: Any) -> Any:
    """A source written as `path.py:name` or `module:name` is a function that returns the rows."""
    if not isinstance(source, str) or not _FUNCTION.fullmatch(source) or Path(source).exists():
        return source
    function = load_function(source, "data.path")
    try:
        return function()
    except Exception as error:
        raise InputError(f"data.path: {source} raised {describe(error)}. Fix it and run again.") from error


def data_notes(config: Config, splits: Splits) -> list[str]:
    """What the plan should say of them."""
    notes = []
    if config.data.family is None and config.data.kind != "demo" and (pairs := leaks(splits)):
        notes.append(
            f"{len(pairs)} test tasks have a near-duplicate in another split ({pairs[0][0].place} and "
            f"{pairs[0][1].place}, for one), which can inflate a lift. data.family=auto keeps them together."
        )
    return notes
