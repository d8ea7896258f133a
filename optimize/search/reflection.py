"""What the reflector is asked. It is given train tasks only."""

import re
from dataclasses import dataclass

from directives.compose import Message, paragraphs, placeholders
from directives.surfaces import kind_of
from evaluators.models.model import Draw, Model
from evaluators.workers.trace import render_attempt, render_task, room_for, trim
from optimize.search.config import PURPOSE
from optimize.search.guards import Guards, read_reply
from optimize.search.proposer import Assignment, Case

NEW_SKILL = "---\nname: short-name\ndescription: When to use the skill.\n---\nThe advice."
_GOALS = {
    "rewrite": "Find what these failures have in common, and rewrite the text so that the worker does better",
    "add": "Write one new skill in that form, unlike the others, which would prevent such failures",
    "distil": "Write one new skill in that form, unlike the others, which captures what made these attempts succeed",
}


@dataclass(frozen=True)
class Reflector:
    model: Model
    guards: Guards
    seed: int

    async def propose(self, assignment: Assignment) -> str:
        messages = reflection(assignment, self.guards, self.model)
        return read_reply(
            await self.model.ask(messages, Draw(PURPOSE, f"seed {self.seed}/{assignment.id}")), assignment.text
        )


def reflection(assignment: Assignment, guards: Guards, reflector: Model) -> list[Message]:
    """The text to change comes first, then whole replies, then the request."""
    goal, key, texts, cases = assignment.edit, assignment.key, assignment.texts, assignment.cases
    text = texts.get(key, "") if goal == "rewrite" else NEW_SKILL
    head = f"{_fenced(text)}\nAbove is {'' if goal == 'rewrite' else 'the form of '}{kind_of(key).role}."
    keep = [*(f"{{{{{name}}}}}" for name in sorted(placeholders(text))), *(p for p in guards.fixed if p in text)]
    request = paragraphs(
        f"{_GOALS[goal]} on new tasks of this kind. Keep what already works. Give general advice, and copy no task "
        f"or answer. Length costs: every word is paid for on every task. The limit is {guards.max_chars} characters.",
        "Keep these exactly as they are:\n" + "\n".join(keep) if keep else "",
        f"Reply with the new text alone, in one block fenced by {_fence(text)}.",
    )
    others = {name: other for name, other in texts.items() if name != key and other}
    room = room_for(reflector, head, request)
    context = [f"Also in use, and staying as it is, {name}:\n{_fenced(other)}" for name, other in others.items()]
    shown = [_case(number, case, room * 3 // 4 // len(cases)) for number, case in enumerate(cases, 1)]
    return [{"role": "user", "content": paragraphs(head, *shown, trim(paragraphs(*context), room // 5), request)}]


def _case(number: int, case: Case, room: int) -> str:
    work, key = case.rollout.work, case.example.key
    share = room // 2 // (len(work.shots) + len(work.critiques))
    parts = [f"# Task {number}\n{trim(render_task(case.example.task), room // 4)}"]
    for at, shot in enumerate(work.shots):
        label = "Reply" if len(work.shots) == 1 else f"Attempt {at + 1}{' (kept)' * (at == work.chosen)}"
        parts.append(f"## {label}\n{trim(render_attempt(shot.attempt), share * 3 // 4)}")
        if shot.check:
            parts.append(f"Check: {shot.score:g} of 1. {trim(shot.feedback, share // 4)}".strip())
        if at < len(work.critiques):
            parts.append(f"Analyst: {trim(work.critiques[at].text, share)}")
    verdict = f"## Verdict\nScore: {case.rollout.score:g} of 1. {trim(case.rollout.grade.feedback, room // 8)}".strip()
    return "\n".join([*parts, verdict, *([f"Expected: {trim(key.answer, room // 8)}"] if key.answer else [])])


def _fence(text: str) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])


def _fenced(text: str) -> str:
    return f"{_fence(text)}\n{text}\n{_fence(text)}"
