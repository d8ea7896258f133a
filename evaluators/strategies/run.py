"""What a strategy is handed.

The harness, not the strategy, counts attempts, meters spend and holds the score.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import MappingProxyType

from directives.compose import Retry, compose_restart, compose_retry, fill, lens_for, paragraphs
from directives.errors import BeatblindError, InputError
from directives.surfaces import kind_of, members, placed
from evaluators.models.backend import Reply
from evaluators.models.model import Draw, Model
from evaluators.models.usage import Usage
from evaluators.scoring.attempt import FAILURES, Attempt, Score
from evaluators.strategies.arm import Arm
from evaluators.strategies.selectors import Shot, select, stops, vote_in
from evaluators.tasks.task import Task
from evaluators.workers.trace import render_attempt, render_task, room_for, trim
from evaluators.workers.worker import Brief, Restoring, Worker

NO_CHANGE = "NO CHANGE"


class Finished(BaseException):
    """Ends a strategy that asks for more once the run is done.

    A strategy's `except Exception` cannot swallow it.
    """


@dataclass(frozen=True, slots=True)
class Work:
    """All that one strategy did on one task."""

    shots: tuple[Shot, ...]
    chosen: int
    critiques: tuple[Reply, ...] = ()
    texts_used: tuple[str, ...] = ()

    def usages(self) -> Iterator[Usage]:
        for shot in self.shots:
            yield shot.attempt.usage
            if shot.check and shot.check.usage.calls:
                yield shot.check.usage
        for critique in self.critiques:
            yield critique.usage


class Run:
    """One play of a strategy on one task.

    `shot` and `critique` end the strategy once k attempts are made, or the `check` selector has a
    pass.
    """

    def __init__(self, arm: Arm, task: Task, purpose: str, repeat: int = 0) -> None:
        self.task = task
        self._arm = arm
        self._purpose = purpose
        self._repeat = repeat
        self._shots: list[Shot] = []
        self._critiques: list[Reply] = []
        self._used: set[str] = set()
        self._lock = asyncio.Lock()
        self._fault: BeatblindError | None = None
        self._worker_texts = arm.directive.texts

    @property
    def k(self) -> int:
        return self._arm.directive.k

    @property
    def texts(self) -> Mapping[str, str]:
        return MappingProxyType(self._arm.directive.texts)

    @property
    def shots(self) -> tuple[Shot, ...]:
        return tuple(self._shots)

    @property
    def best(self) -> Shot:
        """The attempt that the selector would keep now."""
        return self._shots[self._chosen()]

    @property
    def done(self) -> bool:
        return len(self._shots) >= self.k or any(
            stops(shot, self._arm.directive.selector) for shot in self._shots[-1:]
        )

    async def shot(
        self,
        *,
        after: Shot | None = None,
        steer: str = "",
        lens: int | str | None = None,
        restart: bool = False,
    ) -> Shot:
        """Make one attempt.

        `after` shows the worker that attempt, its feedback, `steer` and the `refine` text.

        With `restart` the worker is shown all of that but the attempt itself.
        `lens` is a prefix for the system message: a number cycles through the directive's lenses.
        """
        if after is not None and not isinstance(after, Shot):
            raise TypeError(
                f"after= takes what `await run.shot()` returned, not {type(after).__name__}"
            )
        if not isinstance(steer, str):
            raise TypeError(
                f"steer= takes text, such as `await run.critique(shot)`, not {type(steer).__name__}"
            )
        if restart and after is None:
            raise TypeError("restart=True needs after=, the shot whose feedback is shown")
        async with self._turn():
            arm = self._arm
            index = self._arm.first_index + len(self._shots)
            retry = None
            if after:
                retry, steer = self._told_after(after, steer, restart=restart)
            brief = Brief(
                self._worker_texts,
                Draw(self._purpose, self.task.hash, self._repeat, index),
                arm.temperature(index),
                lens=self._lens(lens),
                variant=index if arm.tagged else 0,
                after=after.attempt if after and not restart else None,
                steer=steer,
                retry=retry,
            )
            attempt = await arm.worker.attempt(self.task, brief)
            self._used.update(attempt.texts_used)
            has_examples = bool(after and self.texts.get("refine_examples"))
            steered = bool(steer) or has_examples or retry not in (None, Retry())
            self._shots.append(
                Shot(attempt, await self._check(attempt), self._answer(attempt), steered)
            )
            return self._shots[-1]

    async def critique(self, shot: Shot) -> str:
        """The analyst's steer for `shot`.

        It is empty if there is no analyst text, or the analyst sees no fault.
        """
        async with self._turn():
            analyst = self._arm.analyst
            if analyst is None or not (prompt := self.text("analyst")):
                return ""
            room = room_for(analyst, prompt)
            trace = paragraphs(
                f"# Task\n{trim(render_task(self.task), room // 3)}",
                f"# Attempt\n{trim(render_attempt(shot.attempt), room // 2)}",
                f"# Check\nScore {shot.score:g} of 1. {trim(shot.feedback, room // 8)}"
                if shot.check
                else "",
            )
            draw = Draw(self._purpose, self.task.hash, self._repeat, len(self._critiques))
            reply = await analyst.ask(
                [{"role": "system", "content": prompt}, {"role": "user", "content": trace}], draw
            )
            self._critiques.append(reply)
            return steer_of(reply)

    def text(self, key: str) -> str:
        """One of the directive's texts, filled from the task.

        Asking for it counts as showing it to a model.
        """
        text = self._use(key)
        return fill(text, self.task.fields) if text and kind_of(key).is_filled else text

    def work(self) -> Work:
        return Work(self.shots, self._chosen(), tuple(self._critiques), tuple(sorted(self._used)))

    async def _consult(self, use: Callable[[Model, Worker, Draw], Awaitable[Attempt]]) -> Attempt:
        """Call the analyst for a built-in strategy's own `use`.

        It costs as a critique, and is never kept.
        """
        async with self._turn():
            if self._arm.analyst is None or not self.text("analyst"):
                return Attempt("")
            draw = Draw(self._purpose, self.task.hash, self._repeat, len(self._critiques))
            made = await use(self._arm.analyst, self._arm.worker, draw)
            self._critiques.append(
                Reply(made.output, made.usage, made.status, seconds=made.seconds)
            )
            return made

    async def _play(
        self, function: Callable[["Run"], Awaitable[None]], shows: Collection[str]
    ) -> Work:
        """Run the strategy's function to its end.

        A text that the strategy `shows` itself is kept from an agent, which would use it a second
        time.
        """
        held_back = set(placed("retry")).intersection(shows)
        self._worker_texts = {
            key: text for key, text in self._worker_texts.items() if key not in held_back
        }
        try:
            await function(self)
        except* (Finished, BeatblindError) as ended:
            self._fault = self._fault or next(
                (failure for failure in ended.exceptions if isinstance(failure, BeatblindError)),
                None,
            )
        if self._fault:
            raise self._fault
        work = self.work()
        if work.chosen < len(work.shots) - 1 and isinstance(self._arm.worker, Restoring):
            await self._arm.worker.restore(self.task, work.shots[work.chosen].attempt)
        return work

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Let the strategy take one step at a time.

        A fault is remembered, so that a strategy which catches it cannot make a score of it.
        """
        async with self._lock:
            if self.done or self._fault:
                raise Finished
            try:
                yield
            except BeatblindError as fault:
                self._fault = fault
                raise

    def _told_after(self, failed: Shot, advice: str, *, restart: bool) -> tuple[Retry, str]:
        """What a retry adds to its opening, and what it is told after the failed attempt."""
        refine = self._use("refine")
        fields = self.task.fields
        self._use("refine_examples")
        if restart:
            return compose_restart(refine, fields, failed.feedback, advice), ""
        return Retry(), compose_retry(refine, fields, self.task.prompt, failed.feedback, advice)

    def _use(self, key: str) -> str:
        if text := self._arm.directive.texts.get(key, ""):
            self._used.add(key)
        return text

    def _chosen(self) -> int:
        if not self._shots:
            raise InputError(
                f'The strategy "{self._arm.directive.strategy}" made no attempt. '
                "Await run.shot() first."
            )
        return select(
            self._shots, self._arm.directive.selector, keeps_best=self._arm.worker.keeps_best
        )

    def _lens(self, lens: int | str | None) -> str:
        if not isinstance(lens, int):
            return lens or ""
        lenses = members(self._arm.directive.texts, "lenses")
        if not lenses:
            raise InputError(
                f'The strategy "{self._arm.directive.strategy}" needs lenses. '
                "Add texts.lenses=<folder>."
            )
        self._used.add(list(lenses)[lens % len(lenses)])
        return lens_for(list(lenses.values()), lens)

    async def _check(self, attempt: Attempt) -> Score | None:
        if attempt.score is None and self._arm.check is None:
            return None
        if attempt.status != "ok":
            return Score(0.0, FAILURES[attempt.status])
        given = await self._arm.check(self.task, attempt) if self._arm.check else None
        from_environment = attempt.score
        if given is None or from_environment is None:
            return given or from_environment
        feedback = paragraphs(from_environment.feedback, given.feedback)
        metrics = {**from_environment.metrics, **given.metrics}
        return Score(
            min(given.value, from_environment.value),
            feedback,
            given.usage + from_environment.usage,
            metrics,
        )

    def _answer(self, attempt: Attempt) -> str | None:
        directive = self._arm.directive
        if attempt.status != "ok":
            return None
        return vote_in(attempt, directive.normalizer, directive.labels)


def steer_of(critique: Reply) -> str:
    """Empty if the analyst saw no fault."""
    steer = critique.text.strip()
    return "" if steer.strip("*`\"'. ").upper() == NO_CHANGE else steer
