"""Makes a child: gathers evidence, asks a proposer, guards the new text, and screens it."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from directives.compose import pooled_surfaces
from directives.surfaces import kind_of, parts, wording
from evaluators.models.backend import OutageError
from evaluators.strategies.arm import Arm
from optimize.search.blame import Blame
from optimize.search.candidate import Candidate
from optimize.search.config import Problem
from optimize.search.edits import Edit, apply_edit, choose_edit, origin_of
from optimize.search.examples.picker import NO_EXAMPLES, Picker
from optimize.search.guards import Guards
from optimize.search.objective.cost_edits import FEWEST_CHARS
from optimize.search.proposer import (
    Assignment,
    MisdirectedError,
    PastChange,
    Proposer,
    RefusalError,
    UserProposer,
)
from optimize.search.reflection.reflector import Reflector
from optimize.search.screen import is_screened, screen
from optimize.search.training import Training
from optimize.search.workload import Workload
from optimize.state.events import Admitted, Origin, Proposed, Refused
from optimize.state.record import Record

DEFAULT_MAX_CHARS = 6000
GROWTH_ALLOWED = 1.5
# One failure may be bad luck, so the parent has this many tries at a task before a child is
# compared with it.
PARENT_TRIES = 2
BATCHES_FOR_EXAMPLES = 3
CHANGES_RECALLED = 5
NO_FAILURES = "no failures"
NOT_RETRIED = ("overflow",)  # a second request would be longer still


class Breeder:
    """Makes new candidates from parents. `parent_score` is always an estimate."""

    def __init__(self, problem: Problem, workload: Workload, blind_tokens: float) -> None:
        record = problem.journal.record
        self._problem = problem
        self._workload = workload
        self._journal = problem.journal
        self._rng = random.Random(f"{problem.seed}/{len(record.rollouts)}")
        self._blame = Blame()
        self.training = Training(problem.train, workload, self._rng, self._blame)
        self._guards = Guards(
            _max_chars(problem),
            problem.fixed,
            problem.train,
            problem.template.directive.labels,
            given=wording(problem.base.directive.texts),
        )
        self._picker = Picker(problem, self.training.passed, blind_tokens)
        self._writer: Proposer | None = None
        if problem.config.proposer:
            self._writer = UserProposer(problem.config.proposer)
        elif problem.reflector:
            self._writer = Reflector(problem.reflector, problem, self._guards)
        self._arms = {proposal.arm for proposal in record.proposals}
        self._next_number = next_number(record)

    def admit(
        self,
        texts: Mapping[str, str],
        origin: Origin,
        parents: Sequence[Candidate],
        k: int | None = None,
    ) -> Candidate | None:
        """Add a candidate whose texts needed no proposer. Return None if it is already known."""
        arm = parents[0].arm.running(texts=texts, k=k or parents[0].arm.directive.k)
        if arm.id in self._arms:
            return None
        candidate = self._record(self._new_id(), arm, origin, parents, ())
        self._journal.emit(Admitted(candidate.id))
        return candidate

    async def breed(
        self, parent: Candidate, parent_score: float, among: Sequence[str] = ()
    ) -> Candidate | Refused:
        """Make and screen one child, or record why it was refused. `among` limits the surfaces."""
        edit = self._choose(parent, among)
        # To lower k or drop a skill needs no proposer. If that child exists, another edit is made.
        if edit.k:
            if child := self.admit(parent.texts, edit.origin, [parent], edit.k):
                return child
            edit = choose_edit(parent, self._rng, self._guards.fixed, among, self._blame)
        if edit.origin == "drop" and kind_of(edit.key).is_set:
            if child := self.admit(apply_edit(edit, parent.texts, ""), "drop", [parent]):
                return child
            edit = replace(edit, origin="rewrite")
        assignment = await self._assign(parent, parent_score, edit)
        try:
            texts = await self._child_texts(parent, edit, assignment)
        except RefusalError as refusal:
            written = [
                surface for surface in parent.arm.directive.surfaces if kind_of(surface).is_written
            ]
            if refusal.kind == NO_EXAMPLES and written:
                self._journal.note(f"At times no examples could be chosen: {refusal.reason}.")
                return await self.breed(parent, parent_score, written)
            refused = Refused(
                assignment.id, (parent.id,), refusal.kind, refusal.reason, refusal.text
            )
            self._journal.emit(refused)
            return refused
        shown = tuple(case.example.task.id for case in assignment.cases)
        origin = origin_of(edit, parent.texts, texts)
        arm = parent.arm.running(texts=texts)
        child = self._record(assignment.id, arm, origin, [parent], shown)
        return await self.screen(child, parent_score)

    async def screen(self, child: Candidate, parent_score: float) -> Candidate:
        await screen(child, parent_score, self.training.run)
        self._blame.learn(child)
        self._journal.emit(Admitted(child.id))
        return child

    def _choose(self, parent: Candidate, among: Sequence[str]) -> Edit:
        """Choose the edit. What keeps the parent from being a finalist is mended first."""
        problem = self._problem
        fixed = self._guards.fixed
        if overlong := problem.overlong(parent):
            return Edit("shorten", self._rng.choice(overlong), self._guards.max_chars)
        cost_edit = None if among else problem.objective.cost_edit(parent, self._rng, fixed)
        if cost_edit:
            return cost_edit
        edit = choose_edit(parent, self._rng, fixed, among, self._blame)
        return problem.objective.limited(edit, parent)

    async def _assign(self, parent: Candidate, parent_score: float, edit: Edit) -> Assignment:
        """Run the parent on the train tasks that the edit needs, and brief the proposer."""
        config = self._problem.config
        cases = []
        if edit.origin == "shorten":
            await self.training.try_more(parent, parent_score, config.batch)
        elif kind_of(edit.key).is_written:
            await self.training.try_more(parent, parent_score, config.batch)
            cases = await self.training.cases(parent, parent_score, edit, config.failures)
        elif edit.key in pooled_surfaces(parent.texts):
            pass  # a pool already holds the tasks that would fail
        elif edit.origin == "add" and self._wants_passing_replies(parent, edit.key):
            await self.training.try_more(
                parent, parent_score, BATCHES_FOR_EXAMPLES * config.batch, config.batch
            )
        elif parent.texts.get(edit.key):
            wants_failures = edit.origin in ("add", "swap")
            await self.training.try_more(
                parent, parent_score, BATCHES_FOR_EXAMPLES * config.batch if wants_failures else 0
            )
        else:
            # These rollouts show whether the worker reasons.
            await self.training.try_more(parent, parent_score, config.batch)
        tried = self.training.tried(parent)
        history = _history(parent, edit.key)
        others = parts(parent.arm.directive.evolved) if kind_of(edit.key).is_part and cases else {}
        return Assignment(
            id=self._new_id(),
            edit=edit.origin,
            key=edit.key,
            texts=parent.texts,
            train=self._problem.train,
            tried=tried,
            cases=cases,
            history=history,
            limit=edit.limit,
            suspects=[key for key in others if key != edit.key],
            k=parent.arm.directive.k,
            strategy=parent.arm.directive.strategy,
        )

    def _wants_passing_replies(self, parent: Candidate, surface: str) -> bool:
        """Whether to buy more replies to make examples of. A pool first tries the keys."""
        grading = self._problem.grading
        tries_keys = grading.keys_may_answer and surface != "examples" and not parent.children
        return not grading.keys_answer and not tries_keys

    async def _child_texts(
        self, parent: Candidate, edit: Edit, assignment: Assignment
    ) -> dict[str, str]:
        """Get the child's texts.

        The parent tries the shown tasks again while the proposer writes.
        """
        if not kind_of(edit.key).is_written:
            return await self._propose_and_check(self._picker, parent, edit, assignment)
        if not assignment.cases and edit.origin != "shorten":
            wanted = (
                "success" if edit.origin == "distil" else "failure that this text had a part in"
            )
            raise RefusalError(NO_FAILURES, f"the train tasks tried showed no {wanted}")
        assert self._writer
        asking = self._workload.count_until_done(
            asyncio.create_task(self._propose_and_check(self._writer, parent, edit, assignment))
        )
        tasks = [case.example.task.id for case in assignment.cases if is_screened(edit.origin)]
        try:
            await self.training.run(
                parent, [task for task in tasks if self.training.tries(parent, task) < PARENT_TRIES]
            )
        except asyncio.CancelledError:
            asking.cancel()
            raise
        finally:
            # The proposal is paid for, whatever became of the parent.
            await asyncio.gather(asking, return_exceptions=True)
        return self._unless_duplicate(parent, asking.result(), edit)

    async def _propose_and_check(
        self, proposer: Proposer, parent: Candidate, edit: Edit, assignment: Assignment
    ) -> dict[str, str]:
        """Ask for a text and check it. A refused one gets one more try, with the reason."""
        try:
            text = await proposer.propose(assignment)
            self._guards.check(
                text, assignment.text, [case.example for case in assignment.cases], edit.key
            )
            if edit.origin == "shorten" and len(text) >= max(FEWEST_CHARS, len(assignment.text)):
                raise RefusalError(
                    "too long", f"at {len(text):,} characters it is no shorter than before", text
                )
            return self._unless_duplicate(parent, apply_edit(edit, assignment.texts, text), edit)
        except MisdirectedError as fault:
            key = fault.key
            self._blame.record_blame(
                (case.example.task.id for case in assignment.cases), key, parent.texts[key]
            )
            limit = assignment.limit and max(
                FEWEST_CHARS, assignment.limit - len(assignment.text) + len(parent.texts[key])
            )
            moved = replace(
                assignment,
                key=key,
                history=_history(parent, key),
                refusal=None,
                limit=limit,
                suspects=(),
            )
            return await self._propose_and_check(proposer, parent, replace(edit, key=key), moved)
        except OutageError as outage:
            raise RefusalError("outage", str(outage)) from outage
        except RefusalError as refusal:
            if assignment.refusal or proposer is self._picker or refusal.kind in NOT_RETRIED:
                raise
            return await self._propose_and_check(
                proposer, parent, edit, replace(assignment, refusal=refusal)
            )

    def _unless_duplicate(
        self, parent: Candidate, texts: dict[str, str], edit: Edit
    ) -> dict[str, str]:
        """Return the texts, or refuse them if an earlier proposal had the same."""
        if parent.arm.running(texts=texts).id in self._arms:
            raise RefusalError(
                "duplicate", "an earlier proposal had the same text", texts.get(edit.key, "")
            )
        return texts

    def _record(
        self,
        name: str,
        arm: Arm,
        origin: Origin,
        parents: Sequence[Candidate],
        shown: tuple[str, ...],
    ) -> Candidate:
        proposal = Proposed(
            name, tuple(parent.id for parent in parents), arm.directive.texts, origin, arm.id, shown
        )
        if arm.directive.k != self._problem.template.directive.k:
            proposal = replace(proposal, k=arm.directive.k)
        if arm.directive.strategy != self._problem.template.directive.strategy:
            proposal = replace(proposal, strategy=arm.directive.strategy)
        self._arms.add(arm.id)
        self._journal.emit(proposal)
        return Candidate(proposal, arm, tuple(parents))

    def _new_id(self) -> str:
        self._next_number += 1
        return f"c{self._next_number - 1}"


def _max_chars(problem: Problem) -> int:
    if problem.config.max_chars:
        return problem.config.max_chars
    longest = max((len(text) for seed in problem.seeds for text in wording(seed.texts)), default=0)
    return max(DEFAULT_MAX_CHARS, round(GROWTH_ALLOWED * longest))


def next_number(record: Record) -> int:
    ids = [*record.candidates, *record.pending, *(refusal.id for refusal in record.refusals)]
    return 1 + max((int(name[1:]) for name in ids), default=-1)


def _history(parent: Candidate, key: str) -> list[PastChange]:
    """The latest changes to this text that were tried on the parent or its last two ancestors."""
    changes: list[PastChange] = []
    for ancestor in islice(parent.lineage(), 3):
        for child in reversed(ancestor.children):
            old, new = ancestor.texts.get(key, ""), child.texts.get(key, "")
            shared = [task for task in child.heldout if task in ancestor.heldout]
            if old == new or not shared:
                continue
            before = sum(ancestor.heldout[task].score for task in shared) / len(shared)
            after = sum(child.heldout[task].score for task in shared) / len(shared)
            changes.append(PastChange(old, new, before, after, len(shared)))
            if len(changes) == CHANGES_RECALLED:
                return changes
    return changes
