"""The sections of a reflection that show how the text has done.

Each takes about `room` bytes at most.
"""

import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import ndiff
from itertools import takewhile

from directives.compose import columns_named, paragraphs
from directives.tools import described
from evaluators.tasks.task import Example
from evaluators.workers.trace import render_attempt, render_task, trim
from optimize.search.proposer import Assignment, Case, PastChange

MOST_SUCCESSES = 2
MOST_TASKS, MOST_TASK_BYTES, LONGEST_ROW = 80, 12_000, 900
SHOWN_OF_A_CHANGE = 500
NO_ANSWER = "no answer"


def cases(assignment: Assignment, room: int) -> str:
    title = "Success" if assignment.edit == "distil" else "Failure"
    tools = _tools(assignment, room // 3)
    room -= len(tools.encode())
    return paragraphs(tools, _in_full(title, assignment.cases, assignment, room))


def _tools(assignment: Assignment, room: int) -> str:
    """Those that the shown tasks offer, as the worker is sent them. The one in hand comes first."""
    offered = {
        tool["function"]["name"]: json.dumps(tool["function"], ensure_ascii=False)
        for case in assignment.cases
        for tool in described(case.example.task.tools, assignment.texts)
    }
    names = sorted(offered, key=lambda name: f"tools/{name}" != assignment.key)
    listed = "\n".join(f"- {offered[name]}" for name in names)
    return f"# The tools that the worker is offered\n{trim(listed, room)}" if offered else ""


def successes(assignment: Assignment, room: int, rng: random.Random) -> str:
    """Show some successes. Those that needed a retry come first, as they show one at work."""
    passed = [case for case in _not_shown(assignment) if case.rollout.score >= 1]
    passed.sort(key=lambda case: (not case.rollout.chosen.steered, rng.random()))
    return _in_full("Success", passed[:MOST_SUCCESSES], assignment, room)


def classes(assignment: Assignment, labels: Sequence[str], room: int) -> str:
    """List the classes, each with the wrong answers given for it.

    Without `labels`, the answers are classes if a few of them serve all the train tasks.
    """
    counts = Counter(example.key.answer.strip().casefold() for example in assignment.train)
    # A label that no train task has would tell of the sealed ones.
    names = {
        example.key.answer.strip().casefold(): example.key.answer.strip()
        for example in assignment.train
    }
    if not labels and (len(counts) * 4 > len(assignment.train) or "" in counts):
        return ""
    mistakes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in assignment.tried:
        if case.rollout.score < 1:
            mistakes[case.example.key.answer.strip().casefold()][_answer(case, 60)] += 1
    lines = []
    for name in sorted(names.values()):
        given = ", ".join(
            f"{answer} ({count})" for answer, count in mistakes[name.casefold()].most_common(4)
        )
        lines.append(
            f"- {name}: {counts[name.casefold()]} train tasks"
            + (f"; wrongly given {given}" if given else "")
        )
    return "# The classes\n" + trim("\n".join(lines), room)


def more_tasks(assignment: Assignment, room: int, rng: random.Random) -> str:
    """List further train tasks, one line each.

    They cost no call of the worker, and many of them show rules that two traces cannot.
    """
    tried = {case.example.task.id: case for case in _not_shown(assignment)}
    shown = {case.example.task.id for case in assignment.cases}
    sample = rng.sample(list(assignment.train), min(MOST_TASKS, len(assignment.train)))
    untried = [
        example
        for example in sample
        if example.task.id not in tried and example.task.id not in shown and example.key.answer
    ]
    worst_first = sorted(tried.values(), key=lambda case: case.rollout.score)
    rows, left = [], min(room, MOST_TASK_BYTES)
    shared = _shared_turns(sample)
    for example in [*(case.example for case in worst_first), *untried][:MOST_TASKS]:
        row = {
            "task": trim(_task(example, assignment, shared), LONGEST_ROW),
            "expected": trim(example.key.shown, 300),
        }
        if case := tried.get(example.task.id):
            row["worker"] = "right" if case.rollout.score >= 1 else f"wrong: {_answer(case, 200)}"
        line = " | ".join(
            f"{name}: {' '.join(value.split())}" for name, value in row.items() if value
        )
        if (left := left - len(line.encode())) < 0:
            break
        rows.append(f"- {line}")
    return "# More train tasks\n" + "\n".join(rows) if rows else ""


def history(assignment: Assignment, room: int) -> str:
    changes = [_change(change, room // len(assignment.history)) for change in assignment.history]
    return (
        "# Changes tried so far, with scores on other tasks\n" + "\n".join(changes)
        if changes
        else ""
    )


def _change(change: PastChange, room: int) -> str:
    lines = list(ndiff(change.old.splitlines(), change.new.splitlines()))
    added, removed = (
        " ".join(line[2:] for line in lines if line.startswith(sign)).strip() for sign in "+-"
    )
    what = f"Wrote: {added}" if added else f"Removed: {removed}"
    scores = (
        f"From {change.before:.2f} to {change.after:.2f} on {change.n} tasks, at "
        f"{len(change.new):,} characters."
    )
    return f"- {scores} {trim(what, min(room, SHOWN_OF_A_CHANGE))}"


def _not_shown(assignment: Assignment) -> list[Case]:
    shown = {case.example.task.id for case in assignment.cases}
    return [case for case in assignment.tried if case.example.task.id not in shown]


def _answer(case: Case, room: int) -> str:
    """The reply as it was written, since its case or its quotes may be the fault.

    Of a longer one than `room`, the answer that was read in it.
    """
    shot = case.rollout.chosen
    written = shot.output.strip().replace("\n", "\\n")
    if shot.answer and len(written) <= room:
        return written
    if shot.answer:
        found = re.search(re.escape(shot.answer), shot.output, re.IGNORECASE)
        return trim(found[0] if found else shot.answer, room)
    if room < 100:
        return NO_ANSWER
    return f"{NO_ANSWER} ({shot.attempt.status}) in {trim(shot.output, room)!r}"


def _shared_turns(examples: Sequence[Example]) -> int:
    """How many messages all of them open with. The traces show those, so a row need not."""
    columns = zip(*(example.task.messages[:-1] for example in examples), strict=False)
    return len(list(takewhile(lambda column: column.count(column[0]) == len(column), columns)))


def _task(example: Example, assignment: Assignment, skipped: int = 0) -> str:
    """With the value of each column that a text names."""
    named = sorted(columns_named(assignment.texts) & {*example.task.fields})
    values = (
        f"{{{{{name}}}}} = {json.dumps(example.task.fields[name], ensure_ascii=False)}"
        for name in named
    )
    task = example.task
    if any(message["role"] == "user" for message in task.messages[skipped:]):
        task = replace(task, messages=task.messages[skipped:])
    return "\n".join([*values, render_task(task)])


def _in_full(title: str, shown: Sequence[Case], assignment: Assignment, room: int) -> str:
    traces = (_trace(case, assignment, room // len(shown)) for case in shown)
    return paragraphs(*(f"# {title} {number}\n{trace}" for number, trace in enumerate(traces, 1)))


def _trace(case: Case, assignment: Assignment, room: int) -> str:
    work, key = case.rollout.work, case.example.key
    share = room // 2 // (len(work.shots) + len(work.critiques))
    parts = [trim(_task(case.example, assignment), room // 4)]
    for at, shot in enumerate(work.shots):
        label = (
            "Reply"
            if len(work.shots) == 1
            else f"Attempt {at + 1}{' (kept)' if at == work.chosen else ''}"
        )
        parts.append(f"## {label}\n{trim(render_attempt(shot.attempt), share * 3 // 4)}")
        if shot.check:
            parts.append(f"Check: {shot.score:g} of 1. {trim(shot.feedback, share // 4)}".strip())
        if at < len(work.critiques):
            parts.append(f"Analyst: {trim(work.critiques[at].text, share)}")
    verdict = (
        f"## Verdict\nScore: {case.rollout.score:g} of 1. "
        f"{trim(case.rollout.grade.feedback, room // 8)}"
    ).strip()
    return "\n".join(
        [*parts, verdict, *([f"Expected: {trim(key.shown, room // 8)}"] if key.answer else [])]
    )
