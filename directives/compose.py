"""Turning texts and a task into chat messages."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from directives.errors import InputError
from directives.examples import (
    INSTRUCTING_ROLES,
    Question,
    WorkedExample,
    nearest_count,
    read_examples,
)
from directives.files import LIBRARY, read_texts
from directives.pools import ExamplePool
from directives.skills import read_skill
from directives.surfaces import kind_of, members, placed
from directives.templates import without_escapes

Message = Mapping[str, Any]

RETRY_SLOTS = ("retry.task", "retry.feedback", "retry.advice")
PROMPT = "prompt"
FAILED_BEFORE = "An earlier attempt at the task below failed its check:"
_CHAT = re.compile(r'\s*\[\s*\{\s*"(role|content)"')
_PLACEHOLDER = re.compile(r"(\\?)\{\{ *(\w(?:[\w .-]{0,80}\w)?) *\}\}")


@dataclass(frozen=True, slots=True)
class Retry:
    """What a retry adds to its opening: to the system message, and before and after the task."""

    system: str = ""
    before: str = ""
    after: str = ""


def placeholders(text: str) -> set[str]:
    """The columns that `text` names as `{{column}}`.

    A backslash before the braces keeps them as text.
    """
    return {
        name
        for escape, name in _PLACEHOLDER.findall(text)
        if not escape and name not in RETRY_SLOTS
    }


def columns_named(texts: Mapping[str, str]) -> set[str]:
    """The fields that a task needs. A template's `{{prompt}}` needs none."""
    named = {key: placeholders(text) for key, text in texts.items() if kind_of(key).is_filled}
    return {
        name
        for key, names in named.items()
        for name in names
        if (key, name) != ("template", PROMPT)
    }


def fill(text: str, fields: Mapping[str, Any]) -> str:
    """One pass, so that braces inside a field's value stay text."""

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in fields and match[2] in RETRY_SLOTS:
            return match[0]
        if match[2] not in fields:
            known = ", ".join(fields) or "none"
            raise InputError(
                f"{match[0]} names no public field of the task (it has: {known}). "
                f"Add the field, or write \\{match[0]} to keep the braces as text."
            )
        cell = fields[match[2]]
        if isinstance(cell, str):
            return cell
        return "" if cell is None else json.dumps(cell, ensure_ascii=False)

    text = without_escapes(text)
    return _PLACEHOLDER.sub(value, text) if "{{" in text else text


def compose_system(texts: Mapping[str, str], lens: str = "") -> str:
    """The lens, the system text, then each skill under its name."""
    system_texts = (
        item for surface in placed("system") for item in members(texts, surface).items()
    )
    return paragraphs(
        lens,
        *(
            _under_heading(key, text) if kind_of(key).heading else text
            for key, text in system_texts
        ),
    )


def compose_opening(
    texts: Mapping[str, str],
    task: Sequence[Message],
    fields: Mapping[str, Any],
    lens: str = "",
    variant: int = 0,
    retry: Retry | None = None,
) -> list[Message]:
    """All that an attempt starts from: the system message, the examples and the task."""
    system = paragraphs(fill(compose_system(texts, lens), fields), retry.system if retry else "")
    examples = example_turns(texts, task, fields, is_retry=retry is not None)
    asked = around_task(compose_task(texts, task, fields), retry)
    return compose_messages(system, asked, variant, examples)


def around_task(task: Sequence[Message], retry: Retry | None) -> list[Message]:
    """The task, with what a restart says before and after it in the last user message."""
    messages = list(task)
    if retry is None or not (retry.before or retry.after):
        return messages
    last = max(at for at, message in enumerate(messages) if message["role"] == "user")
    content = messages[last]["content"]
    if isinstance(content, str):
        content = paragraphs(retry.before, content, retry.after)
    else:
        before, after = (
            [{"type": "text", "text": said}] if said else [] for said in (retry.before, retry.after)
        )
        content = [*before, *content, *after]
    messages[last] = {**messages[last], "content": content}
    return messages


def compose_template(texts: Mapping[str, str]) -> list[dict[str, Any]]:
    """The chat of a first attempt, with its `{{variables}}` left for another program to fill.

    It lacks a pool's examples, which differ from task to task.
    """
    lenses = list(members(texts, "lenses").values())
    system = compose_system(texts, lens_for(lenses, 0) if lenses else "")
    fixed = {
        surface: texts.get(surface, "")
        for surface in placed("turns")
        if kind_of(surface).is_standing and surface not in pooled_surfaces(texts)
    }
    turns = [
        turn for example in examples_in(fixed) for turn in _in_template(example, texts).turns()
    ]
    task = {"role": "user", "content": texts.get("template") or "{{" + PROMPT + "}}"}
    return [dict(message) for message in compose_messages(system, [task], examples=turns)]


