"""What a look keeps while it waits for a person's labels: enough to end it with no model call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from evaluators.measure.compare import Comparison

Kind = Literal["closed", "open"]
# What a person may answer, beside the right answer to a closed question.
CANNOT_TELL, LEFT, RIGHT, TIE = "?", "left", "right", "tie"


@dataclass(frozen=True)
class Question:
    """One row for a person. Its id is the same in every look that asks it.

    `replies` are the answers that any arm gave to a closed question, sorted, or the left and the
    right reply of an open one. `fields` are the task's columns that the prompts show to the model.

    A person must never see the rest. `weights` has, for each rival, what it adds to the lift if
    each of the replies is right. `judged` is what the judge gave each reply, if one graded them.
    """

    id: str
    messages: tuple[Mapping[str, Any], ...]
    fields: Mapping[str, str]
    replies: tuple[str, ...]
    weights: tuple[tuple[float, ...], ...]
    judged: tuple[float, ...] = ()


@dataclass(frozen=True)
class Entry:
    """One task, drawn to stand for its family.

    Against each rival, its difference is `known` plus the weights of the replies that are right.
    Both may be empty: for a task on which all agree, or which chance left out of the sample.
    """

    task: str
    family: str
    known: tuple[float, ...] = ()
    questions: tuple[Question, ...] = ()
    lost: bool = False  # in the text's own calls
    tasks: int = 1  # in its family
    truth: str = ""  # the right answer to a closed question, once it is known


@dataclass(frozen=True)
class Rival:
    """One way to run the control of that `name`. What is in use also runs `as_deployed`."""

    name: str
    k: float
    cost_ratio: float
    as_deployed: bool = False
    is_replaced: bool = False  # it is what a promotion would replace


@dataclass(frozen=True)
class Ballot:
    """The questions that a look puts to a person.

    `entries` are the sample, in its seeded order.

    `protected` are further entries that serve only the `slices` of gate.protect, and `frequent`
    ones only the mean over tasks. `unscored` has all figures that need no label, such as the cost.
    A person's answer to a closed question is read by the `normalizer`, with the `classes`.
    Where there are classes, `class_shares` says how often each was given.
    """

    look: str
    kind: Kind
    rivals: tuple[Rival, ...]
    entries: tuple[Entry, ...]
    unscored: Comparison
    differing: float  # the share of all tasks on which the answers differ
    protected: tuple[Entry, ...] = ()
    slices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    normalizer: str = "text"
    classes: tuple[str, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    frequent: tuple[Entry, ...] = ()
    class_shares: Mapping[str, float] = field(default_factory=dict)

    @property
    def questions(self) -> list[Question]:
        """Each question once, in the order in which they are asked."""
        entries = (*self.frequent, *self.protected, *self.entries)
        asked = {question.id: question for entry in entries for question in entry.questions}
        return list(asked.values())
