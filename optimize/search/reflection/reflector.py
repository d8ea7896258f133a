"""The proposer that asks a model.

Its request is a template, whose sections are cut to the model's context.
"""

import random
from dataclasses import dataclass

from directives.compose import Message, examples_in, fill, paragraphs, placeholders
from directives.surfaces import kind_of
from evaluators.models.model import Draw, Model
from evaluators.workers.trace import room_for, trim
from optimize.search.config import PURPOSE, Problem
from optimize.search.guards import COPY_RULE, Guards, slots
from optimize.search.proposer import Assignment
from optimize.search.reflection import evidence, setting
from optimize.search.reflection.replies import (
    EDIT_FORM,
    MOST_EDITS,
    fence_for,
    fenced,
    raise_if_redirected,
    read_reply,
)
from optimize.search.reflection.template import DEFAULT_TEMPLATE

NEW_SKILL = "---\nname: short-name\ndescription: When to use the skill.\n---\nThe advice."
# A whole rewrite of a longer text tends to lose what worked in it.
LONG_TEXT = 2500
# The most of the room that each section may take. They are filled in this order, while room is
# left.
SHARES = {
    "cases": 0.6,
    "worker": 1,
    "classes": 0.15,
    "others": 0.15,
    "successes": 0.15,
    "history": 0.1,
    "tasks": 0.3,
}
SMALLEST_SECTION = 300

_AIMS = {
    "rewrite": (
        "Change the text at the top so that the worker does better on new tasks of this kind."
    ),
    "add": (
        "Write one new skill in the form at the top, unlike the others, which would "
        "prevent such failures."
    ),
    "distil": (
        "Write one new skill in the form at the top, unlike the others, which "
        "captures what went right."
    ),
    "shorten": "Shorten the text at the top, so that the worker does as well as now at less cost.",
}
_ADVICE = """\
- First work out why this worker fails: the form of its reply, a rule or fact that it \
lacks, or a misreading.
- Be specific. The worker will see none of this evidence, so state each definition, \
convention and fact that it reveals.
- Write for this worker and its limits. Keep what works, and do not repeat a change that \
did not help."""
_ON_SHORTENING = """\
- Keep each rule, definition and fact that an answer could turn on, and the form that a \
reply must take.
- Cut what is said twice, what the worker would do anyway, and what no task like those \
shown could need."""
_REPLIES_COST = (
    "The worker's replies are paid for too. If they say more than the task needs, ask for less."
)
_ILLUSTRATE = "Invent short illustrations where they help."
_BESIDE_EXAMPLES = (
    "The worked examples already show the form and the usual cases, and every word costs on "
    "every task. So be brief, and state only the rules that they leave unclear."
)
_HOW_TO_REDIRECT = (
    "First follow each failure through its steps, to the first that went wrong. If no change to "
    "this text could mend any of them, reply with only the line FAULT: <name>, naming the text "
    "at fault: {}. You will then be asked for it."
)


@dataclass(frozen=True)
class Reflector:
    model: Model
    problem: Problem
    guards: Guards

    async def propose(self, assignment: Assignment) -> str:
        messages: list[Message] = [{"role": "user", "content": self.request(assignment)}]
        if refusal := assignment.refusal:
            again = (
                f"That cannot be used: {refusal.reason}. "
                f"Mend this, and keep it short. {self._form(assignment)}"
            )
            said = trim(refusal.text, room_for(self.model) // 4) or "(no reply)"
            messages += [{"role": "assistant", "content": said}, {"role": "user", "content": again}]
        reply = await self.model.ask(
            messages, Draw(PURPOSE, f"seed {self.problem.seed}/{assignment.id}")
        )
        if kind_of(assignment.key).is_part:
            raise_if_redirected(reply, assignment.suspects)
        return read_reply(reply, assignment.text)

    def request(self, assignment: Assignment) -> str:
        problem, is_new = self.problem, assignment.edit in ("add", "distil")
        template = problem.config.reflection.text if problem.config.reflection else DEFAULT_TEMPLATE
        parts = {
            "text": fenced(NEW_SKILL if is_new else assignment.text),
            "role": f"{'the form of ' if is_new else ''}{setting.role(problem, assignment.key)}",
            "goal": setting.goal(problem),
            "request": self._ask(assignment),
        }
        # The last quarter is kept for a second try after a refusal.
        room = left = room_for(self.model, template, *parts.values()) * 3 // 4
        rng = random.Random(f"{problem.seed}/{assignment.id}")
        sections = {
            "cases": lambda size: evidence.cases(assignment, size),
            "worker": lambda size: setting.worker(problem, assignment, size),
            "classes": lambda size: evidence.classes(
                assignment, problem.template.directive.labels, size
            ),
            "others": lambda size: setting.others(assignment, size),
            "successes": lambda size: evidence.successes(assignment, size, rng),
            "history": lambda size: evidence.history(assignment, size),
            "tasks": lambda size: evidence.more_tasks(assignment, size, rng),
        }
        for name, share in SHARES.items():
            size = min(left, int(share * room))
            wanted = name in placeholders(template) and (
                size >= SMALLEST_SECTION or name == "cases"
            )
            parts[name] = sections[name](size) if wanted else ""
            left -= len(parts[name].encode())
        return paragraphs(*(fill(paragraph, parts) for paragraph in template.split("\n\n")))

    def _ask(self, assignment: Assignment) -> str:
        text = assignment.text
        limit = min(self.guards.max_chars, assignment.limit or self.guards.max_chars)
        keep = [f"{{{{{name}}}}}" for name in sorted(placeholders(text))]
        if "format" in kind_of(assignment.key).guards:
            keep += sorted(slots(text))
        keep += [passage for passage in self.guards.fixed if passage in text]
        advice = _ON_SHORTENING if assignment.edit == "shorten" else _ADVICE
        if self.problem.objective.wants_short_replies:
            advice += f"\n- {_REPLIES_COST}"
        elif assignment.edit != "shorten":
            style = _BESIDE_EXAMPLES if examples_in(assignment.texts) else _ILLUSTRATE
            advice += f"\n- {style}"
        over = f" It has {len(text):,} now, so shorten it." if len(text) > limit else ""
        return paragraphs(
            f"# What to write\n{_AIMS[assignment.edit]}\n{advice}\n- {COPY_RULE}\n"
            f"- {setting.cost(self.problem, assignment)}\n"
            f"- The limit is {limit:,} characters.{over}",
            "Keep these exactly as they are:\n" + "\n".join(keep) if keep else "",
            _HOW_TO_REDIRECT.format(", ".join(assignment.suspects)) if assignment.suspects else "",
            self._form(assignment),
        )

    def _form(self, assignment: Assignment) -> str:
        whole = f"the whole new text, in one block fenced by {fence_for(assignment.text)}"
        if (
            assignment.edit == "shorten"
            or not LONG_TEXT < len(assignment.text) <= self.guards.max_chars
        ):
            return f"Reply with {whole}."
        return (
            f"The text is long, so reply with at most {MOST_EDITS} edits, each in this form:\n"
            f"{EDIT_FORM}\nLeave the first part empty to add at the end. If the text needs a "
            f"fresh start, reply with {whole}."
        )
