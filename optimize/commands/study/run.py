"""Running a frozen study: its pilot, its look, and every condition. It never promotes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from directives.store import Store
from evaluators.models.accounts import Amount
from evaluators.models.cache import ReplyCache
from evaluators.models.meter import BudgetError
from evaluators.tasks.splits import count_families
from evaluators.tasks.task import Example
from optimize.commands.study.design import Condition, Design
from optimize.commands.study.manifest import Manifest
from optimize.commands.study.measure import PILOT, measure
from optimize.commands.study.outcome import RESUME, conclude
from optimize.commands.study.pilot import pilot_caps, projected, unmet
from optimize.commands.study.reduction import Pair
from optimize.gate.look import draft_look
from optimize.job.main import record_use_when_paid
from optimize.job.runtime import open_runtime
from optimize.state.events import Look
from optimize.state.findings import Findings, Measured
from optimize.state.journal import Journal
from optimize.state.ledger import Ledger, looks_by_name

UNFINISHED = Findings(
    "inconclusive", "It has not finished, so it proves nothing.", RESUME, final=False
)
_RAISE_IT = (
    "Raise it with beatblind study amend, and run the study again. Nothing paid for is bought "
    "twice."
)


@dataclass(frozen=True)
class Study:
    """One run of a frozen study.

    The journal holds the findings as they stand after each step, so a kill leaves them partial.
    """

    design: Design
    manifest: Manifest
    journal: Journal
    cache: ReplyCache | None
    spent_before: Amount  # on the study's other looks; it counts against the caps

    @property
    def ledger(self) -> Ledger:
        ledger = Ledger(Store(), self.manifest.name)
        first = self.design.first
        ledger.hold(self.design.conditions[0].directive, first.current, first.base)
        return ledger

    @property
    def findings(self) -> Findings:
        return self.journal.record.findings or UNFINISHED

    async def run(self) -> Findings:
        if stored := self.ledger.findings(self.manifest.look_id):
            return self._report(stored)
        if self.findings.final:
            return self._close(self.findings)
        selection = self.manifest.selection(self.design)
        try:
            if (
                selection.pilot
                and not self.findings.look
                and (stop := await self._pilot(selection.pilot))
            ):
                return self._report(stop)
            return self._close(await self._confirm(selection.tasks))
        except BudgetError as error:
            caps = self.design.config.budget.model_dump()
            of_the_study = error.cap in (f"budget.{unit}={cap}" for unit, cap in caps.items())
            reason = f"It stopped when {'' if of_the_study else 'study.pilot.'}{error.cap} ran out."
            return self._report(replace(self.findings, reason=reason, next_step=_RAISE_IT))

    async def _pilot(self, examples: Sequence[Example]) -> Findings | None:
        """Run the pilot. Return why the study does not go on, if it does not."""
        config = self.design.config
        faults = []
        lost = False
        self._report(UNFINISHED)
        for condition in self.design.conditions:
            measured, pairs = await self._measure(
                condition, self._look(examples, 1), examples, PILOT
            )
            lost |= any(rollout.lost for pair in pairs for rollout in pair)
            self._report(replace(self.findings, pilot=(*self.findings.pilot, measured)))
            faults += [
                f"on {condition.label}, {fault}"
                for fault in unmet(measured, pairs, config.study.pilot)
            ]
        stopped = replace(self.findings, final=True)
        if self.manifest.is_pilot:
            reason = (
                f"This was a pilot: {count_families(examples)} families are too few to prove "
                "anything."
            )
            return replace(
                stopped, reason=reason, next_step="Add fresh tasks with beatblind study amend."
            )
        if faults:
            reason = (
                f"It stopped after its pilot: {'; '.join(faults)}. Its other tasks stay sealed."
            )
            if lost:
                return replace(
                    self.findings,
                    reason=reason,
                    next_step="Run it again to retry what outages took.",
                )
            return replace(
                stopped,
                reason=reason,
                next_step="Remove the cause, and freeze it with beatblind study amend.",
            )
        cost = projected(self.journal.record, len(self.manifest.tasks) / len(examples))
        if cap := config.budget.passed_by(
            self.journal.record.accounts.committed + self.spent_before + cost
        ):
            figures = f"{cost.calls:,.0f} calls and {cost.tokens:,.0f} tokens"
            if cost.usd:
                figures += f" (${cost.usd:,.2f})"
            reason = (
                f"It stopped after its pilot: the projected {figures} do not fit in what is left "
                f"of {cap}."
            )
            return replace(self.findings, reason=reason, next_step=_RAISE_IT)
        return None

    async def _confirm(self, examples: Sequence[Example]) -> Findings:
        config = self.design.config
        with self.ledger.store.locked():
            if not (look := self.ledger.look(self.manifest.look_id)):
                look = self._look(examples, 1 + self.ledger.looks_at(examples))
                self.ledger.record_look(look)
        others = dict(
            looks_by_name(self.ledger.store, examples) - Counter([self.ledger.folder.name])
        )
        begun = replace(
            UNFINISHED,
            look=look.number,
            alpha=look.alpha,
            pilot=self.findings.pilot,
            other_looks=others,
        )
        self._report(begun)
        for condition in self.design.conditions:
            measured, _ = await self._measure(condition, look, examples, look.purpose)
            self._report(replace(self.findings, conditions=(*self.findings.conditions, measured)))
        return conclude(self.findings, look, config.study.budget_of)

    async def _measure(
        self, condition: Condition, look: Look, examples: Sequence[Example], purpose: str
    ) -> tuple[Measured, list[Pair]]:
        async with open_runtime(condition.experiment, self.journal, self.cache) as runtime:
            config = self.design.config
            meter = runtime.meter
            meter.set_aside = self.spent_before
            if purpose == PILOT:
                meter.budget, meter.set_aside = pilot_caps(
                    config.budget, config.study.pilot.budget, self.spent_before
                )
                record_use_when_paid(runtime, examples)
            return await measure(runtime, condition, config.study, look, examples, purpose)

    def _look(self, examples: Sequence[Example], number: int) -> Look:
        design = self.design
        look = draft_look(
            self.manifest.look_id,
            design.conditions[0].directive,
            examples,
            number,
            design.config.gate,
            self.ledger,
        )
        arms = {
            "incumbent": design.first.current,
            "in_use": design.in_use,
            "base": design.first.base.texts,
        }
        look = replace(look, **arms, of_study=True, model="")  # type: ignore[arg-type]
        # If these arms have a stored look without rounds, the replies that it paid for still serve.
        released = (
            earlier for earlier in self.ledger.looks() if earlier.of_study and not earlier.rounds
        )
        is_kept = any(
            (earlier.finalist.fingerprint, earlier.incumbent)
            == (look.finalist.fingerprint, look.incumbent)
            for earlier in released
        )
        return replace(look, rounds=()) if is_kept else look

    def _close(self, findings: Findings) -> Findings:
        """Record the findings.

        The first outcome of a look stands, whichever folder it was run in.
        """
        if findings.final and findings.look:
            with self.ledger.store.locked():
                findings = self.ledger.findings(self.manifest.look_id) or findings
                self.ledger.record_findings(self.manifest.look_id, findings)
        return self._report(findings)

    def _report(self, findings: Findings) -> Findings:
        if findings != self.journal.record.findings:
            self.journal.emit(findings)
        return findings
