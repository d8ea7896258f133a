"""Interleaves arms and controls task by task, so that a drifting endpoint favours none."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from random import Random
from typing import TypeVar

from evaluators.measure.controls import REPEAT_SAMPLE, Controls, Job
from evaluators.measure.engine import Engine
from evaluators.measure.rollout import Rollout
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example

Found = TypeVar("Found")


class Turns:
    """Runs arms and pools of controls. The `engine` must remember its rollouts, lost ones too."""

    def __init__(
        self, engine: Engine, purpose: str, arms: Sequence[Arm], pools: Sequence[Controls]
    ) -> None:
        self.purpose = purpose
        self._engine = engine
        self._arms = arms
        self._pools = pools
        self._done: dict[str, int] = {}  # the repeats of each task

    async def take(
        self,
        examples: Sequence[Example],
        repeats: int,
        match: Callable[[list[list[Rollout]]], Awaitable[Found]],
        retry_owners: tuple[int, ...] = (),
    ) -> Found:
        """Run until each example has `repeats`.

        `match` gets each arm's rollouts, and deepens the pools to suit.

        How deep the controls must go is known only from the arms' cost, so a few tasks go first to
        tell it.
        """
        if self._pools and not self._done and len(examples) > REPEAT_SAMPLE:
            await match(
                await self._block(
                    examples[:REPEAT_SAMPLE], repeats if retry_owners else 1, retry_owners
                )
            )
        return await match(await self._block(examples, repeats, retry_owners))

    async def _block(
        self, examples: Sequence[Example], repeats: int, retry_owners: tuple[int, ...]
    ) -> list[list[Rollout]]:
        trials = [(example, repeat) for example in examples for repeat in range(repeats)]
        for pool in self._pools:
            pool.widen(trials, retry_owners)
        await self._engine.each(
            [job for at, example in enumerate(examples) for job in self._jobs(example, repeats, at)]
        )
        self._done |= {example.task.id: repeats for example in examples}
        for pool in self._pools:
            await pool.gather()
        return await self._engine.evaluate_trials(self._arms, trials, self.purpose)

    def _jobs(self, example: Example, repeats: int, place: int) -> list[Job]:
        """The jobs of one task, for all arms and controls, in a seeded order.

        Each second task has the order of the one before it in reverse, so that no arm is earlier on
        the whole.
        """
        done = self._done.get(example.task.id, 0)
        new = range(done, repeats)
        jobs: list[Job] = [
            partial(self._engine.rollout, arm, example, repeat, self.purpose)
            for repeat in new
            for arm in self._arms
        ]
        jobs += [job for pool in self._pools for job in pool.turns(example, new, range(done))]
        Random(f"{self.purpose}/{place // 2}/{done}").shuffle(jobs)
        return jobs[::-1] if place % 2 else jobs
