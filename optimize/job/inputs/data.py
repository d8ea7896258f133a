"""A job's tasks, read and split."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from directives.compose import fill, placeholders
from directives.errors import InputError
from directives.examples import INSTRUCTING_ROLES
from directives.logged import without_prompts
from directives.store import Store
from evaluators.measure.judging.judges import infer_labels
from evaluators.scoring.answers import normalize
from evaluators.scoring.functions import describe, load_function
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.files.limits import USE_A_SAMPLE
from evaluators.tasks.files.tables import encoding_note
from evaluators.tasks.keyless import Keyless
from evaluators.tasks.splits import Splits, count_families, split, without_copies_of
from evaluators.tasks.task import Example, find_field
from evaluators.workers.build import require_cutoffs
from optimize.job.config import Config
from optimize.job.inputs.mlflow_data import from_mlflow
from optimize.state.ledger import Ledger

FEWEST_TRAIN = FEWEST_HELDOUT = 3
_FUNCTION = re.compile(r"(.+\.py|[\w.]+):[^\W\d]\w*")


def read_examples(config: Config, shown: Sequence[str] = ()) -> tuple[list[Example], list[Example]]:
    """Read the examples of `data.path` and of `data.test`, before any split.

    `shown` are the columns that the texts name.
    """
    data = config.data.model_copy(
        update={"path": _rows(config.data.path), "test": _rows(config.data.test)}
    )
    if config.worker.kind != "model" or config.worker.uses_tools:
        data = data.model_copy(update={"tools": None})  # the worker brings its own
    judge = config.judge
    keyless = _keyless(config)
    data = from_mlflow(data, needs_answer=judge.needs_answer, keyless=keyless)
    main, test = load_examples(
        data,
        needs_answer=judge.needs_answer,
        keyless=keyless,
        placeholders=shown,
        numeric=judge.kind == "numeric",
        letters=judge.kind == "choice",
        last_turn_is_key=_last_turn_is_key(config),
        known_families=Ledger(Store(), config.name).family_names(),
    )
    return judge.with_plain_keys(main, data.labels), judge.with_plain_keys(test, data.labels)


def _keyless(config: Config) -> Keyless:
    # The commands that extend the config, such as bench and study, score each task by its key.
    if type(config) is not Config or not config.judge.needs_answer:
        return "none"
    is_said = config.data.answer is None or config.teacher or config.gate.labels
    return "any" if is_said else "whole_files"


def _last_turn_is_key(config: Config) -> bool:
    """A logged reply is what the old prompt got. As a rubric's reference it would favour that."""
    return not (config.data.answer is None or config.judge.needs_model or _keyless(config) == "any")


def load_splits(config: Config, texts: Iterable[str]) -> tuple[Splits, tuple[str, ...]]:
    try:
        return _load_splits(config, sorted({name for text in texts for name in placeholders(text)}))
    except MemoryError:
        pass  # raised below, once the rows have been let go
    raise InputError(f"data.path: the tasks do not fit in this machine's memory. {USE_A_SAMPLE}")


def _load_splits(config: Config, columns: Sequence[str]) -> tuple[Splits, tuple[str, ...]]:
    examples, test = (
        [_with_fields(example, columns) for example in file]
        for file in read_examples(config, columns)
    )
    for name in columns:
        for example in (*examples, *test):
            try:
                fill(f"{{{{{name}}}}}", example.task.fields)
            except InputError as error:
                raise InputError(f"{example.place}: {error}") from error
    require_cutoffs(config.worker, [*examples, *test])
    labels = infer_labels(config.judge, [*examples, *test], config.data.labels)
    stratum = (
        (lambda example: normalize("label", example.key.answer, labels) or "") if labels else None
    )
    copies_apart = Ledger(Store(), config.name).splits_copies_apart([*examples, *test])
    splits = split(examples, config.data, test, stratum, copies_apart=copies_apart)
    if config.directive is None:
        _require_enough("train", splits.train, FEWEST_TRAIN, examples)
        _require_enough("heldout", splits.heldout, FEWEST_HELDOUT, examples)
        _require_keys_to_search(config, [*splits.train, *splits.heldout])
    return splits, labels


