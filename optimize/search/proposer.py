"""What writes a new text, and what it is given. It sees train tasks only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from evaluators.measure.rollout import Rollout
from evaluators.scoring.functions import UserCodeError, call_user, load_function, load_object
from evaluators.tasks.task import Example

TIMEOUT = 3600


@dataclass(frozen=True, slots=True)
class Case:
    example: Example
    rollout: Rollout


@dataclass(frozen=True)
class Assignment:
    """`edit` is rewrite, add or distil. `texts` are the parent's, and `key` names the one to change."""

    id: str
    edit: str
    key: str
    texts: Mapping[str, str]
    cases: Sequence[Case]

    @property
    def text(self) -> str:
        return self.texts.get(self.key, "")


class Proposer(Protocol):
    async def propose(self, assignment: Assignment) -> str: ...


class OwnProposer:
    """The user's function, or an object with a `propose` method. Either may be async."""

    def __init__(self, given: object) -> None:
        found = load_object(given, "search.proposer") if isinstance(given, str) else given
        self._function = load_function(getattr(found, "propose", found), "search.proposer", "assignment")

    async def propose(self, assignment: Assignment) -> str:
        text = await call_user(self._function, assignment, what="search.proposer", timeout=TIMEOUT)
        if not isinstance(text, str):
            raise UserCodeError(f"search.proposer returned {text!r:.80}. Return the new text, as a string.")
        return text
