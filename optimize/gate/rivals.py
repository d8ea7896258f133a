"""A gate for a finalist whose settings were chosen too, and so may have made its own controls weak."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluators.measure.compare import Comparison, compare
from evaluators.measure.controls import Controls
from evaluators.strategies.arm import Arm
from optimize.gate.look import Gate
from optimize.gate.rules import hardest
from optimize.state.events import Look


@dataclass(frozen=True)
class RivalGate(Gate):
    """Each of `rivals` is the base under other settings. In one look, every control is drawn under all of them.

    The one that is hardest to beat is kept, so to pass is to pass against them all.
    """

    rivals: Sequence[Arm] = ()

    async def _measure(self, look: Look) -> Comparison | None:
        comparison = await super()._measure(look)
        for rival in self.rivals:
            if comparison is None or (other := await self._against(rival, look)) is None:
                return None
            comparison = hardest(comparison, other, look.alpha, look.min_lift)
        return comparison

    async def _against(self, rival: Arm, look: Look) -> Comparison | None:
        frozen, repeats = set(look.tasks), range(look.repeats)
        examples = [example for example in self.test if example.task.hash in frozen]
        (own,) = await self.engine.evaluate([replace(self.base, directive=look.finalist)], examples, "look", repeats)
        # Of this directive, the controls take only the selector and the lowest k.
        like = replace(look.finalist, selector=rival.directive.selector, k=1)
        controls = Controls(self.engine, rival, examples, "look", repeats)
        return compare(await controls.match(like, own, None, look.max_attempts))
