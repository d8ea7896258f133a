"""The steps under way, and how much they are asking of the endpoint at this moment."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from evaluators.measure.engine import Engine, RolloutKey, key_of
from evaluators.measure.rollout import Rollout, kept
from evaluators.models.meter import BudgetError
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from optimize.search.config import PURPOSE

# More is started than the endpoint takes at once, so that a call is waiting whenever a slot comes
# free.
OVERLAP = 1.2

Answer = TypeVar("Answer")


class Workload:
    """Runs steps side by side, and says when the endpoint has room for another.

    `failure` is the first error that a step raised, unless that was only a cap and a worse one
    followed.
    """

    def __init__(self, engine: Engine, concurrency: int) -> None:
        self.failure: BaseException | None = None
        self._engine = replace(engine, emit=self._finished)
        self._emit = engine.emit
        self._most = OVERLAP * concurrency
        self._steps: dict[asyncio.Task[None], float] = {}
        self._rollouts: set[RolloutKey] = set()
        self._other_calls = 0
        self._changed = asyncio.Event()

    @property
    def idle(self) -> bool:
        return not self._steps

    @property
    def has_room(self) -> bool:
        return not self.failure and len(self._rollouts) + self._other_calls < self._most

    @property
    def promised(self) -> float:
        """The calls that the steps under way were expected to make."""
        return sum(self._steps.values())

    def launch(self, step: Callable[[], Awaitable[None]], calls: float, width: int) -> None:
        """Start a step that is expected to make `calls` calls.

        `width` stands in for the step's first calls until it has begun and asked for them.
        """

        async def begin() -> None:
            self._other_calls -= width
            await step()

        self._other_calls += width
        task = asyncio.create_task(begin())
        task.add_done_callback(self._ended)
        self._steps[task] = calls

    async def changed(self) -> None:
        """Wait until a step has ended, or there is room for another."""
        await self._changed.wait()
        self._changed.clear()

    def cancel(self) -> None:
        for task in self._steps:
            task.cancel()

    async def evaluate(
        self, arm: Arm, trials: Sequence[tuple[Example, int]], take: Callable[[list[Rollout]], None]
    ) -> None:
        """Run the trials.

        `take` gets the rollouts that were made, even if a cap stops the rest, because they are paid
        for.
        """
        keys = [(PURPOSE, arm.id, example.task.id, repeat) for example, repeat in trials]
        self._rollouts.update(keys)
        try:
            await self._engine.evaluate_trials([arm], trials, PURPOSE)
        finally:
            self._rollouts.difference_update(keys)
            take(kept(filter(None, map(self._engine.known.get, keys))))

    def count_until_done(self, call: asyncio.Task[Answer]) -> asyncio.Task[Answer]:
        """Count a call that is no rollout against the endpoint's room, until it ends."""

        def done(_: object) -> None:
            self._other_calls -= 1

        self._other_calls += 1
        call.add_done_callback(done)
        return call

    def _finished(self, rollout: Rollout) -> None:
        self._emit(rollout)
        self._rollouts.discard(key_of(rollout))
        if self.has_room:
            self._changed.set()

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._steps[task]
        error = None if task.cancelled() else task.exception()
        if error and (self.failure is None or isinstance(self.failure, BudgetError)):
            self.failure = error
        self._changed.set()
