"""A contest in which the base prompt and each opponent also spend what the finalist does."""

from collections.abc import Sequence
from dataclasses import replace

from evaluators.measure.compare import BLIND, INCUMBENT, VOTE, Comparison, Pairing, compare
from evaluators.measure.controls import Controls
from evaluators.measure.rollout import Rollout
from evaluators.measure.turns import Turns
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from optimize.gate.contest import Contest, Mixtures, Rollouts, over_repeats
from optimize.gate.rules import beats, harder
from optimize.state.ballot import Rival
from optimize.state.events import Look


class MatchedContest(Contest):
    """Every control is drawn in each way that it could be run, and the hardest to beat is kept."""

    async def measure(
        self, examples: Sequence[Example], repeats: int, retry_owners: tuple[int, ...], bar: Look
    ) -> Comparison | None:
        if not bar.rounds:
            return await self._measure_without_turns(examples, bar)
        finalist, pairings = await self._take(examples, repeats, retry_owners, bar, odd=False)
        comparison = _hardest(pairings, bar)
        if comparison and _odd_votes_could_matter(comparison, pairings, bar):
            finalist, pairings = await self._take(examples, repeats, retry_owners, bar, odd=True)
            comparison = _hardest(pairings, bar)
        if comparison is None:
            return None
        arms = [opponent.arm for opponent in self._faced]
        others = await self._engine.evaluate(arms, examples, self._purpose, range(repeats))
        if self._incumbents:
            comparison = self._also_as_deployed(comparison, finalist, others, bar)
        return await self._completed(comparison, examples, finalist, others, bar)

    async def _matched_replies(
        self, examples: Sequence[Example], repeats: int, bar: Look
    ) -> list[tuple[Rival, Mixtures]]:
        """Which way is hardest is not known without scores, so each is kept."""
        _, pairings = await self._take(examples, repeats, (), bar, odd=True)
        rivals = []
        for pairing in (pairing for pairing in pairings if pairing.paired):
            for name, control in pairing.ways():
                mixtures = over_repeats(
                    (trial[0], pairing.mixture(name, trial, control.k, odd=control.odd))
                    for trial in pairing.trials
                )
                rivals.append((Rival(name, control.k, control.cost_ratio), mixtures))
        return rivals

    def _names(self) -> list[str]:
        base = self._opponents.base
        return [BLIND if opponent.arm.id == base.id else INCUMBENT for opponent in self._faced]

    def _plan_turns(self, look: Look) -> Turns:
        bases = [self._opponents.base, *self._opponents.other_bases]
        self._pools = [Controls(self._engine, base, (), self._purpose) for base in bases]
        for incumbent in self._incumbents:
            for arm in self._ways_to_run(incumbent):
                self._pools[0].add_incumbent(arm)
        arms = [self._finalist, *self._incumbents]
        return Turns(self._engine, self._purpose, arms, self._pools)

    @property
    def _incumbents(self) -> list[Arm]:
        """The base prompt under the job's own settings is none: it is the pool's first draw."""
        base = self._opponents.base
        return [opponent.arm for opponent in self._faced if opponent.arm.id != base.id]

    def _ways_to_run(self, incumbent: Arm) -> list[Arm]:
        """As it is, and with the finalist's selector and check.

        Otherwise the same texts could beat it by a way of choosing that it was never given.
        """
        finalist = self._finalist
        borrowed = incumbent.running(selector=finalist.directive.selector)
        if finalist.check:
            borrowed = replace(borrowed, check=finalist.check, check_id=finalist.check_id)
        return list({arm.id: arm for arm in (incumbent, borrowed)}.values())

    async def _take(
        self,
        examples: Sequence[Example],
        repeats: int,
        retry_owners: tuple[int, ...],
        bar: Look,
        *,
        odd: bool,
    ) -> tuple[Rollouts, list[Pairing]]:
        async def match(made: list[list[Rollout]]) -> tuple[Rollouts, list[Pairing]]:
            return made[0], await self._match(made[0], bar.max_attempts, odd=odd)

        return await self._turns.take(examples, repeats, match, retry_owners)

    async def _match(self, rollouts: Rollouts, max_attempts: int, *, odd: bool) -> list[Pairing]:
        finalist = self._finalist.directive
        controls, *other_pools = self._pools

        async def against(incumbent: Arm | None) -> Pairing:
            return await controls.match(finalist, rollouts, incumbent, max_attempts, odd=odd)

        pairings = [] if self._incumbents else [await against(None)]
        for incumbent in self._incumbents:
            arms = self._ways_to_run(incumbent)
            pairings += [await against(arm) for arm in arms]
            stops_early = all(arm.directive.selector == "check" for arm in arms)
            if stops_early and _leaves_incumbent_cheaper(pairings[-1]):
                pairings.append(await against(arms[-1].running(selector="check_vote")))
        for other_base, pool in zip(self._opponents.other_bases, other_pools, strict=True):
            # Of this directive, the controls take only the selector and the lowest k.
            like_other = replace(finalist, selector=other_base.directive.selector, k=1)
            pairings.append(await pool.match(like_other, rollouts, None, max_attempts, odd=odd))
        return pairings

    def _also_as_deployed(
        self, comparison: Comparison, finalist: Rollouts, others: Sequence[Rollouts], bar: Look
    ) -> Comparison:
        """Matching the cost may lower an incumbent's k, but a promotion replaces it at its own."""
        deployed = self._head_to_head(finalist, others, margin=None)
        if deployed is None:
            return replace(comparison, lost=len(bar.tasks))
        ways = list(deployed.controls.values())
        if INCUMBENT in comparison.controls:
            ways.insert(0, comparison.controls[INCUMBENT])
        return replace(
            comparison,
            controls={**comparison.controls, INCUMBENT: harder(ways, bar.alpha, bar.min_lift)},
            lost=max(comparison.lost, deployed.lost),
        )

    async def _measure_without_turns(
        self, examples: Sequence[Example], bar: Look
    ) -> Comparison | None:
        """A stored look with no rounds ends under its own rule: finalist first, no odd votes."""
        engine = self._engine
        purpose = self._purpose
        repeats = range(bar.repeats)
        (finalist,) = await engine.evaluate([self._finalist], examples, purpose, repeats)
        bases = self._opponents.base, *self._opponents.other_bases
        self._pools = [Controls(engine, base, examples, purpose, repeats) for base in bases]
        pairings = await self._match(finalist, bar.max_attempts, odd=False)
        return _hardest([replace(pairing, legacy_rules=True) for pairing in pairings], bar)


