"""The start of a request that no task changes, which a provider's cache can serve."""

from collections.abc import Mapping, Sequence

from directives.compose import (
    Message,
    Retry,
    columns_named,
    compose_opening,
    pooled_surfaces,
    text_of,
)

_TASK = "\0"  # stands for whatever a task fills in


def stable_length(
    texts: Mapping[str, str], opening: Sequence[Message], lens: str = "", retry: Retry | None = None
) -> int:
    """How many characters at the start of `opening` come from `texts` alone."""
    length = 0
    for message, pattern in zip(opening, _for_any_task(texts, lens, retry), strict=False):
        text = text_of(message)
        fixed, varies, _ = text_of(pattern).partition(_TASK)
        if message["role"] != pattern["role"] or not text.startswith(fixed):
            break
        length += len(fixed)
        if varies or text != fixed:
            break
    return length


def _for_any_task(texts: Mapping[str, str], lens: str, retry: Retry | None) -> list[Message]:
    """The opening up to where it varies. A pool's examples do, and so does a check's feedback."""
    fields = dict.fromkeys(columns_named(texts), _TASK)
    unvarying = {**texts, **dict.fromkeys(pooled_surfaces(texts), "")}
    task = [{"role": "user", "content": _TASK}]
    return compose_opening(unvarying, task, fields, lens, retry=retry and Retry(retry.system))
