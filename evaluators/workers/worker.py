"""What the harness asks of anything that attempts a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from directives.compose import Message, Retry, compose_opening, paragraphs
from directives.surfaces import kind_of
from directives.tools import NOT_RUN
from evaluators.models.accounts import Amount
from evaluators.models.model import Draw
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Task

UNDONE = "All that your attempt changed has been undone, so do the whole task again."


@dataclass(frozen=True, slots=True)
class Brief:
    """The instructions for one attempt.

    `steer` is said to the worker after the task, and after the attempt `after` if there is one.
    """

    texts: Mapping[str, str]
    draw: Draw
    temperature: float
    lens: str = ""
    variant: int = 0
    after: Attempt | None = None
    steer: str = ""
    retry: Retry | None = None  # of any attempt that follows a failed one, shown or not

    @property
    def standing_texts(self) -> tuple[str, ...]:
        """The keys of the texts that go into every attempt."""
        return tuple(key for key, text in self.texts.items() if text and kind_of(key).is_standing)

    def opening(self, task: Task) -> list[Message]:
        return compose_opening(
            texts=self.texts,
            task=task.messages,
            fields=task.fields,
            lens=self.lens,
            variant=self.variant,
            retry=self.retry,
        )

    def described(self, tools: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        """The tools' schemas, each with the directive's description if it has one."""
        descriptions = [self.texts.get(f"tools/{tool['name']}") for tool in tools]
        return [
            {**tool, "description": text} if text else tool
            for tool, text in zip(tools, descriptions, strict=True)
        ]

    def follow_up(self) -> list[Message]:
        """The earlier attempt's own turns, and the steer.

        Attempts before that one are left out, since they only add cost.
        """
        earlier = own_turns(self.after) if self.after else []
        # A retry starts from the task's own state, as a control's does, and the model must not
        # think otherwise.
        undone = self.after and self.after.tool_calls and self.after.state is not None
        steer = paragraphs(UNDONE if undone else "", self.steer)
        return [*earlier, {"role": "user", "content": steer}] if steer else earlier


class Worker(Protocol):
    @property
    def identity(self) -> str:
        """Changes when the worker would behave otherwise."""

    @property
    def keeps_best(self) -> bool:
        """Whether any attempt can be kept, and not only the last.

        It is False if each attempt overwrites the state of the one before it for good.
        """

    def estimate(self, prompt_tokens: float) -> Amount:
        """What one attempt is likely to use, for planning before anything is measured."""

    async def attempt(self, task: Task, brief: Brief) -> Attempt: ...


@runtime_checkable
class Restoring(Protocol):
    """A worker that must be told when an attempt other than its last is kept."""

    async def restore(self, task: Task, attempt: Attempt) -> None: ...


def own_turns(attempt: Attempt) -> list[Message]:
    """The turns after the last steer that an attempt was given."""
    steers = [at for at, message in enumerate(attempt.messages) if message["role"] == "user"]
    turns = list(attempt.messages[steers[-1] + 1 :] if steers else attempt.messages)
    if turns and turns[-1]["role"] == "assistant" and turns[-1].get("content"):
        return turns
    if turns and turns[-1]["role"] == "tool" and turns[-1]["content"] == NOT_RUN:
        return turns
    # Endpoints refuse an empty turn.
    said = [
        turn
        for turn in turns
        if turn.get("content") or turn.get("tool_calls") or turn["role"] == "tool"
    ]
    return [*said, {"role": "assistant", "content": attempt.output or "(no reply)"}]
