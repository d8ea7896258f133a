"""From a parent to a new candidate: find failures, reflect, guard, and screen on the tasks that were shown."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evaluators.measure.rollout import kept
from evaluators.models.backend import OutageError
from evaluators.models.model import Draw
from evaluators.tasks.task import Example
from optimize.search.config import PURPOSE, Problem
from optimize.search.edits import Edit, apply_edit, choose_edit
from optimize.search.guards import Guards, RefusalError, read_reply
from optimize.search.population import Candidate
from optimize.search.reflection import Case, reflection
from optimize.state.events import Admitted, Origin, Proposed, Refused

DEFAULT_MAX_CHARS = 2000
GROWTH_ALLOWED = 1.5
NO_FIX = "no fix"
NO_FAILURES = "no failures"


class Breeder:
    def __init__(self, problem: Problem, rng: random.Random) -> None:
        self._problem, self._rng, self._journal = problem, rng, problem.journal
        self._examples = {example.task.id: example for example in problem.train}
        longest = max((len(text) for seed in problem.seeds for text in seed.texts.values()), default=0)
        max_chars = problem.config.max_chars or max(DEFAULT_MAX_CHARS, round(GROWTH_ALLOWED * longest))
        self._guards = Guards(max_chars, problem.fixed, problem.train, problem.template.directive.labels)
        record = self._journal.record
        known = [*record.candidates.values(), *record.pending.values()]
        self._arms = {proposal.arm for proposal in known}
        ids = [*record.candidates, *record.pending, *(refusal.id for refusal in record.refusals)]
        self._next_number = 1 + max((int(name[1:]) for name in ids), default=-1)
        self._cursor = rng.randrange(max(1, len(problem.train)))

    def propose(
        self, texts: Mapping[str, str], origin: Origin, parents: Sequence[Candidate] = (), source: str = ""
    ) -> Candidate | None:
        """Admit texts that needed no reflector, unless they are known."""
        if self._problem.template.running(texts=texts).id in self._arms:
            return None
        candidate = self._record(self._new_id(), texts, origin, parents, (), source)
        self._journal.emit(Admitted(candidate.id))
        return candidate

    async def breed(self, parent: Candidate) -> Candidate | Refused:
        edit = choose_edit(parent, self._rng)
        if edit.origin == "drop" and (child := self.propose(apply_edit(edit, parent.texts, ""), "drop", [parent])):
            return child
        edit = replace(edit, origin="rewrite") if edit.origin == "drop" else edit
        cases = await self._cases(parent, edit)
        child_id = self._new_id()
        try:
            texts = await self._reflect(child_id, parent, edit, cases)
        except RefusalError as refusal:
            return self._refuse(Refused(child_id, (parent.id,), refusal.kind, refusal.reason, refusal.text))
        shown = tuple(case.example.task.id for case in cases)
        return await self.screen(self._record(child_id, texts, edit.origin, [parent], shown))

    async def screen(self, child: Candidate) -> Candidate | Refused:
        """A change that mends none of the failures it was written for is not worth held-out calls."""
        shown, (parent, *_) = child.proposal.shown, child.parents or (child,)
        if child.proposal.origin in ("rewrite", "add"):
            await self._practise(child, [self._examples[task] for task in shown])
            gain = [child.train[task].score - parent.train[task].score for task in shown if task in child.train]
            if gain and sum(gain) <= 0:
                reason = f"it did no better on the {len(gain)} train tasks that it was written for"
                return self._refuse(Refused(child.id, (parent.id,), NO_FIX, reason, _changed(child, parent)))
        self._journal.emit(Admitted(child.id))
        return child

    async def _reflect(self, child_id: str, parent: Candidate, edit: Edit, cases: Sequence[Case]) -> dict[str, str]:
        if not cases:
            wanted = "success" if edit.origin == "distil" else "failure that this text had a part in"
            raise RefusalError(NO_FAILURES, f"the train tasks tried showed no {wanted}")
        problem, old = self._problem, parent.texts.get(edit.key, "")
        messages = reflection(edit.origin, edit.key, parent.texts, cases, self._guards, problem.reflector)
        try:
            reply = await problem.reflector.ask(messages, Draw(PURPOSE, f"seed {problem.seed}/{child_id}"))
        except OutageError as outage:
            raise RefusalError("outage", str(outage)) from outage
        text = read_reply(reply, old)
        self._guards.check(text, old, [case.example for case in cases])
        texts = apply_edit(edit, parent.texts, text)
        if problem.template.running(texts=texts).id in self._arms:
            raise RefusalError("duplicate", "an earlier proposal had the same text", text)
        return texts

    async def _cases(self, parent: Candidate, edit: Edit) -> list[Case]:
        """Stored rollouts come first; new ones are bought only when those have all been shown."""
        wanted = self._problem.config.failures

        def useful() -> list[str]:
            if edit.origin == "distil":
                return [task for task, rollout in parent.train.items() if rollout.score >= 1]
            # A refine or analyst text had no part in a wrong answer that passed the check at once.
            retry = edit.key in ("refine", "analyst")
            failed = [rollout for rollout in parent.train.values() if rollout.score < 1]
            return [rollout.task for rollout in failed if not retry or edit.key in rollout.work.texts_used]

        for _ in range(3):
            if sum(not parent.times_shown[task] for task in useful()) >= wanted:
                break
            await self._practise(parent, self._untried(parent, 2 * wanted))
        order = {task: (parent.times_shown[task], parent.train[task].score, self._rng.random()) for task in useful()}
        tasks = sorted(order, key=order.__getitem__)[:wanted]
        parent.times_shown.update(tasks)
        return [Case(self._examples[task], parent.train[task]) for task in tasks]

    def _untried(self, candidate: Candidate, count: int) -> list[Example]:
        train, found = self._problem.train, list[Example]()
        for _ in train:
            self._cursor = (self._cursor + 1) % len(train)
            if train[self._cursor].task.id not in candidate.train:
                found.append(train[self._cursor])
            if len(found) == count:
                break
        return found

    async def _practise(self, candidate: Candidate, examples: Sequence[Example]) -> None:
        (rollouts,) = await self._problem.engine.evaluate([candidate.arm], examples, PURPOSE)
        candidate.train.update({rollout.task: rollout for rollout in kept(rollouts)})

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
