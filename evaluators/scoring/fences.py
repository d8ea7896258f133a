"""Fenced blocks in a reply, and the source code that it holds."""

import re
from typing import NamedTuple

from evaluators.models.reasoning import strip_reasoning
from evaluators.scoring.python_blocks import joined, only_tries_out

# Looser than CommonMark, because models open a fence after a sentence and close it on the last line
# of code.
_OPENING = re.compile(
    r"(?:(?<!`)(`{3,}+)|^[ \t]*+(~{3,}+))[ \t]*+([\w+#.-]*+)(?:[ :][^`]{0,80})?\s*+$"
)
_DEFINITION = re.compile(
    r"^(?:async |export |pub )?(?:def|class|function|module|fn|func) ", re.MULTILINE
)
_NOT_SOURCE = {
    "text",
    "txt",
    "plaintext",
    "output",
    "console",
    "pycon",
    "bash",
    "sh",
    "shell",
    "json",
}


class Block(NamedTuple):
    language: str
    body: str


def fenced_blocks(text: str) -> list[Block]:
    """The blocks that have content, in order. One that is never closed runs to the end."""
    if "```" not in text and "~~~" not in text:
        return []
    blocks = []
    lines = iter(text.replace("\r\n", "\n").split("\n"))
    for line in lines:
        opening = _OPENING.search(line)
        if not opening or "```" in line[: opening.start()]:
            continue
        fence = opening[1] or opening[2]
        indent = _indent(line)
        body = []
        for inner in lines:
            last = inner.rstrip()
            if last.endswith(fence) and _indent(inner) < indent + 4 + len(
                last.strip(" " + fence[0])
            ):
                body.append(last.rstrip(fence[0])[min(indent, _indent(inner)) :])
                break
            body.append(inner[min(indent, _indent(inner)) :])
        if content := _trimmed("\n".join(body)):
            blocks.append(Block(opening[3].lower(), content))
    return blocks


def extract_code(text: str) -> str:
    """The source code in a reply, fenced or bare, with its indentation.

    Among several blocks it is the last that defines something, since a correction follows its
    draft; else the longest. In Python, blocks of tests are passed over, and what the other blocks
    define is kept.
    """
    text = strip_reasoning(text).replace("\r\n", "\n")
    blocks = fenced_blocks(text)
    if not blocks:
        inline = re.fullmatch(r"(`++)([^`]*+)\1", text.strip())
        return inline[2].strip() if inline else _trimmed(text.rstrip().removesuffix("```"))
    sources = [block.body for block in blocks if block.language not in _NOT_SOURCE] or [
        block.body for block in blocks
    ]
    defining = [body for body in sources if _DEFINITION.search(body)]
    if not defining:
        return max(sources, key=len)
    return joined(
        ([body for body in defining if not only_tries_out(body, defining)] or defining)[-1], sources
    )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _trimmed(code: str) -> str:
    """Without blank lines at either end."""
    margin = len(code) - len(code.lstrip())
    return code[code.rfind("\n", 0, margin) + 1 :].rstrip()
