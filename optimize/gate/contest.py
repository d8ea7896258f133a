"""The finalist beside each of its opponents, on the same tasks and at each one's own cost."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.measure.compare import Comparison, Saving, change_of, metric_changes
from evaluators.measure.engine import Engine
from evaluators.measure.head_to_head import cost_ratio, head_to_head, pairs_of, saving_of
from evaluators.measure.rollout import Rollout
from evaluators.measure.turns import Turns
from evaluators.tasks.task import Example
from optimize.gate.opponents import Opponents, control_names, model_of, replaced_by_promotion
from optimize.gate.protect import Protected
from optimize.state.events import Look

Rollouts = Sequence[Rollout]


class Contest:
    """Runs the arms of a look, and compares them. Each call of `measure` goes on from the last."""

    def __init__(
        self, engine: Engine, opponents: Opponents, protected: Protected, look: Look, purpose: str
    ) -> None:
        if engine.given_up is None:
            # What an outage took stays lost until a resume, so that no arm gets more tries.
            engine = replace(engine, given_up=set())
        self.protected = protected
        self._engine = engine
        self._purpose = purpose
        self._opponents = opponents
        self._finalist = replace(opponents.base, directive=look.finalist)
        self._faced = opponents.facing(look.incumbent, look.in_use)
        self._turns = self._plan_turns(look)

    async def measure(
        self, examples: Sequence[Example], repeats: int, leads: tuple[int, ...], bar: Look
    ) -> Comparison | None:
        """The figures once each example has `repeats`. None if every task was lost."""
        finalist, *others = await self._turns.take(examples, repeats, _as_made)
        comparison = self._head_to_head(finalist, others, bar.margin or 0.0)
        if comparison is None:
            return None
        comparison = replace(
            comparison, saving=self._least_saving(comparison, finalist, others, bar)
        )
        return self._with_changes(comparison, finalist, others)

    def _plan_turns(self, look: Look) -> Turns:
        arms = [self._finalist, *(opponent.arm for opponent in self._faced)]
        return Turns(self._engine, self._purpose, arms, pools=())

    def _head_to_head(
        self, finalist: Rollouts, others: Sequence[Rollouts], margin: float
    ) -> Comparison | None:
        named = dict(zip(control_names(self._faced), others, strict=True))
        return head_to_head(finalist, named, margin)

    def _least_saving(
        self, comparison: Comparison, finalist: Rollouts, others: Sequence[Rollouts], bar: Look
    ) -> Saving:
        """The saving that is hardest to prove, so that it holds against every opponent."""
        price_of = self._opponents.price_of
        savings = []
        for opponent, rollouts in zip(self._faced, others, strict=True):
            prices = price_of(self._finalist), price_of(opponent.arm)
            pairs = pairs_of(finalist, rollouts)
            saving = saving_of(pairs, comparison.unit, bar.min_saving, prices)
            savings.append(replace(saving, against=opponent.title) if others[1:] else saving)
        return max(savings, key=lambda saving: (saving.p, -saving.share))

    def _with_changes(
        self, comparison: Comparison, finalist: Rollouts, others: Sequence[Rollouts]
    ) -> Comparison:
        """Adds what a promotion would change, and the worst harm against any opponent."""
        paired = [pairs_of(finalist, rollouts) for rollouts in others]
        if not all(paired):
            return comparison
        replaced = replaced_by_promotion(self._faced)
        pairs = paired[self._faced.index(replaced)]
        return replace(
            comparison,
            in_use=change_of(pairs),
            in_use_cost_ratio=cost_ratio(pairs, comparison.unit),
            in_use_arm=replaced.arm.id,
            in_use_model=model_of(replaced.arm.directive),
            metrics=metric_changes(pairs),
            slices=self.protected.worst_changes(paired),
            balanced=self.protected.worst_balanced(paired),
            guessing=self.protected.is_guessing(pairs),
        )


async def _as_made(rollouts: list[list[Rollout]]) -> list[list[Rollout]]:
    return rollouts
