"""The look at the test split: freeze, measure, decide, promote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from directives.digest import digest
from directives.directive import Directive
from directives.errors import BeatblindError, InputError
from evaluators.measure.compare import BEST, INCUMBENT, Comparison
from evaluators.measure.engine import Engine
from evaluators.measure.statistics import smallest_passing_lift
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.meter import BudgetError, Meter
from evaluators.tasks.splits import count_families
from evaluators.tasks.task import Example
from optimize.gate.contest import Contest, Opponents, distinct
from optimize.gate.pasted import without_pasted
from optimize.gate.promotion import holds, put_in_use
from optimize.gate.protect import Protected, UnknownMetricError
from optimize.gate.rounds import plan_rounds, repeat_choices
from optimize.gate.rules import GateConfig, passes, trails
from optimize.gate.wording import points
from optimize.state.events import PASSED, Decision, Look
from optimize.state.journal import Journal
from optimize.state.ledger import Ledger, alpha_of, row_marks

CostOfRepeats = Callable[[int], Amount]


@dataclass(frozen=True)
class Gate:
    """`question` names all that a verdict rests on beside the finalist: base, current texts, models, graders, test."""

    config: GateConfig
    opponents: Opponents
    current: Directive | None
    test: Sequence[Example]
    question: str
    ledger: Ledger
    engine: Engine
    meter: Meter
    journal: Journal
    protected: Protected = field(default_factory=Protected)
    unopposed: bool = False  # to plan again a look that met no incumbent

    def look_id(self, finalist: Directive) -> str:
        """The promoted incumbent is left out, or a repeat after a promotion would count as a new look."""
        look_id = digest(self.question, finalist.fingerprint)[:16]
        # The question does not tell one repeat from rounds, so whichever comes second takes another id.
        taken = self.ledger.look(look_id)
        is_other = taken and taken.rounds and taken.auto != (self.config.repeats == "auto")
        return digest(look_id)[:16] if is_other else look_id

    @property
    def _model(self) -> str:
        """Models that are tried against one baseline are tries at one claim, so their looks count together."""
        return model_of((self.opponents.baseline or self.opponents.base).directive)

    def in_use(self) -> Directive | None:
        name, store = self.opponents.base.directive.name, self.ledger.store
        return replace(store.load(name), evidence={}) if store.versions(name) else None

    def incumbent(self) -> Directive | None:
        return None if self.unopposed else self.current or self.in_use()

    def next_look(self, finalist: Directive | None = None) -> tuple[list[Example], int]:
        """The tasks and the number of a look opened now. Raises if no result could pass it."""
        examples = without_pasted(
            self.ledger.unspoiled(self.test), finalist.texts if finalist else {}
        )
        number = self.ledger.next_look(examples, self._model, finalist)
        families, alpha = count_families(examples), alpha_of(number)
        if smallest_passing_lift(families, alpha) > 1:
            spoiled = len(self.test) - len(examples)
            because = f" ({spoiled} more were used to train or select under this name, or stand in the text)"
            fewest = next(n for n in range(1, 1000) if smallest_passing_lift(n, alpha) <= 1)
            raise InputError(
                f"data.split: the test split has {families} independent tasks{because * bool(spoiled)}, and no result "
                f"on fewer than {fewest} can pass look {number}. Add tasks, give the test a larger share, or use "
                "gate.enabled=false."
            )
        return examples, number

    def choices(self, tasks: int) -> tuple[int, ...]:
        """The multiples of the fixed repeats that a look may have, the most first."""
        is_auto = self.config.repeats == "auto"
        return repeat_choices(tasks, margin=self.config.goal == "cheaper") if is_auto else (1,)

    async def run(
        self,
        finalist: Directive,
        heldout: Sequence[Example],
        cost: Amount,
        provenance: Mapping[str, Any],
        cost_of: CostOfRepeats = lambda repeats: NOTHING,
    ) -> Decision:
        """`cost` is the least that the look needs. `heldout` may spare a look that the incumbent would win."""
        look_id = self.look_id(finalist)
        look, is_new = self.ledger.look(look_id), False
        if look is None and (frozen := self.journal.record.look) and frozen.id == look_id:
            look = frozen
        try:
            if look is None and (reason := await self._keep_sealed(finalist, heldout, cost)):
                return reason
            look, is_new = self._freeze(finalist, look, cost_of)
            if self.journal.record.look != look:
                self.journal.emit(look)
            decision = self.ledger.verdict(look.id) or self._with_origin(
                await self._measure(look), provenance
            )
        except BudgetError as error:
            spent = out_of_budget(f"{error.cap} ran out during the gate.", error.cap)
            return replace(spent, look=look.number, alpha=look.alpha) if look else spent
        except BeatblindError as error:
            if (
                look
                and is_new
                and (isinstance(error, UnknownMetricError) or not self._has_scores(look))
            ):
                self.ledger.void(look.id)
            raise
        return self._close(look, decision) if decision.final else decision

    async def compare(
        self, look: Look, examples: Sequence[Example], purpose: str
    ) -> Comparison | None:
        """With no veto, and for no verdict."""
        return (
            await Contest(self.engine, self.opponents, Protected(), look, purpose).decide(examples)
        ).comparison

    async def _measure(self, look: Look) -> Decision:
        frozen = set(look.tasks)
        examples = [example for example in self.test if example.task.hash in frozen]
        return await Contest(
            self.engine, self.opponents, self.protected, look, look.purpose
        ).decide(examples)

    async def _keep_sealed(
        self, finalist: Directive, heldout: Sequence[Example], cost: Amount
    ) -> Decision | None:
        incumbents, is_cheaper = (
            distinct(self.current, self.in_use()),
            self.config.goal == "cheaper",
        )
        # The base prompt may well be cheaper than what is in use, and so may any text on another model.
        base = (
            []
            if is_cheaper and incumbents
            else [("your base prompt", self.opponents.base.directive)]
        )
        for name, rival in (
            ()
            if self.opponents.baseline
            else (*base, *(("the incumbent", one) for one in incumbents))
        ):
            if rival.fingerprint == finalist.fingerprint:
                reason = f"The finalist is {name}, unchanged, so the test stays sealed."
                if rival.version:
                    again = "To measure it again, as on a new model, audit it."
                    return Decision("inconclusive", reason, again, follow_up="audit")
                return Decision(
                    "inconclusive",
                    reason,
                    "Keep what you have, or try another text.",
                    follow_up="search",
                )
        if cap := self.meter.budget.passed_by(self.meter.accounts.committed + cost):
            reason = f"{cap} leaves too little for the gate (about {cost.calls:,.0f} calls), so the test stays sealed."
            return out_of_budget(reason, cap)
        if heldout and (incumbents or is_cheaper):
            # Like a look, but at tasks that cost none. The replies that made the finalist win are not used again.
            rehearsal = replace(
                self._draft(finalist, heldout, 1), repeats=1, rounds=((len(heldout), 1),)
            )
            trial = await self.compare(rehearsal, heldout, f"rehearsal/{rehearsal.id}")
            if (
                trial
                and INCUMBENT in trial.controls
                and (reason := _lost_rehearsal(trial, rehearsal))
            ):
                return Decision(
                    "inconclusive",
                    reason,
                    "Keep it, or search again with more calls or another seed.",
                    follow_up="search",
                )
        return None

    def _freeze(
        self, finalist: Directive, known: Look | None, cost_of: CostOfRepeats
    ) -> tuple[Look, bool]:
        """The look, and whether it counts only from now."""
        with self.ledger.store.locked():
            recorded = self.ledger.look(self.look_id(finalist))
            if recorded and not self.ledger.is_void(recorded.id):
                return recorded, False
            look = known if known and not recorded else self._open(finalist, cost_of)
            self.ledger.record_look(look)
            return look, True

    def _open(self, finalist: Directive, cost_of: CostOfRepeats) -> Look:
        examples, number = self.next_look(finalist)
        if pasted := len(self.ledger.unspoiled(self.test)) - len(examples):
            self.journal.note(
                f"{pasted} test tasks are left out, because they or their family stand in the text."
            )
        look = self._draft(finalist, examples, number)
        if self.config.repeats != "auto":
            return look
        budget, spent, choices = (
            self.meter.budget,
            self.meter.accounts.committed,
            self.choices(len(examples)),
        )
        repeats = next((one for one in choices if not budget.passed_by(spent + cost_of(one))), 1)
        if repeats < choices[0]:
            self.journal.note(
                f"The budget covers {repeats} of the {choices[0]} repeats that this look could use."
            )
        rounds = plan_rounds(len(examples), count_families(examples), repeats)
        return replace(look, repeats=repeats, rounds=rounds, auto=True)

    def _draft(self, finalist: Directive, examples: Sequence[Example], number: int) -> Look:
        look = draft_look(
            self.look_id(finalist), finalist, examples, number, self.config, self.ledger
        )
        return replace(
            look,
            incumbent=self.incumbent(),
            in_use=self.in_use(),
            base=self.opponents.base.directive.texts,
            model=self._model,
        )

    def _has_scores(self, look: Look) -> bool:
        rollouts = self.journal.record.rollouts.values()
        return any(
            one.purpose == look.purpose and not one.lost and one.chosen.attempt.status == "ok"
            for one in rollouts
        )

    def _with_origin(self, decision: Decision, provenance: Mapping[str, Any]) -> Decision:
        """A cheaper text names the best version so far, unless it has proven better than that."""
        if decision.verdict != "promoted" or not (comparison := decision.comparison):
            return decision
        best = comparison.controls.get(BEST) or comparison.controls.get(INCUMBENT)
        if best and BEST in provenance and passes(best.lift, decision.alpha):
            provenance = {**provenance, BEST: {**provenance[BEST], "surpassed": True}}
        return replace(decision, provenance=provenance)

    def _close(self, look: Look, decision: Decision) -> Decision:
        with self.ledger.store.locked():
            stored = self.ledger.verdict(look.id)
            decision = stored or decision
            if decision.verdict in PASSED and not holds(self.ledger.store, look, decision.version):
                decision = (
                    put_in_use(self.ledger, look, decision)
                    if self.config.promote
                    else _proven(decision, look)
                )
            # A text that was overtaken still passed its own look, and may be put in use after a rollback.
            if decision != stored and not (stored and decision.verdict == "inconclusive"):
                self.ledger.record_verdict(look.id, decision)
            name, version = look.finalist.name, decision.version
            if version and (in_use := self.ledger.store.current(name)) != version:
                back = f"To return to it: beatblind promoted rollback {name} {version}"
                return replace(
                    decision, next_step=f"It is v{version}, but v{in_use} is in use now. {back}"
                )
            return decision


def draft_look(
    look_id: str,
    finalist: Directive,
    examples: Sequence[Example],
    number: int,
    config: GateConfig,
    ledger: Ledger,
) -> Look:
    """It has one round, and no incumbent yet."""
    tasks, now = (
        tuple(example.task.hash for example in examples),
        datetime.now(UTC).isoformat(timespec="seconds"),
    )
    repeats, is_cheaper = config.fixed_repeats, config.goal == "cheaper"
    return Look(
        *(look_id, number, alpha_of(number), finalist, None, tasks),
        *(0.0 if is_cheaper else config.min_lift, config.max_attempts, repeats, now),
        rounds=((count_families(examples), repeats),),
        model=model_of(finalist),
        after=ledger.newest_version(),
        rows=row_marks(examples),
        margin=config.margin if is_cheaper else None,
        min_saving=config.min_saving if is_cheaper else 0.0,
    )


def model_of(directive: Directive) -> str:
    return str(directive.settings.get("model", {}).get("name", ""))


def _lost_rehearsal(trial: Comparison, look: Look) -> str:
    lift = trial.controls[INCUMBENT].lift
    if trial.saving is None:
        trailing = f"No candidate led the incumbent on held-out data ({points(lift.mean)}), so the test stays sealed."
        return trailing if lift.mean <= 0 else ""
    # An equal text often trails by a margin on a few tasks, so only a clear loss counts.
    hopeful = {
        name: one for name, one in trial.controls.items() if one.within and one.within.ci[1] <= 0
    }
    if not trails(replace(trial, controls=hopeful), look):
        return ""
    return (
        f"On held-out data the best candidate saves {trial.saving.share:.0%}, and changes the score by "
        f"{points(lift.mean)}. That could not pass, so the test stays sealed."
    )


def _proven(decision: Decision, look: Look) -> Decision:
    next_step = "Nothing in use has changed. When you are ready, put it in use with `beatblind promoted use`."
    return replace(decision, verdict="proven", next_step=next_step, version=None, follow_up="use")


def out_of_budget(reason: str, cap: str) -> Decision:
    next_step = "Raise it and run the same command again. Nothing paid for is bought twice."
    return Decision(
        "inconclusive", reason, next_step, final=False, follow_up=f"raise {cap.partition('=')[0]}"
    )
