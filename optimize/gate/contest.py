"""The finalist beside each of its opponents, on the same tasks and at each one's own cost."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from evaluators.measure.compare import Comparison, Pair, Saving, metric_changes, score_change
from evaluators.measure.engine import Engine
from evaluators.measure.head_to_head import cost_ratio, head_to_head, pairs_of, saving_of
from evaluators.measure.rollout import Mixture, Rollout, kept
from evaluators.measure.turns import Turns
from evaluators.tasks.task import Example
from optimize.gate.as_long import AsLong
from optimize.gate.opponents import Opponents, control_names, model_of, replaced_by_promotion
from optimize.gate.protect import Protected
from optimize.state.ballot import Rival
from optimize.state.events import Look

Rollouts = Sequence[Rollout]
Mixtures = Mapping[str, Mixture]  # by the task's id


@dataclass(frozen=True)
class Replies:
    """What each side would answer, for a person to grade. `lost` tasks went in the text's calls."""

    comparison: Comparison
    text: Mixtures
    rivals: Sequence[tuple[Rival, Mixtures]]
    lost: frozenset[str]


class Contest:
    """Runs the finalist and its opponents as they are deployed, and compares them.

    Each call of `measure` goes on from the last. In the methods here, `finalist` holds the
    finalist's rollouts, and `opposing` those of each opponent in turn.
    """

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
        self._facing = opponents.facing(look.incumbent, look.in_use)
        self._turns = self._plan_turns(look)
        self._as_long = AsLong(engine, purpose, look.finalist, self._facing)

    async def measure(
        self, examples: Sequence[Example], repeats: int, retry_owners: tuple[int, ...], look: Look
    ) -> Comparison | None:
        """Run until each example has `repeats`, and compare. None if every task was lost.

        `retry_owners` says which repeats share their controls' retries, as in `Pool`.
        """
        finalist, *opposing = await self._turns.take(examples, repeats, _unmatched)
        comparison = self._head_to_head(finalist, opposing, look.margin or 0.0)
        if comparison is None:
            return None
        comparison = replace(
            comparison, saving=self._least_saving(comparison, finalist, opposing, look)
        )
        return await self._with_safeguards(comparison, examples, finalist, opposing, look)

    async def replies(
        self, examples: Sequence[Example], repeats: int, look: Look
    ) -> Replies | None:
        """`measure`, with the replies behind its figures."""
        controls = await self._matched_replies(examples, repeats, look)
        comparison = await self.measure(examples, repeats, (), look)
        if comparison is None:
            return None
        arms = [self._finalist, *(opponent.arm for opponent in self._facing)]
        finalist, *opposing = await self._engine.evaluate(
            arms, examples, self._purpose, range(repeats)
        )
        replaced = replaced_by_promotion(self._facing)
        deployed = []
        for opponent, name, rollouts in zip(
            self._facing, self._control_names(), opposing, strict=True
        ):
            rival = Rival(
                name,
                k=opponent.arm.directive.k,
                cost_ratio=cost_ratio(pairs_of(finalist, rollouts), comparison.unit),
                as_deployed=True,
                is_replaced=opponent is replaced,
            )
            deployed.append((rival, _as_mixtures(rollouts)))
        lost = frozenset(rollout.task for rollout in finalist if rollout.lost)
        return Replies(comparison, _as_mixtures(finalist), [*controls, *deployed], lost)

    async def _matched_replies(
        self, examples: Sequence[Example], repeats: int, look: Look
    ) -> list[tuple[Rival, Mixtures]]:
        """The replies of the controls that match the finalist's cost. This contest has none."""
        return []

    def _control_names(self) -> list[str]:
        """The name of the control that each opponent is, as it is deployed."""
        return control_names(self._facing)

    def _plan_turns(self, look: Look) -> Turns:
        arms = [self._finalist, *(opponent.arm for opponent in self._facing)]
        return Turns(self._engine, self._purpose, arms, pools=())

    def _head_to_head(
        self, finalist: Rollouts, opposing: Sequence[Rollouts], margin: float | None
    ) -> Comparison | None:
        named = dict(zip(control_names(self._facing), opposing, strict=True))
        return head_to_head(finalist, named, margin)

    def _least_saving(
        self, comparison: Comparison, finalist: Rollouts, opposing: Sequence[Rollouts], look: Look
    ) -> Saving:
        """The saving that is hardest to prove, so that it holds against every opponent."""
        price_of = self._opponents.price_of
        savings = []
        for opponent, rollouts in zip(self._facing, opposing, strict=True):
            prices = price_of(self._finalist), price_of(opponent.arm)
            pairs = pairs_of(finalist, rollouts)
            saving = saving_of(pairs, comparison.unit, look.min_saving, prices)
            if len(opposing) > 1:
                saving = replace(saving, against=opponent.title)
            savings.append(saving)
        unpriced = [found.unpriced_share for found in savings if found.unpriced_share is not None]
        least = max(savings, key=lambda saving: (saving.p, -saving.share))
        return replace(least, unpriced_share=min(unpriced, default=None))

    async def _with_safeguards(
        self,
        comparison: Comparison,
        examples: Sequence[Example],
        finalist: Rollouts,
        opposing: Sequence[Rollouts],
        look: Look,
    ) -> Comparison:
        """Add the figures that vetoes need and, under a model judge, the control for length."""
        comparison = self._with_changes(comparison, finalist, opposing)
        if not self.protected.from_length:
            return comparison
        return await self._as_long.added_to(comparison, examples, finalist, opposing, look)

    def _with_changes(
        self, comparison: Comparison, finalist: Rollouts, opposing: Sequence[Rollouts]
    ) -> Comparison:
        """Adds what a promotion would change, and the worst harm against any opponent."""
        paired = [pairs_of(finalist, rollouts) for rollouts in opposing]
        if not all(paired):
            return comparison
        replaced = replaced_by_promotion(self._facing)
        pairs = paired[self._facing.index(replaced)]
        return replace(
            comparison,
            in_use=score_change(pairs),
            in_use_cost_ratio=cost_ratio(pairs, comparison.unit),
            in_use_arm=replaced.arm.id,
            in_use_model=model_of(replaced.arm.directive),
            metrics=metric_changes(pairs),
            slices=self.protected.worst_changes(paired),
            # A metric that counts each class alike already says how to weigh the rare ones.
            balanced=None if comparison.metric else self.protected.worst_balanced(paired),
            guessing=self.protected.is_guessing(pairs),
            cut_off=self._lost_to_the_cap(paired),
        )

    def _lost_to_the_cap(self, paired: Sequence[Sequence[Pair]]) -> float:
        """A version is deployed with its stored cap. Any other text may well run with none."""
        if not self.protected.from_default_cap:
            return 0.0
        shares = [
            fmean(_is_cut_off(other) - _is_cut_off(rollout) for rollout, other in pairs)
            for opponent, pairs in zip(self._facing, paired, strict=True)
            if opponent.role != "best" and opponent.arm.directive.version is None
        ]
        return max([0.0, *shares])


def over_repeats(mixtures: Iterable[tuple[str, Mixture]]) -> Mixtures:
    """From one mixture for each trial, given with its task's id, to one for each task."""
    by_task: defaultdict[str, list[Mixture]] = defaultdict(list)
    for task, mixture in mixtures:
        by_task[task].append(mixture)
    return {
        task: [(weight / len(found), rollout) for mixture in found for weight, rollout in mixture]
        for task, found in by_task.items()
    }


def _is_cut_off(rollout: Rollout) -> bool:
    return rollout.chosen.attempt.status == "cut_off"


def _as_mixtures(rollouts: Rollouts) -> Mixtures:
    return over_repeats((rollout.task, [(1.0, rollout)]) for rollout in kept(rollouts))


async def _unmatched(rollouts: list[list[Rollout]]) -> list[list[Rollout]]:
    """For `Turns.take`, where no control has to match the finalist's cost."""
    return rollouts
