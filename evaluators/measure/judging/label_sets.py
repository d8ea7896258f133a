"""`judge=labels`: a reply must list the key's classes, all of them and no other, in any order."""

import re
from collections.abc import Sequence
from dataclasses import replace

from directives.errors import InputError, did_you_mean
from evaluators.measure.judging.answer_judge import MAX_LABELS
from evaluators.measure.judging.keys import Keys
from evaluators.measure.judging.kind import JudgeKind, Setup
from evaluators.scoring.answers import normalize
from evaluators.scoring.answers.final_answer import fold, undecorate
from evaluators.scoring.answers.label_sets import NO_CLASS, SET_FIELDS, as_set
from evaluators.scoring.answers.labels import labels_from
from evaluators.scoring.attempt import Attempt, Score
from evaluators.tasks.files.cells import as_text, unpacked
from evaluators.tasks.task import Example, Key, Task

_JOINT = re.compile(r"[,;|\n\u3001\uff0c]")


class LabelSetJudge:
    def __init__(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        self._labels = tuple(labels) or classes_in(examples, ())

    async def __call__(self, task: Task, attempt: Attempt, key: Key, purpose: str) -> Score:
        given = normalize("labels", attempt.output, self._labels)
        if given is None:
            return Score(0.0, "No list of classes could be read from the reply. Give them alone.")
        if given == as_set(set_of(key, self._labels)):
            return Score(1.0)
        return Score(0.0, f"Read as: {given:.200}")


def set_of(key: Key, labels: Sequence[str]) -> list[str]:
    """A key's classes, as `labels` spells those that it knows."""
    known = labels_from(tuple(labels))
    return [known.named(name) or name for name in _names(key, labels)]


def _set_of_row(example: Example, labels: Sequence[str]) -> list[str]:
    try:
        return set_of(example.key, labels)
    except InputError as error:
        raise InputError(f"{example.place}: {error}") from error


def classes_in(examples: Sequence[Example], named: Sequence[str]) -> tuple[str, ...]:
    """Those `named`, or else those that the keys show, in one spelling each."""
    found = set(named)
    for example in examples:
        names = _set_of_row(example, named)
        if named and (unknown := [name for name in names if name not in named]):
            raise InputError(
                f"{example.place}: the class {unknown[0]!r:.80} is not among data.labels."
                f"{did_you_mean(unknown[0], named)} Correct it, or add it to them."
            )
        found.update(names)
    spellings = {_folded(name): name for name in sorted(found, reverse=True)}
    if not 2 <= len(spellings) <= MAX_LABELS:
        raise InputError(
            f"judge=labels needs 2 to {MAX_LABELS} different classes, and there are "
            f"{len(spellings)}. Check data.answer, or list them in data.labels."
        )
    return tuple(sorted(spellings.values()))


def with_plain_set(example: Example, labels: Sequence[str]) -> Example:
    """The example with its key written as a right reply, to show to a model."""
    key = example.key
    plain = as_set(_set_of_row(example, labels))
    if plain == key.answer:
        return example
    return replace(example, key=replace(key, answer=plain, written=key.answer))


def refuse_sets(examples: Sequence[Example], named: Sequence[str]) -> None:
    """Raises InputError if keys that `judge=label` would read as one class hold several."""
    singles = {_folded(example.key.answer) for example in examples} | set(map(_folded, named))
    for example in examples:
        text = example.key.written or example.key.answer
        if len(set(map(_folded, Keys("label").of(example)))) > 1:
            other_reading = "If any one of them is right, add judge.any_of=true."
        elif text not in named and _is_joined(text, singles):
            other_reading = "If it is one class, list the classes in data.labels."
        else:
            continue
        raise InputError(
            f"{example.place}: the key {text!r:.80} holds several classes, and judge=label takes "
            f"one. To ask for the whole set, use judge=labels. {other_reading}"
        )


def _is_joined(text: str, singles: set[str]) -> bool:
    """A class may have a comma in its name, but its pieces are then no classes too."""
    pieces = [_folded(piece) for piece in _JOINT.split(text) if piece.strip()]
    return len(pieces) > 1 and (
        set(pieces) <= singles or ("," not in text and pieces[0] in singles)
    )


def _names(key: Key, labels: Sequence[str]) -> list[str]:
    text = key.written or key.answer
    value = unpacked(text)
    if isinstance(value, dict):
        fields = [name for name in value if name.lower() in SET_FIELDS or len(value) == 1]
        if len(fields) != 1 or not isinstance(value[fields[0]], list | str):
            raise InputError(
                f"the key {text!r:.80} is an object, and judge=labels needs a list of classes. "
                "Name its field, as in data.answer=<column>.<field>."
            )
        value = value[fields[0]]
    if isinstance(value, str):
        is_one = labels_from(tuple(labels)).named(value)
        value = [value] if is_one else _JOINT.split(value)
    if any(isinstance(name, list | dict) for name in value) or _is_one_hot(value):
        raise InputError(f"the key {text!r:.80} is no list of classes. List their names.")
    names = [name for item in value if (name := as_text(item).strip())]
    return [] if [name.lower() for name in names] == [NO_CLASS] else names


def _is_one_hot(value: Sequence[object]) -> bool:
    return len(value) > 2 and all(item in (0, 1, "0", "1") for item in value)


def _folded(name: str) -> str:
    return fold(undecorate(name).replace("_", " "))


def _build(setup: Setup) -> LabelSetJudge:
    return LabelSetJudge(setup.examples, setup.labels)


LABELS = JudgeKind(
    "The reply must list all the right classes and no other, in any order, with commas between "
    f'them. Where no class applies, it is "{NO_CLASS}".',
    _build,
    needs_answer=True,
    key_is_reply="always",
    normalizer="labels",
)
