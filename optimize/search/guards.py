"""Reading a reflector's reply, and refusing a text before any call is spent on it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from directives.compose import placeholders
from directives.surfaces import kind_of
from evaluators.models.backend import Reply
from evaluators.models.reasoning import strip_reasoning
from evaluators.tasks.task import Example
from evaluators.workers.trace import render_task

COPIED_WORDS = 12
SHORTEST_SECRET = 4
# An answer or a phrase that more train tasks share is a class or a template, and fair to mention.
MOST_OWNERS = 2
OWNER_SAMPLE = 200

_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})[ \t]*([\w+.#-]*)[ \t]*")


class RefusalError(Exception):
    def __init__(self, kind: str, reason: str, text: str = "") -> None:
        super().__init__(reason)
        self.kind, self.reason, self.text = kind, reason, text


def read_reply(reply: Reply, parent: str) -> str:
    """The new text: the last fenced block that is not the parent again, or else the whole reply."""
    if reply.status == "cut_off":
        raise RefusalError("cut off", "the reply hit reflector.max_tokens", reply.text)
    if reply.status not in ("ok", "empty"):
        raise RefusalError(reply.status, "the reflector gave no usable reply", reply.text)
    text = strip_reasoning(reply.text).replace("\r\n", "\n").strip()
    lines = text.split("\n")
    blocks = list(_blocks(lines))
    new = [block for block in blocks if not _alike(block, parent)]
    if len(new) == len(blocks) > 1 and _FENCE.fullmatch(lines[0]) and _FENCE.fullmatch(lines[-1]):
        text = "\n".join(lines[1:-1]).strip()  # one block that holds an example in bare fences
    elif blocks:
        text = (new or blocks)[-1]
    elif inline := re.search(r"```(.+?)```", text, re.DOTALL):
        text = inline[1].strip()
    elif quoted := re.fullmatch(r'["“]([^"“”]*)["”]', text):
        text = quoted[1].strip()
    if not text:
        raise RefusalError("empty", "the reply held no text")
    return text


class Guards:
    """`labels` are a classifier's classes, which a text may always name."""

    def __init__(self, max_chars: int, fixed: Sequence[str], train: Sequence[Example], labels: Sequence[str] = ()):
        self.max_chars, self.fixed = max_chars, fixed
        self._owners = Counter(_words(example.key.answer) for example in train)
        self._owners.update({_words(label): MOST_OWNERS + 1 for label in labels})
        self._sample = [_all_words(example) for example in train[:OWNER_SAMPLE]]

    def check(self, text: str, parent: str, shown: Sequence[Example] = (), key: str = "system") -> None:
        if _alike(text, parent):
            raise RefusalError("duplicate", "it is its parent again", text)
        for kind, reason in self._faults(text, parent, shown):
            if kind in kind_of(key).guards:
                raise RefusalError(kind, reason, text)

    def _faults(self, text: str, parent: str, shown: Sequence[Example]) -> Iterator[tuple[str, str]]:
        for name in sorted(placeholders(text) ^ placeholders(parent)):
            yield "placeholder", f"it {'invents' if name in placeholders(text) else 'loses'} {{{{{name}}}}}"
        if len(text) > self.max_chars:
            yield "too long", f"{len(text):,} characters is over search.max_chars={self.max_chars}"
        for passage in self.fixed:
            if passage in parent and passage not in text:
                yield "fixed", f"it changes the fixed passage {passage!r:.80}"
        for example in shown:
            if copied := self._copied(_words(text), _words(parent), example):
                yield "copied", f"it copies {copied} of the train task {example.task.id}"

    def _copied(self, text: str, parent: str, example: Example) -> str:
        answer = _words(example.key.answer)
        secret = len(answer.strip()) >= SHORTEST_SECRET and self._owners[answer] <= MOST_OWNERS
        if secret and answer in text and answer not in parent:
            return "the answer"
        source, words = _all_words(example), text.split()
        for start in range(len(words) - COPIED_WORDS + 1):
            span = f" {' '.join(words[start : start + COPIED_WORDS])} "
            if span in source and span not in parent and sum(span in other for other in self._sample) <= MOST_OWNERS:
                return "a long span"
        return ""


def _blocks(lines: Sequence[str]) -> Iterator[str]:
    """Inside a block, a fence with a language opens an example and a bare one closes the innermost."""
    start, outer, depth = 0, "", 0
    for at, line in enumerate(lines):
        fence = _FENCE.fullmatch(line)
        if fence is None:
            continue
        if depth == 0:
            start, outer, depth = at + 1, fence[1], 1
        elif fence[1].startswith(outer):
            depth += 1 if fence[2] else -1
            if depth == 0:
                yield "\n".join(lines[start:at]).strip()
    if depth and (rest := "\n".join(lines[start:]).strip()):
        yield rest  # the model stopped of its own accord without closing the fence


def _alike(first: str, second: str) -> bool:
    return first.split() == second.split()


def _words(text: str) -> str:
    """Padded with spaces, so that `in` matches whole words."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _all_words(example: Example) -> str:
    return _words(f"{render_task(example.task)} {example.key.answer} {' '.join(map(str, example.key.fields.values()))}")
