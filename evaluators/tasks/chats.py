"""A prompt that is a chat. A final assistant turn is its answer, and is never sent."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from directives.compose import Message, paragraphs, text_of
from directives.errors import InputError
from directives.examples import INSTRUCTING_ROLES
from evaluators.tasks.files.cells import as_text, unpacked
from evaluators.tasks.task import ROLES, to_messages

_CHAT_AS_TEXT = re.compile(
    r"""\s*+(?:\{\s*+["']messages["']\s*+:\s*+)?\[\s*+\{\s*+["'](role|content|from|type)["']"""
)
_OTHER_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
_ROLES = {role: role for role in ROLES} | _OTHER_ROLES


def read_chat(cell: Any, appended: str = "") -> tuple[tuple[Message, ...], str | None] | None:
    """The messages to send, and the final assistant turn if any. None if the cell is no chat.

    `appended` joins the last user message.
    """
    turns = _turns(cell)
    if turns is None:
        return None
    roles = [turn.get("role") if isinstance(turn, Mapping) else None for turn in turns]
    if "user" not in roles and (
        instructions := [at for at, role in enumerate(roles) if role in INSTRUCTING_ROLES]
    ):
        turns[instructions[-1]] = {
            **turns[instructions[-1]],
            "role": "user",
        }  # it is all that asks anything
    messages, answers = list(to_messages(turns)), []
    while messages[-1]["role"] == "assistant":
        answers.append(messages.pop())
    if appended:
        at = max(at for at, message in enumerate(messages) if message["role"] == "user")
        messages[at] = _extended(messages[at], appended)
    return tuple(messages), _said(answers[0]) if answers else None


def final_answer_in(cell: Any) -> str | None:
    """The last turn, if it is the assistant's, of a chat or of an object's `messages`."""
    cell = unpacked(cell)
    cell = cell.get("messages") if isinstance(cell, Mapping) and "messages" in cell else cell
    turn = _in_openai_form(cell[-1] if isinstance(cell, list) and cell else cell)
    if not turn or turn["role"] != "assistant":
        return None
    with suppress(InputError):
        return _said(to_messages([{"role": "user", "content": "?"}, turn])[-1])
    return None


def reply_in(output: Any) -> Any:
    """What the model said in a logged response, or `output` itself if that is no response.

    It reads OpenAI's completions and responses, and Anthropic's, Gemini's and LangChain's forms.
    A response that says nothing gives None.
    """
    match output:
        case {"choices": [{"message": message}, *_]}:
            return reply_in({"role": "assistant", **message})
        case {"choices": [{"text": str(text)}, *_]} | {"generations": [[{"text": text}, *_], *_]}:
            return text or None
        case {"object": "response", "output": [*items]}:
            said = (reply_in(item) for item in items if item.get("type") == "message")
            calls = [item for item in items if item.get("type") == "function_call"]
            return "\n".join(filter(None, said)) or calls or None
        case {"candidates": [{"content": {"parts": [*parts]}}, *_]}:
            return (
                "".join(part.get("text") or "" for part in parts if not part.get("thought")) or None
            )
        case {"role": "assistant"} | {"type": "ai", "content": _}:
            content = output.get("content")
            if not isinstance(content, list):
                return content or output.get("tool_calls") or None
            blocks = [block for block in content if isinstance(block, Mapping)]
            calls = [block for block in blocks if block.get("type") == "tool_use"]
            return "".join(block.get("text") or "" for block in blocks) or calls or None
        case {"messages": [*_, {"role": "assistant"} | {"type": "ai"} as message]}:
            return reply_in(message)
    return output


def _said(answer: Message) -> str:
    return text_of(answer) or as_text(answer.get("tool_calls"))


def _turns(cell: Any) -> list[Any] | None:
    if isinstance(cell, str) and (opening := _CHAT_AS_TEXT.match(cell)):
        cell = unpacked(cell)
        if (
            isinstance(cell, str)
            and opening[1] == "role"
            and re.search("""["']content["']""", cell)
        ):
            raise InputError(
                "the prompt starts as a list of chat messages, but is not valid JSON. Correct it."
            )
    if isinstance(cell, Mapping) and list(cell) == ["messages"]:
        cell = cell["messages"]
    if not isinstance(cell, list):
        return None
    turns = [_in_openai_form(turn) for turn in cell]
    has_roles = any(isinstance(turn, Mapping) and "role" in turn for turn in cell)
    if has_roles or any(turn and turn["role"] == "user" for turn in turns):
        return [turn or given for turn, given in zip(turns, cell, strict=True)]
    return None


def _in_openai_form(turn: Any) -> Message | None:
    """Of a turn in that form, or in ShareGPT's, LangChain's or Gemini's. None for anything else."""
    match turn:
        case {"role": role, "parts": [*parts]} if all(
            isinstance(one, Mapping) and "text" in one for one in parts
        ):
            turn = {"content": "".join(as_text(one["text"]) for one in parts)}
        case {"role": role}:
            pass
        case {"from": role, "value": content} | {"type": role, "content": content}:
            turn = {"content": content}
        case {"type": role, "data": {"content": content}}:
            turn = {"content": content}
        case _:
            return None
    return {**turn, "role": known} if (known := _ROLES.get(str(role).lower())) else None


def _extended(message: Message, text: str) -> Message:
    content = message["content"]
    joined = (
        paragraphs(content, text)
        if isinstance(content, str)
        else [*content, {"type": "text", "text": text}]
    )
    return {**message, "content": joined}
