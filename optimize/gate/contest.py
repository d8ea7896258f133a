"""The finalist against all that it must beat, on some tasks, round by round."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from directives.digest import digest
from directives.directive import Directive
from directives.surfaces import parts
from evaluators.measure.compare import (
    BEST,
    INCUMBENT,
    VOTE,
    Comparison,
    Pairing,
    change_of,
    compare,
    metric_changes,
)
from evaluators.measure.controls import Controls
from evaluators.measure.engine import Engine
from evaluators.measure.head_to_head import cost_ratio, head_to_head, pairs_of
from evaluators.measure.rollout import Rollout
from evaluators.measure.turns import Turns
from evaluators.models.model import Model
from evaluators.strategies.arm import Arm
from evaluators.tasks.task import Example
from optimize.gate.protect import VETO_ALPHA, Protected
from optimize.gate.rounds import EARLY_SHARE, is_steady, leads_of, share_of_alpha
from optimize.gate.rules import beats, decide, hardest, trails
from optimize.state.events import Decision, Look


@dataclass(frozen=True)
class Opponents:
    """`rivals` are the base under other settings, for a finalist whose settings were chosen too and so may have made
    its own controls weak. Every control is drawn under all of them, and the hardest to beat is kept.

    `baseline` is the base on the model in use, if the finalist runs on another. `best` is the best version so far, if
    what is in use is a cheaper one.
    """

    base: Arm
    analysts: Mapping[str, Model] = field(
        default_factory=dict
    )  # of promoted directives, by model name
    rivals: Sequence[Arm] = ()
    baseline: Arm | None = None
    best: Arm | None = None

    def arm_of(self, incumbent: Directive) -> Arm:
        analyst = self.analysts.get(
            incumbent.settings.get("analyst", {}).get("name"), self.base.analyst
        )
        # A pipeline that has gained a step since then cannot run without that step's prompt.
        gained = {
            key: text
            for key, text in parts(self.base.directive.texts).items()
            if key not in incumbent.texts
        }
        directive = replace(incumbent, texts={**incumbent.texts, **gained})
        return replace(self.baseline or self.base, directive=directive, analyst=analyst)

    def deployed(self, incumbent: Directive | None, in_use: Directive | None) -> dict[str, Arm]:
        """Each at its own k."""
        first, *second = [self.arm_of(one) for one in distinct(incumbent, in_use)] or [
            self.baseline or self.base
        ]
        return {
            INCUMBENT: first,
            **dict(zip(["promoted"], second, strict=False)),
            **({BEST: self.best} if self.best else {}),
        }


class Contest:
    def __init__(
        self, engine: Engine, opponents: Opponents, protected: Protected, look: Look, purpose: str
    ) -> None:
        # What an outage took stays lost until a resume, so that no arm gets more tries than another.
        engine = engine if engine.given_up is not None else replace(engine, given_up=set())
        self._engine, self._opponents, self._protected, self._look = (
            engine,
            opponents,
            protected,
            look,
        )
        self._purpose, self._finalist = purpose, replace(opponents.base, directive=look.finalist)
        self._deployed = opponents.deployed(look.incumbent, look.in_use)
        self._incumbents = [opponents.arm_of(one) for one in distinct(look.incumbent, look.in_use)]
        bases = [opponents.base, *opponents.rivals] if look.margin is None else []
        self._pools = [Controls(engine, base, (), purpose) for base in bases]
        for incumbent in self._incumbents if self._pools else ():
            for selector in (incumbent.directive.selector, look.finalist.selector):
                self._pools[0].face(incumbent.running(selector=selector))
        # Further attempts of what is deployed only inform the verdict, unless something is protected.
        self._in_use = (self._incumbents or [opponents.base])[-1]
        self._once = bool(self._in_use.directive.k > 1 and not protected)
        shown = self._incumbents[-1:] if self._pools else list(self._deployed.values())
        always, once = ([], shown) if self._once and self._pools else (shown, [])
        self._turns = Turns(engine, purpose, [self._finalist, *always], self._pools, once)

    async def decide(self, examples: Sequence[Example]) -> Decision:
        if not self._look.rounds:
            return decide(await self._as_release_1(examples), self._look)
        async for decision in self.rounds(examples):
            if not _goes_on(decision, self._look):
                break
        return replace(decision, alpha=self._look.alpha)

    async def rounds(self, examples: Sequence[Example]) -> AsyncIterator[Decision]:
        """The verdict after each round if it were to stop there, with that round's share of alpha."""
        look = self._look
        order = sorted({example.family for example in examples}, key=partial(digest, look.id))
        places = {family: at for at, family in enumerate(order)}
        examples = sorted(examples, key=lambda example: places[example.family])
        for number, (families, repeats) in enumerate(look.rounds, 1):
            own = [example for example in examples if places[example.family] < families]
            take = partial(
                self._take, own, repeats, leads_of(look.rounds[:number]) if look.auto else ()
            )
            comparison, pairings = await take(odd=False)
            last = number == len(look.rounds) or bool(
                comparison and families == len(order) and is_steady(comparison)
            )
            bar = replace(look, alpha=look.alpha * share_of_alpha(look.rounds, last=last))
            decision = decide(_hardest(comparison, pairings, bar), bar)
            if decision.verdict == "promoted" and any(
                self._needs_odd_votes(one, bar) for one in pairings
            ):
                decision = decide(_hardest(*await take(odd=True), bar), bar)
            yield decision
            if last:
                return

    async def _take(
        self, examples: Sequence[Example], repeats: int, leads: tuple[int, ...], *, odd: bool
    ) -> tuple[Comparison | None, list[Pairing]]:
        look = self._look

        async def match(made: list[list[Rollout]]) -> tuple[list[list[Rollout]], list[Pairing]]:
            return made, await self._match(made[0], odd=odd)

        (own, *others), pairings = await self._turns.take(examples, repeats, match, leads)
        if look.margin is not None:
            comparison = head_to_head(
                own, dict(zip(self._deployed, others, strict=True)), look.margin, look.min_saving
            )
        else:
            comparison = compare(pairings[0])
            others = await self._engine.evaluate(
                [self._in_use], examples, self._purpose, range(1 if self._once else repeats)
            )
            if self._once:  # its one rollout of a task stands beside each of the finalist's
                others = [
                    [replace(one, repeat=repeat) for one in others[0] for repeat in range(repeats)]
                ]
        if comparison is None or not (pairs := pairs_of(own, others[0])):
            return comparison, pairings
        metrics, slices = metric_changes(pairs), self._protected.changes(pairs)
        return replace(
            comparison,
            in_use=change_of(pairs),
            in_use_cost_ratio=cost_ratio(pairs, comparison.unit),
            metrics=metrics,
            slices=slices,
        ), pairings

    async def _match(self, own: Sequence[Rollout], *, odd: bool) -> list[Pairing]:
        finalist, most = self._look.finalist, self._look.max_attempts
        pairings: list[Pairing] = []
        for controls in self._pools[:1]:
            for incumbent in self._incumbents:
                # Its texts also run under the finalist's selector, and under a vote if stopping early leaves it
                # cheaper. Otherwise the same texts at a higher k could beat it by spending what it cannot.
                selectors = dict.fromkeys((incumbent.directive.selector, finalist.selector))
                for selector in selectors:
                    pairings.append(
                        await controls.match(
                            finalist, own, incumbent.running(selector=selector), most, odd=odd
                        )
                    )
                if set(selectors) == {"check"} and _is_cheaper(pairings[-1]):
                    voting = incumbent.running(selector="check_vote")
                    pairings.append(await controls.match(finalist, own, voting, most, odd=odd))
            pairings = pairings or [await controls.match(finalist, own, None, most, odd=odd)]
        for rival, controls in zip(self._opponents.rivals, self._pools[1:], strict=False):
            # Of this directive, the controls take only the selector and the lowest k.
            like = replace(finalist, selector=rival.directive.selector, k=1)
            pairings.append(await controls.match(like, own, None, most, odd=odd))
        return pairings

    def _needs_odd_votes(self, pairing: Pairing, bar: Look) -> bool:
        """They cost a draw more, so they are made only where they could change the verdict."""
        if pairing.incumbent and pairing.falls_short(INCUMBENT, odd=True):
            return True
        return pairing.falls_short(VOTE, odd=True) and not beats(
            pairing.best_odd_vote(), bar.alpha, bar.min_lift
        )

    async def _as_release_1(self, examples: Sequence[Example]) -> Comparison | None:
        """One round, the finalist first, and no odd votes."""
        repeats, opponents = range(self._look.repeats), self._opponents
        (own,) = await self._engine.evaluate([self._finalist], examples, self._purpose, repeats)
        bases = opponents.base, *opponents.rivals
        self._pools = [
            Controls(self._engine, base, examples, self._purpose, repeats) for base in bases
        ]
        pairings = [replace(one, release_1=True) for one in await self._match(own, odd=False)]
        return _hardest(compare(pairings[0]), pairings, self._look)


