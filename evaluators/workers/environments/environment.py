"""The protocol of an environment with tools, and environments built from functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from directives.errors import InputError
from evaluators.scoring.attempt import Attempt
from evaluators.scoring.functions import Function, load_function
from evaluators.tasks.task import Task
from evaluators.workers.environments.tools import Toolbox

HOOKS = ("open", "tools", "call", "score", "close")


class Environment(Protocol):
    """Where a model acts through tools.

    Each hook may be sync or async. The sync hooks of one attempt run on one thread.

    Only the last attempt at a task can be kept, unless the environment also has
    `restore(task, state)`. That is called when an earlier attempt is kept, with the state that
    `close` gave for it. With `building_on(attempt)`, a plain method, a retry of that attempt opens
    the environment that it returns.
    """

    def open(self, task: Task) -> Any:
        """Start a session in the task's starting state. The other hooks are handed it.

        Every attempt opens its own.
        """

    def tools(self, session: Any) -> Any:
        """A list of `{"name": ..., "description": ..., "parameters": a JSON Schema}`."""

    def call(self, session: Any, name: str, arguments: dict[str, Any]) -> Any:
        """What the model reads. The name and the arguments have been checked against `tools`."""

    def score(self, session: Any, attempt: Attempt) -> Any:
        """The deployable check: a bool, a number from 0 to 1, or (score, feedback)."""

    def close(self, session: Any) -> Any:
        """End the session, and return its final state as JSON values for a judge to grade.

        It always runs once `open` has returned.
        """


@dataclass(frozen=True, slots=True)
class Submitted:
    """A tool's result that ends the attempt, with `answer` as its output."""

    answer: str


def submit(answer: str) -> Submitted:
    """Hand in the final answer. This ends the task."""
    return Submitted(answer)


class FunctionEnvironment:
    """An environment made of plain functions.

    It has no state, so any attempt can be kept. With no check it only offers the tools, and is
    never scored.
    """

    # Stored runs hold this in place of a hash of the source. Change it only with the behaviour.
    _source_digest = "223f86a419de718c"

    def __init__(
        self, tools: Sequence[Function], check: Function | None = None, concurrency: int = 1
    ) -> None:
        self.functions = [*tools, *filter(None, [check])]
        self.check = check
        self.concurrency = concurrency
        self._toolbox = Toolbox(*tools, submit) if check else Toolbox(*tools)

    async def open(self, task: Task) -> Task:
        return task

    async def tools(self, session: Task) -> Sequence[Mapping[str, Any]]:
        return self._toolbox.schemas

    def call(self, session: Task, name: str, arguments: dict[str, Any]) -> Any:
        return self._toolbox.call(name, arguments)

    def score(self, session: Task, attempt: Attempt) -> Any:
        assert self.check
        return self.check(session, attempt)

    async def close(self, session: Task) -> None:
        return None

    async def restore(self, task: Task, state: None) -> None:
        return None


def verifier_environment(
    check: Function, tools: Sequence[Function] = (), *, concurrency: int = 1
) -> Environment:
    """Build an environment from `check(task, attempt)` and plain typed functions.

    The functions should change nothing that lasts.

    The model also gets `submit(answer)`, which ends the attempt and reveals no verdict. A plain
    reply is an answer too. `concurrency` calls of the check run at once.
    """
    if concurrency < 1:
        raise InputError(
            f"The concurrency of verifier_environment must be at least 1, and is {concurrency}."
        )
    loaded = load_function(check, "The check of verifier_environment", "task", "attempt")
    return FunctionEnvironment(tools, loaded, concurrency)
