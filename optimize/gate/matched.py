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
    """Adds the controls that retry or vote until they cost what the finalist does.

    Each is drawn in every way that it could be run, and the hardest to beat is kept. `odd` asks
    for votes among an odd number of attempts too, which can beat an even vote of the same cost.
    """

    async def measure(
        self, examples: Sequence[Example], repeats: int, retry_owners: tuple[int, ...], look: Look
    ) -> Comparison | None:
        if not look.rounds:
            return await self._measure_without_turns(examples, look)
        finalist, pairings = await self._run_and_match(
            examples, repeats, retry_owners, look, odd=False
        )
        comparison = _hardest(pairings, look)
        if comparison and _odd_votes_could_matter(comparison, pairings, look):
            finalist, pairings = await self._run_and_match(
                examples, repeats, retry_owners, look, odd=True
            )
            comparison = _hardest(pairings, look)
        if comparison is None:
            return None
        arms = [opponent.arm for opponent in self._facing]
        opposing = await self._engine.evaluate(arms, examples, self._purpose, range(repeats))
        if self._incumbents:
            comparison = self._also_as_deployed(comparison, finalist, opposing, look)
        return await self._with_safeguards(comparison, examples, finalist, opposing, look)

    async def _matched_replies(
        self, examples: Sequence[Example], repeats: int, look: Look
    ) -> list[tuple[Rival, Mixtures]]:
        """The replies of every way to run a control. Without scores, none is known hardest."""
        _, pairings = await self._run_and_match(examples, repeats, (), look, odd=True)
        rivals = []
        for pairing in pairings:
            if not pairing.paired:
                continue
            for name, control in pairing.ways():
                mixtures = over_repeats(
                    (trial[0], pairing.mixture(name, trial, control.k, odd=control.odd))
                    for trial in pairing.trials
                )
                rivals.append((Rival(name, control.k, control.cost_ratio), mixtures))
        return rivals

    def _control_names(self) -> list[str]:
        base = self._opponents.base
        return [BLIND if opponent.arm.id == base.id else INCUMBENT for opponent in self._facing]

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
        """The opponents' arms, less the base prompt's, which is the pool's first draw."""
        base = self._opponents.base
        return [opponent.arm for opponent in self._facing if opponent.arm.id != base.id]

    def _ways_to_run(self, incumbent: Arm) -> list[Arm]:
        """The incumbent as it is, and with the finalist's selector and check.

        Otherwise the same texts could beat it by a way of choosing that it was never given.
        """
        finalist = self._finalist
        borrowed = incumbent.running(selector=finalist.directive.selector)
        if finalist.check:
            borrowed = replace(borrowed, check=finalist.check, check_id=finalist.check_id)
        return list({arm.id: arm for arm in (incumbent, borrowed)}.values())

    async def _run_and_match(
        self,
        examples: Sequence[Example],
        repeats: int,
        retry_owners: tuple[int, ...],
        look: Look,
        *,
        odd: bool,
    ) -> tuple[Rollouts, list[Pairing]]:
        async def match(made: list[list[Rollout]]) -> tuple[Rollouts, list[Pairing]]:
            return made[0], await self._match(made[0], look.max_attempts, odd=odd)

        return await self._turns.take(examples, repeats, match, retry_owners)

    async def _match(self, rollouts: Rollouts, max_attempts: int, *, odd: bool) -> list[Pairing]:
        """Draw controls up to the cost of the finalist's `rollouts`: a pairing for each way."""
        finalist = self._finalist.directive
        controls, *other_pools = self._pools

        async def against(incumbent: Arm | None) -> Pairing:
            return await controls.match(finalist, rollouts, incumbent, max_attempts, odd=odd)

        pairings = []
        if not self._incumbents:
            pairings.append(await against(None))
        for incumbent in self._incumbents:
            arms = self._ways_to_run(incumbent)
            pairings += [await against(arm) for arm in arms]
            stops_early = all(arm.directive.selector == "check" for arm in arms)
            # One that stops at a pass may never reach the cost, so it gets a vote to spend it on.
            if stops_early and _leaves_incumbent_cheaper(pairings[-1]):
                pairings.append(await against(arms[-1].running(selector="check_vote")))
        for other_base, pool in zip(self._opponents.other_bases, other_pools, strict=True):
            # Of this directive, the controls take only the selector and the lowest k.
            like_other = replace(finalist, selector=other_base.directive.selector, k=1)
            pairings.append(await pool.match(like_other, rollouts, None, max_attempts, odd=odd))
        return pairings

    def _also_as_deployed(
        self, comparison: Comparison, finalist: Rollouts, opposing: Sequence[Rollouts], look: Look
    ) -> Comparison:
        """Make the incumbent as deployed the control, if that is harder to beat.

        Matching the cost may lower an incumbent's k, but a promotion replaces it at its own.
        """
        deployed = self._head_to_head(finalist, opposing, margin=None)
        if deployed is None:
            return replace(comparison, lost=len(look.tasks))
        ways = list(deployed.controls.values())
        if INCUMBENT in comparison.controls:
            ways.insert(0, comparison.controls[INCUMBENT])
        return replace(
            comparison,
            controls={**comparison.controls, INCUMBENT: harder(ways, look.alpha, look.min_lift)},
            lost=max(comparison.lost, deployed.lost),
        )

    async def _measure_without_turns(
        self, examples: Sequence[Example], look: Look
    ) -> Comparison | None:
        """Measure a look of stored format 1 that has no rounds: finalist first, no odd votes."""
        engine = self._engine
        purpose = self._purpose
        repeats = range(look.repeats)
        (finalist,) = await engine.evaluate([self._finalist], examples, purpose, repeats)
        bases = self._opponents.base, *self._opponents.other_bases
        self._pools = [Controls(engine, base, examples, purpose, repeats) for base in bases]
        pairings = await self._match(finalist, look.max_attempts, odd=False)
        return _hardest([replace(pairing, legacy_rules=True) for pairing in pairings], look)


def _hardest(pairings: Sequence[Pairing], look: Look) -> Comparison | None:
    """The first comparison with the hardest of each control, so that to pass is to pass all."""
    comparisons = [comparison for pairing in pairings if (comparison := compare(pairing))]
    if len(comparisons) < len(pairings):
        return None
    controls = {}
    for name in comparisons[0].controls:
        ways = [found.controls[name] for found in comparisons if name in found.controls]
        controls[name] = harder(ways, look.alpha, look.min_lift)
    lost = max(comparison.lost for comparison in comparisons)
    return replace(comparisons[0], controls=controls, lost=lost)


def _leaves_incumbent_cheaper(pairing: Pairing) -> bool:
    return bool(pairing.paired) and INCUMBENT in pairing.ladders and pairing.falls_short(INCUMBENT)


def _odd_votes_could_matter(
    comparison: Comparison, pairings: Sequence[Pairing], look: Look
) -> bool:
    """Whether odd votes could undo a pass. They cost a draw more, so only then are they made."""
    if not all(
        beats(control, look.alpha, look.min_lift) for control in comparison.controls.values()
    ):
        return False
    for pairing in pairings:
        if pairing.incumbent and pairing.falls_short(INCUMBENT, odd=True):
            return True
        is_shallow = pairing.falls_short(VOTE, odd=True)
        if is_shallow and not beats(pairing.best_odd_vote(), look.alpha, look.min_lift):
            return True
    return False
