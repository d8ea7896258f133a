"""Reading a reflector's reply: a whole text in a fence, or edits to the old one."""

import re
from collections.abc import Iterator, Sequence

from evaluators.models.backend import Reply
from evaluators.models.reasoning import strip_reasoning
from optimize.search.guards import alike
from optimize.search.proposer import MisdirectedError, RefusalError

MOST_EDITS = 4
EDIT_FORM = (
    "<<<<<<< FIND\nwords that stand once in the text\n=======\n"
    "what takes their place\n>>>>>>> REPLACE"
)

_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})[ \t]*([\w+.#-]*)[ \t]*")
_FAULT = re.compile(r"^[\s*`\"]*FAULT:[\s*`\"<]*([\w./-]*\w)", re.MULTILINE)
_EDIT_MARK = re.compile(r"^ *<{5,} *(?:FIND|SEARCH) *$", re.MULTILINE)
_EDIT = re.compile(
    rf"{_EDIT_MARK.pattern}(.*?)^ *={{5,}} *$(.*?)^ *>{{5,}}", re.MULTILINE | re.DOTALL
)


def fence_for(text: str) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])


def fenced(text: str) -> str:
    return f"{fence_for(text)}\n{text}\n{fence_for(text)}"


def raise_if_redirected(reply: Reply, suspects: Sequence[str]) -> None:
    """Raises if the reply names another text to change, and offers none of its own."""
    said = strip_reasoning(reply.text)
    named = _FAULT.findall(said)
    if (
        not named
        or _EDIT_MARK.search(said)
        or any(not _FAULT.match(block) for block in _blocks(said.split("\n")))
    ):
        return
    if named[-1] not in suspects:
        raise RefusalError(
            "malformed", f'"{named[-1]}" is not a text that you may name now', reply.text
        )
    raise MisdirectedError(named[-1])


def read_reply(reply: Reply, parent: str) -> str:
    """Find the new text in a reply.

    It is the parent with any edits made, or the last fenced block that is not the parent, or else
    the whole reply.
    """
    if reply.status == "cut_off":
        raise RefusalError("cut off", "the reply hit reflector.max_tokens", reply.text)
    if reply.status not in ("ok", "empty"):
        raise RefusalError(reply.status, "the reflector gave no usable reply", reply.text)
    text = strip_reasoning(reply.text).replace("\r\n", "\n").strip()
    if _EDIT_MARK.search(text) and not _EDIT_MARK.search(parent):
        return _edited(parent, text)
    lines = text.split("\n")
    blocks = list(_blocks(lines))
    new = [block for block in blocks if not alike(block, parent)]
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


def _edited(text: str, reply: str) -> str:
    edits = _EDIT.findall(reply)
    if len(edits) != len(_EDIT_MARK.findall(reply)):
        raise RefusalError("malformed", "an edit lacks its ======= or its >>>>>>> line", reply)
    if len(edits) > MOST_EDITS:
        raise RefusalError(
            "malformed", f"it makes {len(edits)} edits, and the limit is {MOST_EDITS}", reply
        )
    for old, new in edits:
        if not old.strip():
            text = f"{text}\n{new.strip(chr(10))}"
            continue
        found = list(re.finditer(r"\s+".join(map(re.escape, old.split())), text))
        if len(found) != 1:
            reason = (
                f"{old.strip()!r:.80} stands {len(found)} times in the text, and "
                "an edit needs it once"
            )
            raise RefusalError("malformed", reason, reply)
        text = f"{text[: found[0].start()]}{new.strip()}{text[found[0].end() :]}"
    if not text.strip():
        raise RefusalError("empty", "the edits leave no text", reply)
    return text.strip()


def _blocks(lines: Sequence[str]) -> Iterator[str]:
    """Yield the fenced blocks.

    Inside a block, a fence with a language opens an example and a bare one closes the innermost.
    """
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