def distinct(*directives: Directive | None) -> list[Directive]:
    return list(
        {directive.fingerprint: directive for directive in directives if directive}.values()
    )


def _is_cheaper(pairing: Pairing) -> bool:
    return bool(pairing.paired) and INCUMBENT in pairing.ladders and pairing.falls_short(INCUMBENT)


def _hardest(first: Comparison | None, pairings: Sequence[Pairing], bar: Look) -> Comparison | None:
    """`first` is the comparison of the first pairing."""
    found = [first, *map(compare, pairings[1:])]
    if None in found:
        return None
    return reduce(
        lambda one, other: hardest(one, other, bar.alpha, bar.min_lift), filter(None, found)
    )


def _goes_on(decision: Decision, look: Look) -> bool:
    comparison = decision.comparison
    if comparison is None or decision.verdict == "inconclusive":
        return False
    if decision.verdict == "promoted":
        # Harm to a slice takes more attempts to show than a gain over all tasks does.
        return any(change.p_harm < 1 for change in comparison.slices.values())
    # A veto before the last round needs far more, or each round would be another chance of a false one.
    clear = EARLY_SHARE * VETO_ALPHA / max(1, len(comparison.slices))
    return not trails(comparison, look) and all(
        change.p_harm > clear for change in comparison.slices.values()
    )