def _require_keys_to_search(config: Config, examples: Sequence[Example]) -> None:
    lacking = [example for example in examples if not example.key.answer]
    if lacking and config.judge.needs_answer and not config.teacher:
        raise InputError(
            f"data.answer: {len(lacking):,} of the {len(examples):,} train and held-out rows have "
            f"no key ({lacking[0].place}, for one), and a search needs them. Have a model write "
            "them with teacher.name=<model>, or let one grade with judge=rubric. To test a text "
            "that you wrote, `beatblind gate` needs no keys."
        )


def _require_enough(
    name: str, part: Sequence[Example], fewest: int, examples: Sequence[Example]
) -> None:
    if len(part) >= fewest:
        return
    rows = f" ({'; '.join(example.place for example in part)})" if part else ""
    raise InputError(
        f"data.split: the {name} split has {len(part)} of the {len(examples)} tasks{rows}, and a "
        f"search needs {fewest}. Add tasks or change the split. Duplicates, and tasks of one "
        f"family, stay together. {copies_note(examples)}".strip()
    )


def has_system_messages(splits: Splits) -> bool:
    return any(
        message["role"] in INSTRUCTING_ROLES
        for example in splits.examples
        for message in example.task.messages
    )


def without_logged_prompts(splits: Splits, prompts: Sequence[str]) -> tuple[Splits, bool]:
    """The tasks without any copy of `prompts` in their chats, and whether there was one."""

    def cleaned(example: Example) -> Example:
        task = example.task
        messages = tuple(without_prompts(task.messages, prompts, task.fields))
        if messages == task.messages:
            return example
        return replace(example, task=replace(task, messages=messages, logged=task.messages))

    parts = [list(map(cleaned, part)) for part in splits.named().values()]
    return Splits(*parts), any(example.task.logged for part in parts for example in part)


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
    data = config.data
    files = [Path(source) for source in (data.path, data.test) if isinstance(source, str)]
    notes = [note for file in files if (note := encoding_note(file, data.encoding))]
    examples = splits.examples
    notes += filter(None, [copies_note(examples), stories_note(splits)])
    if logged := sum(bool(example.task.logged) for example in examples):
        notes.append(
            f"{logged:,} chats hold a copy of a prompt that is or was in use. The text under test "
            "is sent in its place."
        )
    return notes


def copies_note(examples: Sequence[Example]) -> str:
    """How many rows are near copies, with a pair to check. Empty if there is none."""
    firsts: dict[str, Example] = {}
    copies = [
        example
        for example in examples
        if example.relatives
        and firsts.setdefault(example.dealt_family, example).declared_family
        != example.declared_family
    ]
    if not copies:
        return ""
    return (
        f"{len(copies):,} rows are near copies of others ({copies[0].place} and "
        f"{firsts[copies[0].dealt_family].place}, for one), so the {len(examples):,} rows count as "
        f"{count_families(examples):,} independent tasks. If they are different tasks, set "
        "data.near_copies=false."
    )


def stories_note(splits: Splits) -> str:
    """How many rows share a story, and what that costs the test. Empty if none does."""
    told = [example for example in splits.examples if example.dealt_with]
    if not told:
        return ""
    first = told[0]
    other = next(
        example
        for example in told
        if example.family == first.family and example.dealt_with != first.dealt_with
    )
    note = (
        f"{len(told):,} rows tell the same story as another ({first.place} and {other.place}, for "
        "one), and each story counts once."
    )
    tested = [example for example in splits.test if example.dealt_with]
    if parted := len(tested) - len(without_copies_of([*splits.train, *splits.heldout], tested)):
        note += (
            f" After a search, {parted:,} test tasks are left out, since it has seen their story: "
            "data.family=auto keeps each story in one split."
        )
    return f"{note} If they are independent tasks, set data.near_copies=false."
