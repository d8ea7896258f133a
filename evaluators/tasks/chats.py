"""A prompt that is a chat. A final assistant turn is its answer, and is never sent."""

import re
from collections.abc import Mapping
from typing import Any

from directives.compose import Message, paragraphs, text_of
from directives.errors import InputError
from directives.examples import INSTRUCTING_ROLES
from evaluators.tasks.files.cells import as_text, unpacked
from evaluators.tasks.task import to_messages

_CHAT_AS_TEXT = re.compile(r"""\s*+(?:\{\s*+["']messages["']\s*+:\s*+)?\[\s*+\{\s*+["'](role|content|from)["']""")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}


def read_chat(cell: Any, appended: str = "") -> tuple[tuple[Message, ...], str | None] | None:
    """The messages to send, and the final assistant turn if any. None if the cell is no chat.

    `appended` joins the last user message.
    """
    turns = _turns(cell)
    if turns is None:
        return None
    roles = [turn.get("role") if isinstance(turn, Mapping) else None for turn in turns]
    if "user" not in roles and (instructions := [at for at, role in enumerate(roles) if role in INSTRUCTING_ROLES]):
        turns[instructions[-1]] = {**turns[instructions[-1]], "role": "user"}  # it is all that asks anything
    messages, answers = list(to_messages(turns)), []
    while messages[-1]["role"] == "assistant":
        answers.append(messages.pop())
    if appended:
        at = max(at for at, message in enumerate(messages) if message["role"] == "user")
        messages[at] = _extended(messages[at], appended)
    return tuple(messages), (text_of(answers[0]) or as_text(answers[0].get("tool_calls"))) if answers else None


def _turns(cell: Any) -> list[Any] | None:
    if isinstance(cell, str) and (opening := _CHAT_AS_TEXT.match(cell)):
        cell = unpacked(cell)
        if isinstance(cell, str) and opening[1] == "role" and re.search("""["']content["']""", cell):
            raise InputError("the prompt starts as a list of chat messages, but is not valid JSON. Correct it.")
    if isinstance(cell, Mapping) and list(cell) == ["messages"]:
        cell = cell["messages"]
    if not isinstance(cell, list):
        return None
    if any(isinstance(turn, Mapping) and "role" in turn for turn in cell):
        return list(cell)
    if all(isinstance(turn, Mapping) and {"from", "value"} <= turn.keys() for turn in cell):
        roles = [_SHAREGPT_ROLES.get(str(turn["from"]), turn["from"]) for turn in cell]
        if "user" in roles:
            return [{"role": role, "content": turn["value"]} for role, turn in zip(roles, cell, strict=True)]
    return None


def _extended(message: Message, text: str) -> Message:
    content = message["content"]
    joined = paragraphs(content, text) if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    return {**message, "content": joined}
