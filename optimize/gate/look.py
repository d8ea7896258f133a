"""One look at the test tasks: freeze it, measure, decide, and promote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from directives.digest import digest
from directives.directive import Directive
from directives.errors import BeatblindError, InputError
from evaluators.measure.compare import Comparison
from evaluators.measure.engine import Engine
from evaluators.measure.statistics import smallest_passing_lift
from evaluators.models.accounts import NOTHING, Amount
from evaluators.models.meter import BudgetError, Meter
from evaluators.tasks.origins import Origins
from evaluators.tasks.splits import count_families
from evaluators.tasks.task import Example
from optimize.gate.claims import CLAIMS, claim_of
from optimize.gate.claims.claim import Claim, GateClaim
from optimize.gate.closing import close_look, with_provenance
from optimize.gate.config import GateConfig
from optimize.gate.contest import Contest
from optimize.gate.labels.look import decide_by_labels, run_for_labels
from optimize.gate.labels.questions import Labelling
from optimize.gate.opponents import Opponent, Opponents, model_of
from optimize.gate.pasted import without_pasted
from optimize.gate.protect import Protected, UnknownMetricError
from optimize.gate.rounds import take_rounds
from optimize.gate.schedule import plan_rounds
from optimize.state.events import Decision, Look
from optimize.state.journal import Journal
from optimize.state.labels import stored_answers
from optimize.state.ledger import Ledger, alpha_of, row_marks

FEWEST_TO_REHEARSE = 10

Provenance = Callable[[], Mapping[str, Any]]  # asked once the arms have run
CostOfRepeats = Callable[[int], Amount]


@dataclass(frozen=True)
class Gate:
    """Takes one look for each finalist, and promotes the finalist if its claim holds.

    `current` is the text in `current=`, which the user runs but has not promoted. `question` is a
    digest of all that a verdict rests on beside the finalist: the base and current texts, the
    models, the graders and the test tasks.
    """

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
    # Models that are tried against this one are tries at one claim, so their looks add up.
    model_in_use: str = ""
    labelling: Labelling | None = None
    origins: Origins = field(default_factory=Origins)
    unopposed: bool = False  # to plan again a look that met only the base prompt

    @property
    def claim(self) -> GateClaim:
        return CLAIMS[self.config.goal]

    @property
    def most_labels(self) -> int:
        return (self.config.labels or 0) if self.labelling else 0

    def look_id(self, finalist: Directive) -> str:
        """A digest of the question and the finalist.

        The promoted version is left out, or a repeat after a promotion would be a new look.
        """
        look_id = digest(self.question, finalist.fingerprint)[:16]
        # The question does not tell one repeat from rounds, so the second takes another id.
        taken = self.ledger.look(look_id)
        if taken and taken.rounds and taken.auto != (self.config.repeats == "auto"):
            return digest(look_id)[:16]
        return look_id

    @property
    def _model(self) -> str:
        return self.model_in_use or model_of(self.opponents.base.directive)

    def in_use(self) -> Directive | None:
        """The promoted version."""
        name = self.opponents.base.directive.name
        store = self.ledger.store
        return replace(store.load(name), evidence={}) if store.versions(name) else None

    def incumbent(self) -> Directive | None:
        """The first opponent: the text in `current=`, or else the promoted version."""
        return self.current or self.in_use()

    def facing(self) -> list[Opponent]:
        """The opponents of a look opened now."""
        if self.unopposed:
            return replace(self.opponents, best=None).facing(None, None)
        return self.opponents.facing(self.current, self.in_use())

    def next_look(self, finalist: Directive | None = None) -> tuple[list[Example], int]:
        """The tasks and the number of a look opened now. Raises if no result could pass it."""
        texts = finalist.texts if finalist else {}
        examples = without_pasted(self.ledger.unspoiled(self.test), texts, self.origins)
        base = self.opponents.base.directive.texts
        number = self.ledger.next_look(examples, self._model, finalist, base=base)
        families = count_families(examples)
        alpha = alpha_of(number)
        if smallest_passing_lift(families, alpha) > 1:
            because = ""
            if spoiled := len(self.test) - len(examples):
                because = (
                    f" ({spoiled} more were used to train or select under this name, or stand in "
                    "the text)"
                )
            fewest = next(n for n in range(1, 1000) if smallest_passing_lift(n, alpha) <= 1)
            raise InputError(
                f"data.split: the test split has {families} independent tasks{because}, and no "
                f"result on fewer than {fewest} can pass look {number}. Add tasks, give the test "
                "a larger share, or use gate.enabled=false."
            )
        if self.protected.slices and not self.protected.covers_any(examples):
            raise InputError(
                f"gate.protect: no test task is of {', '.join(list(self.protected.slices)[:5])}, "
                "so no harm could show. Add such rows, or change data.split_seed."
            )
        return examples, number

    async def run(
        self,
        finalist: Directive,
        heldout: Sequence[Example],
        cost: Amount,
        provenance: Mapping[str, Any],
        cost_of: CostOfRepeats = lambda repeats: NOTHING,
        learned: Callable[[], Mapping[str, Any]] = dict,
    ) -> Decision:
        """Test the finalist, and promote it if it passes. A stored verdict takes no call.

        `cost` is the least that the look needs, and `cost_of` its cost at a number of repeats.
        `heldout` are the tasks of the rehearsal. `provenance` is stored with a promoted text, and
        `learned` gives the part of it that is known only once the calls are made.
        """

        def full_provenance() -> dict[str, Any]:
            return {**provenance, **learned()}

        # The ledger withholds texts until one passes, so it needs these to read its looks back.
        self.ledger.hold(finalist, self.current, self.opponents.base.directive)
        look = self._earlier_look(finalist)
        is_new = False
        try:
            if look is None:
                refusal = await self._reason_to_stay_sealed(finalist, heldout, cost)
                if refusal:
                    return refusal
            look, is_new = self._freeze(finalist, look, cost_of)
            if self.journal.record.look != look:
                self.journal.emit(look)
            decision = self.ledger.verdict(look.id)
            if decision is None:
                decision = with_provenance(
                    await self._measure(look, full_provenance), full_provenance()
                )
        except BudgetError as error:
            spent = out_of_budget(f"{error.cap} ran out during the gate.", error.cap)
            return replace(spent, look=look.number, alpha=look.alpha) if look else spent
        except BeatblindError as error:
            if look and is_new and self._showed_nothing(look, error):
                self.ledger.void(look.id)
            raise
        if not decision.final:
            return decision
        return close_look(self.ledger, look, decision, promote=self.config.promote)

    async def compare(
        self, look: Look, examples: Sequence[Example], purpose: str
    ) -> Comparison | None:
        """Run a look's arms for their figures alone, with no veto and no verdict."""
        claim = claim_of(look)
        contest = claim.contest(self.engine, self.opponents, Protected(), look, purpose)
        return (await take_rounds(look, claim, contest, examples)).comparison

    async def ask_for_labels(
        self,
        look: Look,
        claim: Claim,
        contest: Contest,
        examples: Sequence[Example],
        provenance: Provenance,
    ) -> Decision:
        """Runs the arms once for each look, and decides as soon as the answers are stored."""
        assert self.labelling
        ballot = self.journal.record.ballot
        if ballot is None or ballot.look != look.id:
            found = await run_for_labels(look, claim, contest, examples, self.labelling)
            if isinstance(found, Decision):
                return found
            ballot = replace(found, provenance=provenance())
            self.journal.emit(ballot)
        return decide_by_labels(ballot, stored_answers(self.ledger), look, claim)

    def _earlier_look(self, finalist: Directive) -> Look | None:
        """The finalist's look, if one was opened: from the ledger, or else from the journal."""
        look_id = self.look_id(finalist)
        journalled = self.journal.record.look
        if recorded := self.ledger.look(look_id):
            return recorded
        return journalled if journalled and journalled.id == look_id else None

    async def _measure(self, look: Look, provenance: Provenance) -> Decision:
        """Run the look's arms on its frozen tasks, and decide. Nothing is promoted yet."""
        frozen = set(look.tasks)
        examples = [example for example in self.test if example.task.hash in frozen]
        claim = claim_of(look)
        contest = claim.contest(self.engine, self.opponents, self.protected, look, look.purpose)
        if look.labels:
            return await self.ask_for_labels(look, claim, contest, examples, provenance)
        decision = await take_rounds(look, claim, contest, examples)
        return _with_early_stop_noted(decision, len(examples))

    async def _reason_to_stay_sealed(
        self, finalist: Directive, heldout: Sequence[Example], cost: Amount
    ) -> Decision | None:
        """The decision to spend no look on this finalist, or None if it is worth one."""
        opponents = self.facing()
        base = self.opponents.base
        for opponent in self.claim.cannot_replace(base, opponents):
            if opponent.arm.id == replace(base, directive=finalist).id:
                return _unchanged(opponent)
        if cap := self.meter.budget.passed_by(self.meter.accounts.committed + cost):
            reason = (
                f"{cap} leaves too little for the gate (about {cost.calls:,.0f} calls), so the "
                "test stays sealed."
            )
            return out_of_budget(reason, cap)
        if not (heldout and self.claim.needs_rehearsal(opponents)):
            return None
        # What is in use may hold these tasks as examples, if it was chosen under another split.
        fewest = min(len(heldout), FEWEST_TO_REHEARSE)
        for opponent in opponents:
            heldout = without_pasted(heldout, opponent.arm.directive.texts, self.origins)
        if len(heldout) < fewest:
            return None
        # Like a look, but at tasks that cost none. The replies that won the search are not reused.
        rehearsal = self._draft(finalist, heldout, 1)
        rehearsal = replace(rehearsal, repeats=1, rounds=((len(heldout), 1),))
        comparison = await self.compare(rehearsal, heldout, f"rehearsal/{rehearsal.id}")
        if comparison and (reason := self.claim.lost_rehearsal(comparison, rehearsal)):
            next_step = "Keep it, or search again with more calls or another seed."
            return Decision("inconclusive", reason, next_step, follow_up="search")
        return None

    def _freeze(
        self, finalist: Directive, known: Look | None, cost_of: CostOfRepeats
    ) -> tuple[Look, bool]:
        """Record the look in the ledger, unless it is there. Also say whether it was new."""
        with self.ledger.store.locked():
            recorded = self.ledger.look(self.look_id(finalist))
            if recorded and not self.ledger.is_void(recorded.id):
                return recorded, False
            if known and not recorded:  # only the journal has it
                look = known
            else:
                look = self._open(finalist, cost_of)
            self.ledger.record_look(look)
            return look, True

    def _open(self, finalist: Directive, cost_of: CostOfRepeats) -> Look:
        """Plan a new look, with as many repeats as the budget covers."""
        examples, number = self.next_look(finalist)
        if pasted := len(self.ledger.unspoiled(self.test)) - len(examples):
            self.journal.note(
                f"{pasted} test tasks are left out, because they or their family stand in the text."
            )
        choices = self.claim.repeat_choices(self.config, len(examples))
        spent = self.meter.accounts.committed
        affordable = (
            choice for choice in choices if not self.meter.budget.passed_by(spent + cost_of(choice))
        )
        repeats = next(affordable, 1)
        if repeats < choices[0]:
            self.journal.note(
                f"The budget covers {repeats} of the {choices[0]} repeats that this look could use."
            )
        return in_rounds(self._draft(finalist, examples, number), examples, self.config, repeats)

    def _draft(self, finalist: Directive, examples: Sequence[Example], number: int) -> Look:
        look_id = self.look_id(finalist)
        look = draft_look(
            look_id=look_id,
            finalist=finalist,
            examples=examples,
            number=number,
            config=self.config,
            ledger=self.ledger,
        )
        return replace(
            look,
            labels=self.most_labels,
            incumbent=self.incumbent(),
            in_use=self.in_use(),
            base=self.opponents.base.directive.texts,
            model=self._model,
        )

    def _showed_nothing(self, look: Look, error: BeatblindError) -> bool:
        """Whether the look failed before anyone could learn from it, so that it need not count."""
        return isinstance(error, UnknownMetricError) or not any(
            rollout.purpose == look.purpose
            and not rollout.lost
            and rollout.chosen.attempt.status == "ok"
            for rollout in self.journal.record.rollouts.values()
        )


