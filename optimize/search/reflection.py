"""What the reflector is asked. It is given train tasks only."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from directives.compose import Message, paragraphs, placeholders
from directives.directive import surface_of
from evaluators.measure.rollout import Rollout
from evaluators.models.model import Model
from evaluators.tasks.task import Example
from evaluators.workers.trace import render_attempt, render_task, room_for, trim
from optimize.search.guards import Guards

_ROLES = {
    "system": "the system prompt of an AI worker",
    "refine": "what an AI worker is told after an attempt, to make its next attempt better",
    "analyst": "the prompt of an analyst who reads an AI worker's attempt and tells it how to do better",
    "lenses": (
        "one of several lenses. Each goes before an AI worker's prompt for one attempt, and the best attempt is kept, "
        "so a lens is worth only what it solves that the others miss"
    ),
    "skills": "a skill in an AI worker's prompt: front matter with a name and a description, then the advice",
}
NEW_SKILL = "---\nname: short-name\ndescription: When to use the skill.\n---\nThe advice."
_GOALS = {
    "rewrite": "Find what these failures have in common, and rewrite the text so that the worker does better",
    "add": "Write one new skill in that form, unlike the others, which would prevent such failures",
    "distil": "Write one new skill in that form, unlike the others, which captures what made these attempts succeed",
}


@dataclass(frozen=True, slots=True)
class Case:
    example: Example
    rollout: Rollout


def reflection(
    goal: str, key: str, texts: Mapping[str, str], cases: Sequence[Case], guards: Guards, reflector: Model
) -> list[Message]:
    """The text to change comes first, then whole replies, then the request. `goal` is rewrite, add or distil."""
    text = texts.get(key, "") if goal == "rewrite" else NEW_SKILL
    head = f"{_fenced(text)}\nAbove is {'' if goal == 'rewrite' else 'the form of '}{_ROLES[surface_of(key)]}."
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
