"""The look at the test split: freeze, measure, decide, promote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from directives.digest import digest
from directives.directive import Directive
from directives.errors import InputError
from evaluators.measure.compare import INCUMBENT, Comparison, compare
from evaluators.measure.controls import Controls
from evaluators.measure.engine import Engine
from evaluators.measure.statistics import smallest_passing_lift
from evaluators.models.accounts import Amount
from evaluators.models.meter import BudgetError, Meter
from evaluators.models.model import Model
from evaluators.strategies.arm import Arm
from evaluators.tasks.splits import count_families
from evaluators.tasks.task import Example
from optimize.gate.promotion import promote
from optimize.gate.rules import GateConfig, decide, hardest
from optimize.state.events import Decision, Look
from optimize.state.journal import Journal
from optimize.state.ledger import Ledger, alpha_of


@dataclass(frozen=True)
class Gate:
    """`question` names all that a verdict rests on beside the finalist: base, current texts, models, graders, test.

    `rivals` are the base under other settings, for a finalist whose settings were chosen too and so may have made its
    own controls weak. Every control is drawn under all of them, and the hardest to beat is kept.
    """

    config: GateConfig
    base: Arm
    current: Directive | None
    test: Sequence[Example]
    question: str
    ledger: Ledger
    engine: Engine
    meter: Meter
    journal: Journal
    analysts: Mapping[str, Model] = field(default_factory=dict)  # of promoted directives, by model name
    rivals: Sequence[Arm] = ()
    unopposed: bool = False  # to plan again a look that met no incumbent

    def look_id(self, finalist: Directive) -> str:
        """The promoted incumbent is left out, or a repeat after a promotion would count as a new look."""
        return digest(self.question, finalist.fingerprint)[:16]

    def in_use(self) -> Directive | None:
        name, store = self.base.directive.name, self.ledger.store
        return replace(store.load(name), evidence={}) if store.versions(name) else None

    def incumbent(self) -> Directive | None:
        return None if self.unopposed else self.current or self.in_use()

    def next_look(self) -> tuple[list[Example], int]:
        """The tasks and the number of a look opened now. Raises if no result could pass it."""
        examples = self.ledger.unspoiled(self.test)
        number = self.ledger.next_look([example.task.hash for example in examples])
        families, alpha = count_families(examples), alpha_of(number)
        if smallest_passing_lift(families, alpha) > 1:
            spoiled = len(self.test) - len(examples)
            because = f" ({spoiled} more were used to train or select under this name)" if spoiled else ""
            fewest = next(n for n in range(1, 1000) if smallest_passing_lift(n, alpha) <= 1)
            raise InputError(
                f"data.split: the test split has {families} independent tasks{because}, and no result on fewer than "
                f"{fewest} can pass look {number}. Add tasks, give the test a larger share, or use gate.enabled=false."
            )
        return examples, number

    async def run(
        self, finalist: Directive, heldout: Sequence[Example], cost: Amount, provenance: Mapping[str, Any]
    ) -> Decision:
        """`cost` is what the look is expected to need. `heldout` may spare a look that the incumbent would win."""
        look_id = self.look_id(finalist)
        look = self.ledger.look(look_id)
        if look is None and (frozen := self.journal.record.look) and frozen.id == look_id:
            look = frozen
            with self.ledger.store.locked():
                self.ledger.record_look(look)
        try:
            if look is None and (reason := await self._keep_sealed(finalist, heldout, cost)):
                return reason
            look = look or self._freeze(finalist)
            if self.journal.record.look != look:
                self.journal.emit(look)
            if stored := self.ledger.verdict(look.id):
                return stored
            decision = decide(await self._measure(look), look)
        except BudgetError as error:
            spent = Decision("inconclusive", f"{error.cap} ran out during the gate.", _RAISE_IT, final=False)
            return replace(spent, look=look.number, alpha=look.alpha) if look else spent
        return self._close(look, decision, provenance) if decision.final else decision

    async def _keep_sealed(self, finalist: Directive, heldout: Sequence[Example], cost: Amount) -> Decision | None:
        incumbents = _distinct(self.current, self.in_use())
        for name, rival in (("your base prompt", self.base.directive), *(("the incumbent", one) for one in incumbents)):
            if rival.fingerprint == finalist.fingerprint:
                reason = f"The finalist is {name}, unchanged, so the test stays sealed."
                return Decision("inconclusive", reason, "Keep what you have, or try another text.")
        if cap := self.meter.budget.passed_by(self.meter.accounts.committed + cost):
            reason = f"{cap} leaves too little for the gate (about {cost.calls:,.0f} calls), so the test stays sealed."
            return Decision("inconclusive", reason, _RAISE_IT, final=False)
        if incumbents and heldout:
            # Like a look, but at tasks that cost none.
            rehearsal = replace(self._draft(finalist, heldout, 1), repeats=1)
            trial = await self.compare(rehearsal, heldout, "search")
            if trial and (lift := trial.controls[INCUMBENT].lift.mean) <= 0:
                reason = f"No candidate led the incumbent on held-out data ({lift:+.3f}), so the test stays sealed."
                return Decision("inconclusive", reason, "Keep it, or search again with more calls or another seed.")
        return None

    def _freeze(self, finalist: Directive) -> Look:
        with self.ledger.store.locked():
            if raced := self.ledger.look(self.look_id(finalist)):
                return raced
            look = self._draft(finalist, *self.next_look())
            self.ledger.record_look(look)
            return look

    def _draft(self, finalist: Directive, examples: Sequence[Example], number: int) -> Look:
        look = draft_look(self.look_id(finalist), finalist, examples, number, self.config)
        return replace(look, incumbent=self.incumbent(), in_use=self.in_use())

    async def _measure(self, look: Look) -> Comparison | None:
        frozen = set(look.tasks)
        examples = [example for example in self.test if example.task.hash in frozen]
        comparison = await self.compare(look, examples, "look")
        for rival in self.rivals:
            if comparison is None or (other := await self._against(rival, look, examples)) is None:
                return None
            comparison = hardest(comparison, other, look.alpha, look.min_lift)
        return comparison

    async def _against(self, rival: Arm, look: Look, examples: Sequence[Example]) -> Comparison | None:
        repeats = range(look.repeats)
        (own,) = await self.engine.evaluate([replace(self.base, directive=look.finalist)], examples, "look", repeats)
        # Of this directive, the controls take only the selector and the lowest k.
        like = replace(look.finalist, selector=rival.directive.selector, k=1)
        controls = Controls(self.engine, rival, examples, "look", repeats)
        return compare(await controls.match(like, own, None, look.max_attempts))

    async def compare(self, look: Look, examples: Sequence[Example], purpose: str) -> Comparison | None:
        finalist, repeats = look.finalist, range(look.repeats)
        (own,) = await self.engine.evaluate([replace(self.base, directive=finalist)], examples, purpose, repeats)
        controls = Controls(self.engine, self.base, examples, purpose, repeats)
        found: list[Comparison | None] = []
        for incumbent in _distinct(look.incumbent, look.in_use):
            # Its texts also run under the finalist's selector, and under a vote if stopping early leaves it cheaper.
            # Otherwise the same texts at a higher k could beat it by spending what it cannot.
            selectors = dict.fromkeys((incumbent.selector, finalist.selector))
            for selector in (*selectors, *(["check_vote"] if set(selectors) == {"check"} else [])):
                last = found[-1] if found else None
                if selector not in selectors and last and last.controls[INCUMBENT].reaches_cost:
                    continue
                rival = self.arm_of(incumbent).running(selector=selector)
                found.append(compare(await controls.match(finalist, own, rival, look.max_attempts)))
        found = found or [compare(await controls.match(finalist, own, None, look.max_attempts))]
        if None in found:
            return None
        return reduce(lambda first, second: hardest(first, second, look.alpha, look.min_lift), filter(None, found))

    def arm_of(self, incumbent: Directive) -> Arm:
        analyst = self.analysts.get(incumbent.settings.get("analyst", {}).get("name"), self.base.analyst)
        return replace(self.base, directive=incumbent, analyst=analyst)

    def _close(self, look: Look, decision: Decision, provenance: Mapping[str, Any]) -> Decision:
        with self.ledger.store.locked():
            if raced := self.ledger.verdict(look.id):
                return raced
            if decision.verdict == "promoted" and decision.comparison:
                version = promote(self.ledger.store, look, decision.comparison, provenance)
                decision = replace(decision, version=version) if version else _overtaken(decision, look)
            self.ledger.record_verdict(look.id, decision)
            return decision


def draft_look(look_id: str, finalist: Directive, examples: Sequence[Example], number: int, config: GateConfig) -> Look:
    """It has no incumbent yet."""
    tasks, now = tuple(example.task.hash for example in examples), datetime.now(UTC).isoformat(timespec="seconds")
    bar = config.min_lift, config.max_attempts, config.repeats
    return Look(look_id, number, alpha_of(number), finalist, None, tasks, *bar, now)


def _distinct(*directives: Directive | None) -> list[Directive]:
    return list({directive.fingerprint: directive for directive in directives if directive}.values())


def _overtaken(decision: Decision, look: Look) -> Decision:
    return replace(
        decision,
        verdict="inconclusive",
        reason="It beat its controls, but the version in use changed while its look was open, and it never faced that.",
        next_step=f"Put the best text through `beatblind gate` with current=promoted:{look.finalist.name}.",
    )


_RAISE_IT = "Raise it and run the same command again. Nothing paid for is bought twice."
