"""The proposer that asks a model. Its request is a template, whose sections are cut to the model's context."""

import random
from dataclasses import dataclass

from directives.compose import Message, examples_in, fill, paragraphs, placeholders
from directives.surfaces import kind_of
from evaluators.models.model import Draw, Model
from evaluators.workers.trace import room_for, trim
from optimize.search.config import PURPOSE, Problem
from optimize.search.guards import Guards
from optimize.search.proposer import Assignment
from optimize.search.reflection import evidence, setting
from optimize.search.reflection.replies import EDIT_FORM, MOST_EDITS, fence_for, fenced, read_reply
from optimize.search.reflection.template import DEFAULT_TEMPLATE

NEW_SKILL = "---\nname: short-name\ndescription: When to use the skill.\n---\nThe advice."
# A whole rewrite of a longer text tends to lose what worked in it.
LONG_TEXT = 2500
# The most of the room that each section may take. They are filled in this order, while room is left.
SHARES = {"cases": 0.6, "worker": 1, "classes": 0.15, "others": 0.15, "successes": 0.15, "history": 0.1, "tasks": 0.3}
SMALLEST_SECTION = 300

_AIMS = {
    "rewrite": "Change the text at the top so that the worker does better on new tasks of this kind.",
    "add": "Write one new skill in the form at the top, unlike the others, which would prevent such failures.",
    "distil": "Write one new skill in the form at the top, unlike the others, which captures what went right.",
}
_ADVICE = """\
- First work out why this worker fails: the form of its reply, a rule or fact that it lacks, or a misreading.
- Be specific. The worker will see none of this evidence, so state each definition, convention and fact that it reveals.
- Write for this worker and its limits. Keep what works, and do not repeat a change that did not help.
- Copy no task, and no answer that belongs to one task alone."""
_ILLUSTRATE = "Invent short illustrations where they help."
_BESIDE_EXAMPLES = (
    "The worked examples already show the form and the usual cases, and every word costs on every task. "
    "So be brief, and state only the rules that they leave unclear."
)


@dataclass(frozen=True)
class Reflector:
    model: Model
    problem: Problem
    guards: Guards

    async def propose(self, assignment: Assignment) -> str:
        messages: list[Message] = [{"role": "user", "content": self.request(assignment)}]
        if refusal := assignment.refusal:
            again = f"That cannot be used: {refusal.reason}. Mend this, and keep it short. {self._form(assignment)}"
            said = trim(refusal.text, room_for(self.model) // 4) or "(no reply)"
            messages += [{"role": "assistant", "content": said}, {"role": "user", "content": again}]
        reply = await self.model.ask(messages, Draw(PURPOSE, f"seed {self.problem.seed}/{assignment.id}"))
        return read_reply(reply, assignment.text)

    def request(self, assignment: Assignment) -> str:
        problem, is_new = self.problem, assignment.edit != "rewrite"
        template = problem.config.reflection.text if problem.config.reflection else DEFAULT_TEMPLATE
        parts = {
            "text": fenced(NEW_SKILL if is_new else assignment.text),
            "role": f"{'the form of ' if is_new else ''}{kind_of(assignment.key).role}",
            "goal": setting.goal(problem),
            "request": self._ask(assignment),
        }
        room = left = room_for(self.model, template, *parts.values()) * 3 // 4  # the rest is for a repair
        rng = random.Random(f"{problem.seed}/{assignment.id}")
        sections = {
            "cases": lambda size: evidence.cases(assignment, size),
            "worker": lambda size: setting.worker(problem, assignment, size),
            "classes": lambda size: evidence.classes(assignment, problem.template.directive.labels, size),
            "others": lambda size: setting.others(assignment, size),
            "successes": lambda size: evidence.successes(assignment, size, rng),
            "history": lambda size: evidence.history(assignment, size),
            "tasks": lambda size: evidence.more_tasks(assignment, size, rng),
        }
        for name, share in SHARES.items():
            size = min(left, int(share * room))
            wanted = name in placeholders(template) and (size >= SMALLEST_SECTION or name == "cases")
            parts[name] = sections[name](size) if wanted else ""
            left -= len(parts[name].encode())
        return paragraphs(*(fill(paragraph, parts) for paragraph in template.split("\n\n")))

    def _ask(self, assignment: Assignment) -> str:
        text, limit = assignment.text, self.guards.max_chars
        keep = [f"{{{{{name}}}}}" for name in sorted(placeholders(text))]
        keep += [passage for passage in self.guards.fixed if passage in text]
        style = _BESIDE_EXAMPLES if examples_in(assignment.texts) else _ILLUSTRATE
        over = f" It has {len(text):,} now, so shorten it." if len(text) > limit else ""
        return paragraphs(
            f"# What to write\n{_AIMS[assignment.edit]}\n{_ADVICE}\n- {style}\n"
            f"- The limit is {limit:,} characters.{over}",
            "Keep these exactly as they are:\n" + "\n".join(keep) if keep else "",
            self._form(assignment),
        )

    def _form(self, assignment: Assignment) -> str:
        whole = f"the whole new text, in one block fenced by {fence_for(assignment.text)}"
        if not LONG_TEXT < len(assignment.text) <= self.guards.max_chars:
            return f"Reply with {whole}."
        return (
            f"The text is long, so reply with at most {MOST_EDITS} edits, each in this form:\n{EDIT_FORM}\n"
            f"Leave the first part empty to add at the end. If the text needs a fresh start, reply with {whole}."
        )
