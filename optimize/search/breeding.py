"""From a parent to a new candidate: find failures, reflect, guard, and screen on the tasks that were shown."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evaluators.models.backend import OutageError
from optimize.search.config import Problem
from optimize.search.edits import Edit, apply_edit, choose_edit
from optimize.search.guards import Guards, RefusalError
from optimize.search.population import Candidate
from optimize.search.proposer import Assignment, Case, OwnProposer, Proposer
from optimize.search.reflection import Reflector
from optimize.search.screen import SCREENED, mends
from optimize.search.training import Training, expected_score
from optimize.search.workload import Workload
from optimize.state.events import Admitted, Origin, Proposed, Refused

DEFAULT_MAX_CHARS = 2000
GROWTH_ALLOWED = 1.5
# One failure may be bad luck, so the parent has this many tries at a task before a child is compared with it.
PARENT_TRIES = 2
NO_FIX = "no fix"
NO_FAILURES = "no failures"


class Breeder:
    """`level`, wherever it is asked for, is the parent's estimated score."""

    def __init__(self, problem: Problem, workload: Workload) -> None:
        record = problem.journal.record
        self._problem, self._workload, self._journal = problem, workload, problem.journal
        self._rng = random.Random(f"{problem.seed}/{len(record.rollouts)}")
        self.training = Training(problem.train, workload, self._rng)
        longest = max((len(text) for seed in problem.seeds for text in seed.texts.values()), default=0)
        max_chars = problem.config.max_chars or max(DEFAULT_MAX_CHARS, round(GROWTH_ALLOWED * longest))
        self._guards = Guards(max_chars, problem.fixed, problem.train, problem.template.directive.labels)
        own = problem.config.proposer
        self._proposer: Proposer = (
            Reflector(problem.reflector, self._guards, problem.seed) if problem.reflector else OwnProposer(own)
        )
        self._arms = {proposal.arm for proposal in [*record.candidates.values(), *record.pending.values()]}
        ids = [*record.candidates, *record.pending, *(refusal.id for refusal in record.refusals)]
        self._next_number = 1 + max((int(name[1:]) for name in ids), default=-1)

    def propose(
        self, texts: Mapping[str, str], origin: Origin, parents: Sequence[Candidate] = (), source: str = ""
    ) -> Candidate | None:
        """Admit texts that needed no reflector, unless they are known."""
        if self._is_known(texts):
            return None
        candidate = self._record(self._new_id(), texts, origin, parents, (), source)
        self._journal.emit(Admitted(candidate.id))
        return candidate

    async def breed(self, parent: Candidate, level: float) -> Candidate | Refused:
        edit = choose_edit(parent, self._rng, self._guards.fixed)
        if edit.origin == "drop":
            if child := self.propose(apply_edit(edit, parent.texts, ""), "drop", [parent]):
                return child
            edit = replace(edit, origin="rewrite")
        cases = await self.training.cases(parent, level, edit, self._problem.config.failures)
        child_id = self._new_id()
        try:
            text = await self._reflect(child_id, parent, edit, cases)
            texts = self._guarded(text, parent, edit, cases)
        except RefusalError as refusal:
            return self._refuse(Refused(child_id, (parent.id,), refusal.kind, refusal.reason, refusal.text))
        shown = tuple(case.example.task.id for case in cases)
        return await self.screen(self._record(child_id, texts, edit.origin, [parent], shown), level)

    async def screen(self, child: Candidate, level: float) -> Candidate | Refused:
        """A change that mends none of the failures it was written for is not worth held-out calls."""
        if child.proposal.origin in SCREENED:
            (parent,) = child.parents
            expected = {task: expected_score(parent, level, task) for task in child.proposal.shown}
            if not await mends(child, expected, self.training.run):
                reason = "it did no better on the train tasks that it was written for"
                return self._refuse(Refused(child.id, (parent.id,), NO_FIX, reason, _changed(child, parent)))
        self._journal.emit(Admitted(child.id))
        return child

    async def _reflect(self, child_id: str, parent: Candidate, edit: Edit, cases: Sequence[Case]) -> str:
        """The parent tries the shown tasks again while the reflector writes."""
        if not cases:
            wanted = "success" if edit.origin == "distil" else "failure that this text had a part in"
            raise RefusalError(NO_FAILURES, f"the train tasks tried showed no {wanted}")
        assignment = Assignment(child_id, edit.origin, edit.key, parent.texts, cases)
        tasks = [case.example.task.id for case in cases if edit.origin in SCREENED]
        asking = self._workload.count_until_done(asyncio.create_task(self._proposer.propose(assignment)))
        try:
            await self.training.run(parent, [one for one in tasks if self.training.tries(parent, one) < PARENT_TRIES])
        except asyncio.CancelledError:
            asking.cancel()
            raise
        finally:
            await asyncio.gather(asking, return_exceptions=True)  # it is paid for, whatever became of the parent
        try:
            return asking.result()
        except OutageError as outage:
            raise RefusalError("outage", str(outage)) from outage

    def _guarded(self, text: str, parent: Candidate, edit: Edit, cases: Sequence[Case]) -> dict[str, str]:
        old = parent.texts.get(edit.key, "")
        self._guards.check(text, old, [case.example for case in cases], edit.key)
        texts = apply_edit(edit, parent.texts, text)
        if self._is_known(texts):
            raise RefusalError("duplicate", "an earlier proposal had the same text", text)
        return texts

    def _is_known(self, texts: Mapping[str, str]) -> bool:
        return self._problem.template.running(texts=texts).id in self._arms

    def _record(
        self,
        child_id: str,
        texts: Mapping[str, str],
        origin: Origin,
        parents: Sequence[Candidate],
        shown: tuple[str, ...],
        source: str = "",
    ) -> Candidate:
        arm = self._problem.template.running(texts=texts)
        proposal = Proposed(child_id, tuple(parent.id for parent in parents), texts, origin, arm.id, shown, source)
        self._arms.add(arm.id)
        self._journal.emit(proposal)
        return Candidate(proposal, arm, tuple(parents))

    def _refuse(self, refusal: Refused) -> Refused:
        self._journal.emit(refusal)
        return refusal

    def _new_id(self) -> str:
        self._next_number += 1
        return f"c{self._next_number - 1}"


def _changed(child: Candidate, parent: Candidate) -> str:
    return "\n\n".join(text for key, text in child.texts.items() if parent.texts.get(key) != text)
