"""Refusing a text before any call is spent on it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from string import Formatter

from directives.compose import placeholders
from directives.surfaces import kind_of
from evaluators.tasks.task import Example
from evaluators.workers.trace import render_task
from optimize.search.proposer import RefusalError

COPIED_WORDS, SHORTEST_PROMPT = 12, 4
SHORTEST_SECRET = 4
# An answer or a phrase that more train tasks share is a class or a template, and fair to mention.
MOST_OWNERS = 2
# A word in this share of the keys belongs to the whole task, as SQL's keywords do.
COMMON_SHARE = 0.02
# A passage of such words is common too, even with this share of others, such as a rarer keyword.
RARE_SHARE = 1 / 6
MOST_QUOTED = 5
COPY_RULE = (
    f"A text is refused if it repeats a train task whole, {COPIED_WORDS} words in a row from "
    "one, or an answer that belongs to one task alone. So make up other names and values for an "
    "illustration. What all answers have in common is free to use: keywords, a schema, "
    "the classes, a format."
)
# Chinese and Japanese have no spaces, so each character counts as a word.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_SLOT = re.compile(r"(?<![{$])\{[^\W\d][\w.]*\}(?!\})|\$\{[^\W\d]\w*\}|\$[a-z_]\w*")


class Guards:
    """Refuses a text that is too long, breaks a placeholder or copies a train task.

    `labels` are a classifier's classes, which a text may always name. `given` are the user's own
    texts. Their words, such as a schema's, belong to no one task.
    """

    def __init__(
        self,
        max_chars: int,
        fixed: Sequence[str],
        train: Sequence[Example],
        labels: Sequence[str] = (),
        given: Sequence[str] = (),
    ):
        self._given = given
        self.max_chars = max_chars
        self.fixed = fixed
        self._train = train
        self._owners = Counter(_words(example.key.answer) for example in train)
        self._owners.update({_words(label): MOST_OWNERS + 1 for label in labels})

    def check(
        self, text: str, parent: str, shown: Sequence[Example] = (), key: str = "system"
    ) -> None:
        """Raise RefusalError if the text cannot be used.

        It may copy no train task, nor the answer of one that its writer was `shown`.
        """
        if alike(text, parent):
            raise RefusalError("duplicate", "it is its parent again", text)
        guards = kind_of(key).guards
        if not guards:
            return
        for kind, reason in self._faults(text, parent, shown):
            if kind in guards:
                raise RefusalError(kind, reason, text)

    def _faults(
        self, text: str, parent: str, shown: Sequence[Example]
    ) -> Iterator[tuple[str, str]]:
        for name in sorted(placeholders(text) ^ placeholders(parent)):
            verb = "invents" if name in placeholders(text) else "loses"
            yield "placeholder", f"it {verb} {{{{{name}}}}}"
        for slot in sorted(slots(parent) - slots(text)):
            yield "format", f"it loses {slot}, which the pipeline fills"
        if (fields := _format_fields(parent)) and _format_fields(text) != fields:
            yield (
                "format",
                "the pipeline fills it by str.format, so invent no {name}, and "
                "double every other brace",
            )
        if len(text) > self.max_chars:
            yield "too long", f"{len(text):,} characters is over search.max_chars={self.max_chars}"
        for passage in self.fixed:
            if passage in parent and passage not in text:
                yield "fixed", f"it changes the fixed passage {passage!r:.80}"
        words, before = _words(text), _words(parent)
        for example in shown:
            if _words(example.key.answer) in words and self._is_secret(example, before):
                yield (
                    "copied",
                    f"it copies the answer {example.key.answer!r:.80} of the train "
                    f"task {example.task.id}",
                )
        spans = (
            span
            for size in range(SHORTEST_PROMPT, COPIED_WORDS + 1)
            for span in _spans(words, size)
        )
        copies = [
            span
            for span in spans
            if 0 < self._span_owners[hash(span)] <= MOST_OWNERS and span not in before
        ]
        if copies:
            yield "copied", f"it copies train tasks: {'; '.join(_to_quote(copies)):.400}"

    def _is_secret(self, example: Example, parent: str) -> bool:
        """Whether to name this task's answer would give it away.

        An answer made of the task's own words and the parent's may well be met in an illustration.
        """
        answer, asked = _words(example.key.answer), _words(render_task(example.task)).split()
        is_rare = len(answer.strip()) >= SHORTEST_SECRET and self._owners[answer] <= MOST_OWNERS
        is_known = {*parent.split(), *asked}.issuperset(answer.split())
        return is_rare and not is_known and not self._is_common(answer.split(), set(asked))

    def _is_common(self, passage: Sequence[str], asked: set[str]) -> bool:
        """Whether a passage of a key could stand in any key. `asked` are its own task's words."""
        if len(passage) < SHORTEST_PROMPT:
            return False
        rare = [word for word in passage if word not in self._common_words]
        return len(rare) <= RARE_SHARE * len(passage) and asked.isdisjoint(rare)

    @cached_property
    def _common_words(self) -> set[str]:
        keys = Counter(word for row in self._train for word in set(_key_words(row)))
        fewest = max(MOST_OWNERS + 1, COMMON_SHARE * len(self._train))
        given = _words(" ".join(self._given)).split()
        return {*given, *(word for word, owners in keys.items() if owners >= fewest)}

    @cached_property
    def _span_owners(self) -> Counter[int]:
        """How many train tasks hold each long span, or are a short prompt, whole."""
        return Counter(hash(span) for row in self._train for span in self._spans_of(row))

    def _spans_of(self, row: Example) -> set[str]:
        asked = _words(render_task(row.task)).split()
        words, vocabulary = [*asked, *_key_words(row)], set(asked)
        spans = {_words(row.task.prompt).strip()}
        for start in range(len(words) - COPIED_WORDS + 1):
            passage = words[start : start + COPIED_WORDS]
            if start < len(asked) or not self._is_common(passage, vocabulary):
                spans.add(" ".join(passage))
        return spans


def _to_quote(spans: Sequence[str]) -> list[str]:
    """The first few, without those that are the one before, moved on by a word."""
    return [
        span for before, span in pairwise(["", *spans]) if before.split()[1:] != span.split()[:-1]
    ][:MOST_QUOTED]


def alike(first: str, second: str) -> bool:
    return first.split() == second.split()


def slots(text: str) -> set[str]:
    """What a pipeline may fill by itself: `{name}`, `${name}` or `$name`."""
    return set(_SLOT.findall(text))


def _format_fields(text: str) -> set[str] | None:
    """None if `str.format` could not fill it by name."""
    try:
        fields = {name for _, name, _, _ in Formatter().parse(text) if name is not None}
    except ValueError:
        return None
    return fields if all(re.fullmatch(r"[^\W\d][\w.\[\]]*", name) for name in fields) else None


def _spans(text: str, size: int) -> Iterator[str]:
    words = text.split()
    return (" ".join(words[start : start + size]) for start in range(len(words) - size + 1))


def _words(text: str) -> str:
    """Padded with spaces, so that `in` matches whole words."""
    return " ".join(["", *_WORD.findall(text.casefold()), ""])


def _key_words(example: Example) -> list[str]:
    hidden = " ".join(map(str, example.key.fields.values()))
    return _words(f"{example.key.answer} {hidden}").split()
