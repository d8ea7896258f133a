"""Drawing just enough control attempts to reach a candidate's cost."""

from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

from directives.directive import Directive
from evaluators.measure.compare import INCUMBENT, RANDOM, VOTE, Pairing
from evaluators.measure.engine import Engine
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Rollout, Trial
from evaluators.strategies.arm import RETRY_TEMPERATURE, Arm
from evaluators.tasks.task import Example

MAX_ATTEMPTS = 32
# A model that gives the same output again on nine in ten of this many tasks is taken to ignore its
# temperature.
REPEAT_SAMPLE = 20
REPEAT_SHARE = 0.9
# The first draws only estimate the cost of later ones, so a candidate is out of reach only by this
# margin.
OUT_OF_REACH = 1.5

Trials = Sequence[tuple[Example, int]]
Job = Callable[[], Awaitable[object]]


class Controls:
    """Draws the controls' attempts, in one pool for any number of candidates.

    `base` gives the worker, check and texts that the pool is drawn under.
    """

    def __init__(
        self,
        engine: Engine,
        base: Arm,
        examples: Sequence[Example],
        purpose: str,
        repeats: Sequence[int] = (0,),
    ) -> None:
        self.pool = Pool(keeps_best=base.worker.keeps_best)
        self._engine = engine
        self._purpose = purpose
        self._base = base.running(strategy="sample", k=1)
        self._trials: Trials = [(example, repeat) for example in examples for repeat in repeats]
        # The first retry may differ from the first attempt by temperature alone, so the second is
        # looked at too.
        self._unexamined = {1, 2}
        self._tagged_from: int | None = None
        self._in_turns = False
        # Each incumbent, and the k that it has needed.
        self._climbs: dict[str, tuple[Arm, int]] = {}
        self._depths_needed = 1, 1  # the pool's `full_depth` and `depth` so far

    async def match(
        self,
        directive: Directive,
        rollouts: Sequence[Rollout],
        incumbent: Arm | None = None,
        max_attempts: int = MAX_ATTEMPTS,
        *,
        odd: bool = False,
    ) -> Pairing:
        """Draw until each control costs what `rollouts` did, or has `max_attempts`.

        With `odd`, the same goes for votes among an odd number of attempts.
        """
        await self.deepen(1 if directive.selector == "check" else min(directive.k, max_attempts))
        pairing = Pairing(directive, rollouts, self.pool)
        if not pairing.paired or _out_of_reach(pairing, max_attempts):
            return pairing
        while (
            pairing.paired
            and self.pool.deepest("vote") < max_attempts
            and pairing.falls_short(VOTE, odd=odd)
        ):
            await self._draw(self.pool.full_depth, for_all=True)
            pairing = replace(pairing, pool=self.pool)
        while (
            pairing.paired
            and directive.selector == "check"
            and self.pool.deepest("check") < max_attempts
            and (self.pool.deepest("check") < directive.k or pairing.falls_short(RANDOM))
        ):
            await self._draw(self.pool.depth, for_all=False)
            pairing = replace(pairing, pool=self.pool)
        return (
            await self._climb(pairing, incumbent, max_attempts, odd=odd) if incumbent else pairing
        )

    async def deepen(self, full_depth: int) -> None:
        while not self.pool.full_depth or self.pool.deepest("vote") < full_depth:
            await self._draw(self.pool.full_depth, for_all=True)

    def add_incumbent(self, incumbent: Arm) -> None:
        """Add an incumbent as a control. It is retried until it costs as much as the finalist."""
        self._climbs.setdefault(incumbent.id, (incumbent, 1))

    def widen(self, trials: Trials, retry_owners: tuple[int, ...]) -> None:
        """Begin the pool again on more trials. The engine must know the rollouts made so far."""
        pool = self.pool
        self._trials = trials
        self._in_turns = True
        self.pool = Pool(
            exchangeable=self._is_exchangeable,
            keeps_best=pool.keeps_best,
            retry_owners=retry_owners,
        )
        full_depth, depth = (
            max(1, pool.deepest(selector) - self.pool.borrowed) for selector in ("vote", "check")
        )
        self._depths_needed = full_depth, depth

    def turns(self, example: Example, repeats: Sequence[int], earlier: Sequence[int]) -> list[Job]:
        """Jobs, in any order, for what `match` will likely want of these repeats of a task."""
        full_depth, depth = self._depths_needed
        retry_owners = self.pool.retry_owners
        draws = [
            (at, repeat)
            for repeat in repeats
            for at in range(1 if retry_owners and retry_owners[repeat] != repeat else full_depth)
        ]
        unfinished = set(draws)

        async def draw(index: int, repeat: int) -> None:
            await self._engine.rollout(self._retry(index), example, repeat, self._purpose)
            unfinished.remove((index, repeat))
            if not unfinished and depth > full_depth:
                alone = copy(self)
                alone._trials = [(example, repeat_number) for repeat_number in (*earlier, *repeats)]
                alone._unexamined = set()
                for at in range(depth):
                    await alone._draw(at, for_all=at < full_depth)

        async def climb(incumbent: Arm, highest: int, repeat: int) -> None:
            for k in range(1, highest + 1):
                rollout = await self._engine.rollout(
                    self._step(incumbent, k), example, repeat, self._purpose
                )
                if len(rollout.work.shots) < k:
                    return

        climbs = [
            partial(climb, *ladder, repeat)
            for ladder in self._climbs.values()
            for repeat in repeats
        ]
        return [*(partial(draw, *wanted) for wanted in draws), *climbs]

    async def gather(self) -> None:
        """Take what the `turns` made into the pool."""
        for index in range(self._depths_needed[0]):
            await self._draw(index, for_all=True)

    @property
    def _is_exchangeable(self) -> bool:
        return self._tagged_from is None and self._base.temperature(0) >= RETRY_TEMPERATURE

    def _retry(self, index: int) -> Arm:
        return self._base.retry(
            index, tagged=self._tagged_from is not None and index >= self._tagged_from
        )

    def _step(self, incumbent: Arm, k: int) -> Arm:
        return replace(
            incumbent.running(k=k), control=True, tagged=self._tagged_from is not None and k > 1
        )

    async def _draw(self, index: int, *, for_all: bool) -> None:
        """Draw attempt number `index` of the trials that lack it.

        Unless `for_all`, trials that already have a pass are left out.
        """
        draws = {
            (example.task.id, repeat): list(self.pool.draws.get((example.task.id, repeat), ()))
            for example, repeat in self._trials
        }
        wanted = (
            self._wanting(index, for_all=for_all)
            if index
            else {trial for trial, trial_draws in draws.items() if not trial_draws}
        )
        trials = [
            (example, repeat)
            for example, repeat in self._trials
            if (example.task.id, repeat) in wanted
        ]
        if index in self._unexamined:
            sample = await self._attempts(index, trials[:REPEAT_SAMPLE])
            self._examine(index, [(draws[new.trial][-1], new) for new in sample])
        for rollout in await self._attempts(index, trials):
            draws[rollout.trial].append(rollout)
        if not index and self.pool.borrowed and self._unexamined:
            self._examine(
                1,
                [
                    (draws[task, 0][0], trial_draws[0])
                    for (task, repeat), trial_draws in draws.items()
                    if repeat == 1
                ],
            )
            self._unexamined.clear()
        self.pool = replace(
            self.pool,
            draws=draws,
            full_depth=index + 1 if for_all else self.pool.full_depth,
            depth=max(self.pool.depth, index + 1),
            exchangeable=self._is_exchangeable,
        )

    def _wanting(self, index: int, *, for_all: bool) -> set[Trial]:
        pool = self.pool
        held = [
            trial
            for trial in pool.draws
            if len(pool.draws[pool.retry_owner(trial)]) == index and pool.holds(trial)
        ]
        return {
            pool.retry_owner(trial)
            for trial in held
            if for_all or all(draw.chosen.score < 1 for draw in pool.row(trial))
        }

    async def _attempts(self, index: int, trials: Trials) -> list[Rollout]:
        late = self._in_turns and index > 0
        return (
            await self._engine.evaluate_trials(
                [self._retry(index)], trials, self._purpose, late=late
            )
        )[0]

    def _examine(self, index: int, pairs: Sequence[tuple[Rollout, Rollout]]) -> None:
        """If the model repeats itself, retries from `index` on get a tag."""
        same = [
            _transcript(old) == _transcript(new) for old, new in pairs if not (old.lost or new.lost)
        ]
        self._unexamined.discard(index)
        if same and sum(same) >= REPEAT_SHARE * len(same):
            self._tagged_from = index
            self._unexamined = set()

    async def _climb(
        self, pairing: Pairing, incumbent: Arm, max_attempts: int, *, odd: bool
    ) -> Pairing:
        """Raise the incumbent's k from 1. The reply cache holds each step's earlier attempts."""
        steps: dict[int, list[Rollout]] = {}
        for k in range(1, max_attempts + 1):
            if k == 2:
                await self.deepen(2)  # tells whether this model's retries need tags
            # A rollout that ended before its k was used up would be the same with a higher one.
            ended = {
                rollout.trial: rollout
                for rollout in steps.get(k - 1, ())
                if len(rollout.work.shots) < k - 1
            }
            trials = [
                (example, repeat)
                for example, repeat in self._trials
                if (example.task.id, repeat) not in ended
            ]
            (made,) = await self._engine.evaluate_trials(
                [self._step(incumbent, k)], trials, self._purpose
            )
            steps[k] = [*ended.values(), *made]
            pairing = replace(pairing, pool=self.pool, incumbent=dict(steps))
            votes = odd and incumbent.directive.selector != "check"
            if not trials or not pairing.paired or not pairing.falls_short(INCUMBENT, odd=votes):
                break
        self._climbs[incumbent.id] = incumbent, max(steps)
        return pairing


def _out_of_reach(pairing: Pairing, max_attempts: int) -> bool:
    return pairing.cost > OUT_OF_REACH * max_attempts * pairing.ladders[VOTE].cost(
        pairing.trials, 1
    )


def _transcript(rollout: Rollout) -> tuple[object, ...]:
    attempt = rollout.chosen.attempt
    return attempt.output, [(call.name, call.arguments) for call in attempt.tool_calls]
