"""The one engine: nothing else runs strategies over tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from directives.errors import BeatblindError
from evaluators.measure.judging.kind import Classifies, Judge
from evaluators.measure.rereading import require_same_rules
from evaluators.measure.rollout import Rollout
from evaluators.models.backend import OutageError
from evaluators.scoring.attempt import FAILURES, Score
from evaluators.strategies.arm import Arm
from evaluators.strategies.builtin import find_strategy
from evaluators.strategies.run import Run, Work
from evaluators.tasks.task import Example

RolloutKey = tuple[str, str, str, int]  # purpose, arm, task, repeat
Made = TypeVar("Made")


@dataclass(frozen=True)
class Engine:
    """A rollout in `known` is not made again.

    `emit` is told of each new one, and may add it to `known`.

    One that was lost is tried again, unless there is a `given_up` and this engine has noted the
    loss in it.
    """

    judge: Judge | None
    concurrency: int = 8
    known: Mapping[RolloutKey, Rollout] = field(default_factory=dict)
    emit: Callable[[Rollout], None] = lambda _: None
    given_up: set[RolloutKey] | None = None
    _has_reread: asyncio.Event = field(default_factory=asyncio.Event, init=False)

    async def evaluate(
        self,
        arms: Sequence[Arm],
        examples: Sequence[Example],
        purpose: str,
        repeats: Sequence[int] = (0,),
    ) -> list[list[Rollout]]:
        """The rollouts of each arm, in the order of `examples`."""
        return await self.evaluate_trials(
            arms, [(example, repeat) for example in examples for repeat in repeats], purpose
        )

    async def evaluate_trials(
        self,
        arms: Sequence[Arm],
        trials: Sequence[tuple[Example, int]],
        purpose: str,
        *,
        late: bool = False,
    ) -> list[list[Rollout]]:
        """Arms take turns going first, so that a drifting endpoint favours none."""
        order = [
            ((at + turn) % len(arms), at) for at in range(len(trials)) for turn in range(len(arms))
        ]
        jobs = [
            partial(self.rollout, arms[arm], *trials[at], purpose, late=late) for arm, at in order
        ]
        done = dict(zip(order, await self.each(jobs), strict=True))
        return [[done[arm, at] for at in range(len(trials))] for arm in range(len(arms))]

    async def each(self, jobs: Sequence[Callable[[], Awaitable[Made]]]) -> list[Made]:
        """Run the jobs, starting them in order, and return their results.

        After an error none starts, but those under way finish: their calls are paid for.
        """
        done: dict[int, Made] = {}
        errors: list[BeatblindError] = []
        queue = enumerate(jobs)

        async def drain() -> None:
            for at, job in queue:
                try:
                    done[at] = await job()
                except BeatblindError as error:
                    errors.append(error)
                if errors:
                    return

        drains = [asyncio.create_task(drain()) for _ in range(min(self.concurrency, len(jobs)))]
        try:
            await asyncio.gather(*drains)
        finally:
            for task in drains:
                task.cancel()
        if errors:
            raise errors[0]
        return [done[at] for at in range(len(jobs))]

    async def rollout(
        self, arm: Arm, example: Example, repeat: int, purpose: str, *, late: bool = False
    ) -> Rollout:
        known = self.known.get(key := (purpose, arm.id, example.task.id, repeat))
        if known and _is_countable(known) and (not known.lost or key in (self.given_up or ())):
            # A journal of stored format 1 may have near copies in families of their own.
            return replace(known, family=example.family)
        if not self._has_reread.is_set():  # before anything is paid for
            require_same_rules(self.judge, arm.directive, self.known.values())
            self._has_reread.set()
        try:
            work = await find_strategy(arm.directive.strategy).play(
                Run(arm, example.task, purpose, repeat)
            )
            grade = await _grade(self.judge, work, example, purpose)
            lost = ""
        except OutageError as outage:
            work = Work((), 0)
            grade = Score(0.0)
            lost = str(outage)
            if self.given_up is not None:
                self.given_up.add(key)
        rollout = Rollout(
            purpose=purpose,
            arm=arm.id,
            task=example.task.id,
            family=example.family,
            repeat=repeat,
            work=work,
            grade=grade,
            lost=lost,
            late=late,
        )
        if isinstance(self.judge, Classifies):
            rollout = replace(rollout, classified=self.judge.classify(example.key, work))
        self.emit(rollout)
        return rollout


async def _grade(judge: Judge | None, work: Work, example: Example, purpose: str) -> Score:
    shot = work.shots[work.chosen]
    if shot.attempt.status != "ok":
        return Score(0.0, FAILURES[shot.attempt.status])
    if judge is None:
        return Score(shot.score)
    return await judge(example.task, shot.attempt, example.key, purpose)


def _is_countable(rollout: Rollout) -> bool:
    """False for a stored one with no counts of either kind. Made again from the cache, it has."""
    usages = (shot.attempt.usage for shot in rollout.work.shots)
    return all(usage.by_length or not usage.unreported_calls for usage in usages)


def key_of(rollout: Rollout) -> RolloutKey:
    return rollout.purpose, rollout.arm, rollout.task, rollout.repeat
