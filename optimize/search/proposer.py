"""What writes a new text, and what it is given. It sees train tasks only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from evaluators.measure.rollout import Rollout
from evaluators.scoring.functions import UserCodeError, call_user, load_function, load_object
from evaluators.tasks.task import Example

TIMEOUT = 3600


class RefusalError(Exception):
    """A proposed text cannot be used.

    `text` is what was proposed, or the reply in which no text was found.
    """

    def __init__(self, kind: str, reason: str, text: str = "") -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        self.text = text


class MisdirectedError(Exception):
    """The failures shown are the doing of the text `key`, and not of the one that was to change."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


@dataclass(frozen=True, slots=True)
class Case:
    example: Example
    rollout: Rollout


@dataclass(frozen=True, slots=True)
class PastChange:
    """An earlier change to a text, with mean held-out scores on the `n` tasks both sides had."""

    old: str
    new: str
    before: float
    after: float
    n: int


@dataclass(frozen=True)
class Assignment:
    """What a proposer is asked to write, and the evidence that it is given.

    `texts` are the parent's, `key` names the one to change, and `edit` is one of that surface's
    edits.

    `tried` holds the parent's latest rollout of each train task that it has had, and `cases` those
    to learn from. `refusal` is set when the last answer to this assignment could not be used.
    `limit` is the length to aim for, if the text must be short, `suspects` are the pipeline's other
    evolving texts, and `k` and `strategy` are the parent's.
    """

    id: str
    edit: str
    key: str
    texts: Mapping[str, str]
    train: Sequence[Example]
    tried: Sequence[Case]
    cases: Sequence[Case]
    history: Sequence[PastChange] = ()
    refusal: RefusalError | None = None
    limit: int | None = None
    suspects: Sequence[str] = ()
    k: int | None = None
    strategy: str | None = None

    @property
    def text(self) -> str:
        return self.texts.get(self.key, "")


class Proposer(Protocol):
    async def propose(self, assignment: Assignment) -> str: ...


class UserProposer:
    """The user's function, or an object with a `propose` method. Either may be async."""

    def __init__(self, given: object) -> None:
        found: Any = load_object(given, "search.proposer") if isinstance(given, str) else given
        self._function = load_function(
            getattr(found, "propose", found), "search.proposer", "assignment"
        )

    async def propose(self, assignment: Assignment) -> str:
        text = await call_user(self._function, assignment, what="search.proposer", timeout=TIMEOUT)
        if not isinstance(text, str):
            raise UserCodeError(
                f"search.proposer returned {text!r:.80}. Return the new text, as a string."
            )
        return text