def compose_task(
    texts: Mapping[str, str], task: Sequence[Message], fields: Mapping[str, Any]
) -> list[Message]:
    """The template takes the place of the last user message's words. Its images stay."""
    messages = list(task)
    if template := texts.get("template"):
        last = max(at for at, message in enumerate(messages) if message["role"] == "user")
        words = fill(template, template_fields(messages[last], fields))
        content = messages[last]["content"]
        kept = [part for part in content if "text" not in part] if isinstance(content, list) else []
        messages[last] = {
            **messages[last],
            "content": [{"type": "text", "text": words}, *kept] if kept else words,
        }
    return messages


def template_fields(message: Message, fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """The fields that fill a template.

    `{{prompt}}` is the message's words, if no column has that name or that column holds the whole
    chat.
    """
    cell = fields.get(PROMPT, [])
    is_chat = isinstance(cell, list) or (isinstance(cell, str) and _CHAT.match(cell))
    return {**fields, PROMPT: text_of(message).strip()} if is_chat and text_of(message) else fields


def example_turns(
    texts: Mapping[str, str],
    task: Sequence[Message],
    fields: Mapping[str, Any],
    *,
    is_retry: bool = False,
) -> list[Message]:
    """Fixed examples first, where a cache can serve them, then those nearest to the task.

    A task is never its own example, which would hand it the answer.
    """
    fixed = list[WorkedExample]()
    nearest = list[WorkedExample]()
    for surface in placed("turns"):
        if not texts.get(surface) or (kind_of(surface).waits_for_retry and not is_retry):
            continue
        if nearest_count(surface, texts[surface]):
            found = nearest_examples(texts, surface, task, fields)
            nearest += [example for example in found if example not in nearest]
        else:
            question = question_of(task)
            fixed += [
                _in_template(example, texts)
                for example in read_examples(texts[surface])
                if not example.gives_away(question)
            ]
    sent = {example.question for example in fixed}
    # A small model copies most from what it read last, so the nearest of all goes there.
    shown = [*fixed, *(example for example in reversed(nearest) if example.question not in sent)]
    return [turn for example in shown for turn in example.turns()]


def nearest_examples(
    texts: Mapping[str, str], surface: str, task: Sequence[Message], fields: Mapping[str, Any]
) -> list[WorkedExample]:
    """Those of the pool on `surface` that the task is sent, the nearest first."""
    count = nearest_count(surface, texts[surface])
    return pool_in(texts, surface).nearest(forms_of(texts, task, fields), count)


def forms_of(
    texts: Mapping[str, str], task: Sequence[Message], fields: Mapping[str, Any]
) -> list[Question]:
    """The task inside the template, since a caller may give only its fields, and then without."""
    return [question_of(compose_task(texts, task, fields)), question_of(task)]


def pool_in(texts: Mapping[str, str], surface: str) -> ExamplePool:
    return _indexed(texts[surface], texts.get("template", ""))


def pooled_surfaces(texts: Mapping[str, str]) -> list[str]:
    """Those whose examples are chosen anew for each task."""
    return [
        surface
        for surface in placed("turns")
        if texts.get(surface) and nearest_count(surface, texts[surface])
    ]


@lru_cache(maxsize=16)
def _indexed(pool: str, template: str) -> ExamplePool:
    texts = {"template": template}
    written = read_examples(pool)
    sent = [_in_template(example, texts) for example in written]
    return ExamplePool(sent, written if template else ())


def examples_in(texts: Mapping[str, str]) -> list[WorkedExample]:
    """All that the texts store, whether or not a given attempt is sent them."""
    return [
        example for surface in placed("turns") for example in read_examples(texts.get(surface, ""))
    ]


def question_of(task: Sequence[Message]) -> Question:
    return Question.of((message["role"], text_of(message)) for message in task)


def compose_messages(
    system: str, task: Sequence[Message], variant: int = 0, examples: Sequence[Message] = ()
) -> list[Message]:
    """Build the chat messages of a first attempt.

    A task's own system message follows the directive's in one message, since many models take only
    one.
    """
    messages = list(task)
    if variant:
        first = next(at for at, message in enumerate(messages) if message["role"] == "user")
        messages[first] = _prefixed(messages[first], variant_tag(variant))
    start = next(
        at for at, message in enumerate(messages) if message["role"] not in INSTRUCTING_ROLES
    )
    messages[start:start] = examples
    if not system:
        return messages
    if messages[0]["role"] == "system":
        return [_prefixed(messages[0], system), *messages[1:]]
    return [{"role": "system", "content": system}, *messages]


def compose_retry(
    refine: str, fields: Mapping[str, Any], task: str, feedback: str, advice: str
) -> str:
    """What the worker is told after an attempt.

    Feedback and advice come first, unless `refine` has a slot for them.
    """
    named = {name for escape, name in _PLACEHOLDER.findall(refine) if not escape}
    said = (
        f"Feedback on that attempt: {feedback}"
        if feedback and "retry.feedback" not in named
        else ""
    )
    filled_refine = fill(
        refine, {**dict(zip(RETRY_SLOTS, (task, feedback, advice), strict=True)), **fields}
    )
    return (
        paragraphs(
            said,
            "" if "retry.advice" in named else advice,
            filled_refine if filled_refine.strip() else "",
        )
        or "Try again."
    )


def compose_restart(refine: str, fields: Mapping[str, Any], feedback: str, advice: str) -> Retry:
    """What a fresh attempt is told of the one that failed.

    `refine` joins the system message, where a cache serves it, up to its first paragraph with a
    slot. The rest lays out the user's message. The task comes last unless it has a slot.
    """
    slots = [
        match for match in _PLACEHOLDER.finditer(refine) if not match[1] and match[2] in RETRY_SLOTS
    ]
    named = {slot[2] for slot in slots}
    start = max(0, refine.rfind("\n\n", 0, slots[0].start())) if slots else len(refine)
    task = next((slot for slot in slots if slot[2] == "retry.task"), None)
    before, after = refine[start:], ""
    if task:
        before, after = refine[start : task.start()], refine[task.end() :]
    values = {"retry.task": "", "retry.feedback": feedback, "retry.advice": advice, **fields}
    unplaced = (
        f"{FAILED_BEFORE} {feedback}" if feedback and "retry.feedback" not in named else "",
        "" if "retry.advice" in named else advice,
    )
    return Retry(
        system=fill(refine[:start], fields).strip(),
        before=paragraphs(*unplaced, fill(before, values).strip()),
        after=fill(after, values).strip(),
    )


def lens_for(lenses: Sequence[str], index: int) -> str:
    """Lenses cycle. From the second lap on a tag keeps two attempts from being the same request."""
    lap, at = divmod(index, len(lenses))
    return paragraphs(lenses[at], variant_tag(lap) if lap else "")


def compose_strategies(base: str, k: int, lenses: Sequence[str] | None = None) -> list[str]:
    """Build `k` different system prompts, each a lens before the shared `base`.

    The default lenses are the starter library's.
    """
    lenses = list(read_texts(LIBRARY / "lenses", "lenses").values()) if lenses is None else lenses
    if k < 1 or not lenses or isinstance(lenses, str):
        raise InputError(
            f"compose_strategies needs k of at least 1 (got {k}) and a list of at least one lens."
        )
    return [compose_system({"system": base}, lens_for(lenses, index)) for index in range(k)]


def variant_tag(number: int) -> str:
    return f"[variant {number + 1}]"


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def text_of(message: Message) -> str:
    """The words of a message, whether its content is a string or a list of parts."""
    content = message.get("content") or ""
    return (
        content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    )


def _in_template(example: WorkedExample, texts: Mapping[str, str]) -> WorkedExample:
    """One that lacks the template's fields, as one written by hand does, is sent as it is."""
    template = texts.get("template", "")
    fields = dict(example.fields)
    return (
        replace(example, user=fill(template, fields))
        if template and fields.keys() >= placeholders(template)
        else example
    )


def _under_heading(key: str, text: str) -> str:
    document = read_skill(text, key.partition("/")[2])
    return "\n".join(
        filter(
            None,
            [f"## {kind_of(key).heading}: {document.name}", document.description, document.body],
        )
    )


def _prefixed(message: Message, prefix: str) -> Message:
    content = message["content"]
    joined = (
        paragraphs(prefix, content)
        if isinstance(content, str)
        else [{"type": "text", "text": prefix}, *content]
    )
    return {**message, "content": joined}