def _hardest(pairings: Sequence[Pairing], bar: Look) -> Comparison | None:
    """The first comparison with the hardest of each control, so that to pass is to pass all."""
    comparisons = [comparison for pairing in pairings if (comparison := compare(pairing))]
    if len(comparisons) < len(pairings):
        return None
    controls = {}
    for name in comparisons[0].controls:
        ways = [found.controls[name] for found in comparisons if name in found.controls]
        controls[name] = harder(ways, bar.alpha, bar.min_lift)
    lost = max(comparison.lost for comparison in comparisons)
    return replace(comparisons[0], controls=controls, lost=lost)


def _leaves_incumbent_cheaper(pairing: Pairing) -> bool:
    return bool(pairing.paired) and INCUMBENT in pairing.ladders and pairing.falls_short(INCUMBENT)


def _odd_votes_could_matter(comparison: Comparison, pairings: Sequence[Pairing], bar: Look) -> bool:
    """They cost a draw more, so they are made only where they could undo a pass."""
    if not all(beats(control, bar.alpha, bar.min_lift) for control in comparison.controls.values()):
        return False
    for pairing in pairings:
        if pairing.incumbent and pairing.falls_short(INCUMBENT, odd=True):
            return True
        is_shallow = pairing.falls_short(VOTE, odd=True)
        if is_shallow and not beats(pairing.best_odd_vote(), bar.alpha, bar.min_lift):
            return True
    return False