def draft_look(
    look_id: str,
    finalist: Directive,
    examples: Sequence[Example],
    number: int,
    config: GateConfig,
    ledger: Ledger,
    claim: Claim | None = None,
) -> Look:
    """A look with one round and no incumbent yet. The `claim` is by default that of `config`."""
    look = Look(
        id=look_id,
        number=number,
        alpha=alpha_of(number),
        finalist=finalist,
        incumbent=None,
        tasks=tuple(example.task.hash for example in examples),
        min_lift=0.0,
        max_attempts=config.max_attempts,
        repeats=config.fixed_repeats,
        opened_at=datetime.now(UTC).isoformat(timespec="seconds"),
        rounds=((count_families(examples), config.fixed_repeats),),
        model=model_of(finalist),
        after=ledger.newest_version(),
        rows=row_marks(examples),
    )
    return (claim or CLAIMS[config.goal]).with_thresholds(look, config)


def in_rounds(look: Look, examples: Sequence[Example], config: GateConfig, repeats: int) -> Look:
    """The look with rounds up to so many `repeats`, unless gate.repeats fixes them."""
    if config.repeats != "auto":
        return look
    rounds = plan_rounds(len(examples), count_families(examples), repeats)
    return replace(look, repeats=repeats, rounds=rounds, auto=True)


def _with_early_stop_noted(decision: Decision, tasks: int) -> Decision:
    comparison = decision.comparison
    if not decision.final or comparison is None or decision.verdict == "inconclusive":
        return decision
    tasks_run = comparison.n + comparison.lost
    if tasks_run >= tasks:
        return decision
    early = f"The answer was clear after {tasks_run:,} of the {tasks:,} test tasks."
    return replace(decision, reason=f"{decision.reason} {early}")


def _unchanged(opponent: Opponent) -> Decision:
    name = opponent.title if opponent.role == "base" else "the incumbent"
    reason = f"The finalist is {name}, unchanged, so the test stays sealed."
    if opponent.arm.directive.version:
        next_step = "To measure it again, as on a new model, audit it."
        return Decision("inconclusive", reason, next_step, follow_up="audit")
    next_step = "Keep what you have, or try another text."
    return Decision("inconclusive", reason, next_step, follow_up="search")


def out_of_budget(reason: str, cap: str) -> Decision:
    next_step = "Raise it and run the same command again. Nothing paid for is bought twice."
    follow_up = f"raise {cap.partition('=')[0]}"
    return Decision("inconclusive", reason, next_step, final=False, follow_up=follow_up)
