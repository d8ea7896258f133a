"""Drawing just enough control attempts to reach a candidate's cost."""

from collections.abc import Sequence
from dataclasses import replace

from directives.directive import Directive
from evaluators.measure.compare import INCUMBENT, RANDOM, VOTE, Pairing
from evaluators.measure.engine import Engine
from evaluators.measure.pool import Pool
from evaluators.measure.rollout import Rollout
from evaluators.strategies.arm import RETRY_TEMPERATURE, Arm
from evaluators.tasks.task import Example

MAX_ATTEMPTS = 32
# A model that gives the same output again on nine in ten of this many tasks is taken to ignore its temperature.
REPEAT_SAMPLE = 20
REPEAT_SHARE = 0.9
# The first draws only estimate the cost of later ones, so a candidate is out of reach only by this margin.
OUT_OF_REACH = 1.5


class Controls:
    """Grows one pool for any number of candidates. `base` gives the worker, check and texts that it is drawn under."""

    def __init__(
        self, engine: Engine, base: Arm, examples: Sequence[Example], purpose: str, repeats: Sequence[int] = (0,)
    ) -> None:
        self.pool = Pool(keeps_best=base.worker.keeps_best)
        self._engine, self._purpose = engine, purpose
        self._base = base.running(strategy="sample", k=1)
        self._trials = [(example, repeat) for example in examples for repeat in repeats]
        self._tagged = False

    async def match(
        self,
        directive: Directive,
        rollouts: Sequence[Rollout],
        incumbent: Arm | None = None,
        max_attempts: int = MAX_ATTEMPTS,
    ) -> Pairing:
        """Draw until each control costs what `rollouts` did, or has `max_attempts`."""
        await self.deepen(1 if directive.selector == "check" else min(directive.k, max_attempts))
        pairing = Pairing(directive, rollouts, self.pool)
        if not pairing.paired or _out_of_reach(pairing, max_attempts):
            return pairing
        while pairing.paired and self.pool.uncut < max_attempts and pairing.falls_short(VOTE):
            await self.deepen(self.pool.uncut + 1)
            pairing = replace(pairing, pool=self.pool)
        while (
            pairing.paired
            and directive.selector == "check"
            and self.pool.depth < max_attempts
            and (self.pool.depth < directive.k or pairing.falls_short(RANDOM))
        ):
            await self._draw(self.pool.depth, uncut=False)
            pairing = replace(pairing, pool=self.pool)
        return await self._climb(pairing, incumbent, max_attempts) if incumbent else pairing

    async def deepen(self, uncut: int) -> None:
        while self.pool.uncut < uncut:
            await self._draw(self.pool.uncut, uncut=True)

    async def _draw(self, index: int, *, uncut: bool) -> None:
        """Attempt number `index` of the trials that lack it; if not `uncut`, only of those that have no pass yet."""
        draws = {
            (one.task.id, repeat): list(self.pool.draws.get((one.task.id, repeat), ())) for one, repeat in self._trials
        }

        def wants(own: list[Rollout]) -> bool:
            return len(own) == index and not any(one.lost or (not uncut and one.chosen.score >= 1) for one in own)

        trials = [(example, repeat) for example, repeat in self._trials if wants(draws[example.task.id, repeat])]
        # The first retry may differ from the first attempt by temperature alone, so the second is looked at too.
        if index in (1, 2) and index == self.pool.depth and not self._tagged:
            self._tagged = await self._repeats_itself(index, trials[:REPEAT_SAMPLE])
        for rollout in await self._attempts(index, trials):
            draws[rollout.trial].append(rollout)
        self.pool = replace(
            self.pool,
            draws=draws,
            uncut=index + 1 if uncut else self.pool.uncut,
            depth=max(self.pool.depth, index + 1),
            exchangeable=not self._tagged and self._base.temperature(0) >= RETRY_TEMPERATURE,
        )

    async def _attempts(self, index: int, trials: Sequence[tuple[Example, int]]) -> list[Rollout]:
        arm = self._base.retry(index, tagged=self._tagged)
        return (await self._engine.evaluate_trials([arm], trials, self._purpose))[0]

    async def _repeats_itself(self, index: int, trials: Sequence[tuple[Example, int]]) -> bool:
        pairs = [(self.pool.draws[new.trial][-1], new) for new in await self._attempts(index, trials) if not new.lost]
        same = sum(_transcript(old) == _transcript(new) for old, new in pairs)
        return bool(pairs) and same >= REPEAT_SHARE * len(pairs)

    async def _climb(self, pairing: Pairing, incumbent: Arm, max_attempts: int) -> Pairing:
        """Raise the incumbent's k from 1. Each step finds its earlier attempts in the reply cache."""
        steps: dict[int, list[Rollout]] = {}
        for k in range(1, max_attempts + 1):
            if k == 2:
                await self.deepen(2)  # tells whether this model's retries need tags
            arm = replace(incumbent.running(k=k), control=True, tagged=self._tagged)
            # A rollout that ended before its k was used up would be the same with a higher one.
            ended = {one.trial: one for one in steps.get(k - 1, ()) if len(one.work.shots) < k - 1}
            trials = [(example, repeat) for example, repeat in self._trials if (example.task.id, repeat) not in ended]
            steps[k] = [*ended.values(), *(await self._engine.evaluate_trials([arm], trials, self._purpose))[0]]
            pairing = replace(pairing, pool=self.pool, incumbent=dict(steps))
            if not trials or not pairing.paired or not pairing.falls_short(INCUMBENT):
                break
        return pairing


def _out_of_reach(pairing: Pairing, max_attempts: int) -> bool:
    return pairing.cost > OUT_OF_REACH * max_attempts * pairing.ladders[VOTE].cost(pairing.trials, 1)


def _transcript(rollout: Rollout) -> tuple[object, ...]:
    attempt = rollout.chosen.attempt
    return attempt.output, [(call.name, call.arguments) for call in attempt.tool_calls]
