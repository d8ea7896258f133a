"""A sentence in place of examples that are not all sent with every attempt."""

from collections.abc import Mapping

from directives.examples import nearest_count, read_examples
from directives.surfaces import kind_of, placed


def described_examples(texts: Mapping[str, str]) -> dict[str, str]:
    """By surface. Fixed examples that every attempt is sent have no sentence."""
    sentences = {}
    for surface in filter(texts.get, placed("turns")):
        count = nearest_count(surface, texts[surface])
        rows = len(read_examples(texts[surface]))
        when = "on a retry only" if kind_of(surface).needs_retry else "with each task"
        if count:
            sentences[surface] = f"The {count} nearest of {rows:,} stored rows are sent {when}."
        elif kind_of(surface).needs_retry:
            sentences[surface] = f"{rows:,} fixed examples are sent {when}."
    return sentences
