"""What a judge is, and what its module says of it as the `JudgeKind` that table.py names."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from directives.errors import InputError
from evaluators.measure.rollout import Classified, Rollout
from evaluators.models.gateway import Gateway
from evaluators.models.model import Model
from evaluators.scoring.attempt import Attempt, Score
from evaluators.strategies.run import Work
from evaluators.tasks.task import Example, Key, Task

if TYPE_CHECKING:
    from evaluators.measure.judging.judges import JudgeConfig

# The last argument is the rollout's purpose, under which a judge that calls a model books its
# calls.
Judge = Callable[[Task, Attempt, Key, str], Awaitable[Score]]


@dataclass(frozen=True)
class Setup:
    """What a judge is built from."""

    config: "JudgeConfig"
    examples: Sequence[Example]
    model: Model | None = None
    gateway: Gateway | None = None
    labels: Sequence[str] = ()  # the classes, if they are known


@dataclass(frozen=True)
class JudgeKind:
    """One value of `judge=`."""

    explanation: str  # of how a reply is scored, for a reflector
    # It reads every key, and raises InputError for one that would mark all replies wrong.
    build: Callable[[Setup], Judge | None]
    # The settings that it takes, each with an example value, or "" if it is optional.
    settings: Mapping[str, str] = field(default_factory=dict)
    needs_answer: bool = False
    needs_model: bool = False
    # Whether a key is itself a right reply, which worked examples can then show.
    key_is_reply: Literal["always", "maybe", "never"] = "never"
    unpacks_keys: bool = False  # a key may list or wrap its answers, as keys.py reads them
    normalizer: str = "text"  # how a vote reads replies
    is_right_or_wrong: bool = False  # it scores 0 or 1, so a report calls its mean an accuracy


NO_JUDGE = JudgeKind("A reply's score is the check's.", lambda setup: None)


@runtime_checkable
class ReadsReplies(Protocol):
    """A judge whose rules for reading may change from one release to the next."""

    def go_on_from(self, rollouts: Sequence[Rollout]) -> None:
        """Take in a resumed run's rollouts.

        Raises `read_by_other_rules` if one of them scores otherwise.
        """


@runtime_checkable
class Classifies(Protocol):
    """A judge under a metric that needs each rollout's class, and not only its score."""

    def classify(self, key: Key, work: Work) -> Classified: ...


def read_by_other_rules(reading: object, text: str) -> InputError:
    return InputError(
        "This run holds scores that an earlier release read by other rules, such as "
        f"{reading} for {text[-120:]!r}. They cannot be compared with new ones. Choose another "
        "out=; replies that still apply come from the cache."
    )
