"""Refusing a text before any call is spent on it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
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
_SLOT = re.compile(r"(?<![{$])\{[^\W\d][\w.]*\}(?!\})|\$\{[^\W\d]\w*\}|\$[a-z_]\w*")


class Guards:
    """`labels` are a classifier's classes, which a text may always name."""

    def __init__(
        self,
        max_chars: int,
        fixed: Sequence[str],
        train: Sequence[Example],
        labels: Sequence[str] = (),
    ):
        self.max_chars, self.fixed, self._train = max_chars, fixed, train
        self._owners = Counter(_words(example.key.answer) for example in train)
        self._owners.update({_words(label): MOST_OWNERS + 1 for label in labels})

    def check(
        self, text: str, parent: str, shown: Sequence[Example] = (), key: str = "system"
    ) -> None:
        """No train task may be copied, and no answer of those that the text was written to mend, which are `shown`."""
        if alike(text, parent):
            raise RefusalError("duplicate", "it is its parent again", text)
        for kind, reason in self._faults(text, parent, shown) if kind_of(key).guards else ():
            if kind in kind_of(key).guards:
                raise RefusalError(kind, reason, text)

    def _faults(
        self, text: str, parent: str, shown: Sequence[Example]
    ) -> Iterator[tuple[str, str]]:
        for name in sorted(placeholders(text) ^ placeholders(parent)):
            yield (
                "placeholder",
                f"it {'invents' if name in placeholders(text) else 'loses'} {{{{{name}}}}}",
            )
        for slot in sorted(slots(parent) - slots(text)):
            yield "format", f"it loses {slot}, which the pipeline fills"
        if (fields := _format_fields(parent)) and _format_fields(text) != fields:
            yield (
                "format",
                "the pipeline fills it by str.format, so invent no {name}, and double every other brace",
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
                    f"it copies the answer {example.key.answer!r:.80} of the train task {example.task.id}",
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
            yield "copied", f"it copies train tasks: {'; '.join(copies):.400}"

    def _is_secret(self, example: Example, parent: str) -> bool:
        """An answer that is made of the task's own words and the text's may well be met in an illustration."""
        answer, known = (
            _words(example.key.answer),
            {*parent.split(), *_words(render_task(example.task)).split()},
        )
        is_rare = len(answer.strip()) >= SHORTEST_SECRET and self._owners[answer] <= MOST_OWNERS
        return is_rare and not known.issuperset(answer.split())

    @cached_property
    def _span_owners(self) -> Counter[int]:
        """How many train tasks hold each long span, or are a short prompt, whole."""
        owned = (
            {_words(one.task.prompt).strip(), *_spans(_all_words(one), COPIED_WORDS)}
            for one in self._train
        )
        return Counter(hash(span) for spans in owned for span in spans)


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
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _all_words(example: Example) -> str:
    return _words(
        f"{render_task(example.task)} {example.key.answer} {' '.join(map(str, example.key.fields.values()))}"
    )
