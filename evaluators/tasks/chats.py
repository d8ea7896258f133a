"""A prompt that is a chat. A final assistant turn is its answer, and is never sent."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from directives.compose import Message, paragraphs, text_of
from directives.errors import InputError
from directives.examples import INSTRUCTING_ROLES
from directives.tools import calls_as_text, read_call
from evaluators.tasks.files.cells import as_text, unpacked
from evaluators.tasks.files.headers import fold
from evaluators.tasks.task import to_messages
from evaluators.tasks.turns import read_turns, role_of

# The messages to send, and the final assistant turn if there was one.
Chat = tuple[tuple[Message, ...], str | None]

_CHAT_AS_TEXT = re.compile(
    r"""\s*+(?:\{\s*+["']messages["']\s*+:\s*+)?(?:\[\s*+){1,2}\{\s*+"""
    r"""["'](role|content|from|type|lc|parts|tool_calls|function_call)["']"""
)
# The names of columns and fields, after any dot, that say what they hold.
_HISTORY = re.compile(r"(?:.*[\W_])?history")
_TURNS = re.compile(r"(?:.*[\W_])?(?:turns|messages|contents|history)")
_SYSTEM = re.compile(r"(?:.*\.)?system(?:[ _](?:prompt|message))?")


def read_chat(cells: Mapping[str, Any], appended: str = "") -> Chat | None:
    """The chat that a prompt's cells make, by column. None if they make none.

    Beside other columns a chat is the history, and their words are the user's next turn.
    `appended` joins the last user message.
    """
    turns = _sole_chat(*next(iter(cells.items()))) if len(cells) == 1 else _joined(cells)
    if turns is None:
        return None
    instructions = [at for at, turn in enumerate(turns) if turn["role"] in INSTRUCTING_ROLES]
    if instructions and not any(turn["role"] == "user" for turn in turns):
        # It is all that asks anything.
        turns[instructions[-1]] = {**turns[instructions[-1]], "role": "user"}
    messages = list(to_messages(turns))
    answers = []
    while messages[-1]["role"] == "assistant":
        answers.append(messages.pop())
    if appended:
        at = max(at for at, message in enumerate(messages) if message["role"] == "user")
        messages[at] = _extended(messages[at], appended)
    calling = [answer for answer in answers if answer.get("tool_calls")]
    return tuple(messages), _said((calling or answers)[0]) if answers else None


def refuse_chat_as_text(column: str, cell: Any) -> None:
    """Raises InputError for a cell that `read_chat` left, and that holds a chat all the same."""
    value = unpacked(cell)
    if isinstance(value, Mapping):
        for name, inner in value.items():
            if _TURNS.fullmatch(fold(name)) and _turns(inner):
                raise InputError(
                    f'"{column}" holds a chat beside other fields, and would be sent as JSON '
                    f"text. Name the chat, as in data.prompt={column}.{name}."
                )
    elif isinstance(value, list) and value and _TURNS.fullmatch(fold(column)):
        raise InputError(
            f'"{column}" lists turns that have no roles, and would be sent as JSON text. Give each '
            f'a "role" and a "content", or name one turn, as in data.prompt={column}.0. To send '
            f"the list as text, write {{{{{column}}}}} in a template."
        )


def final_answer_in(cell: Any) -> str | None:
    """The last turn, if it is the assistant's, of a chat or of an object's `messages`."""
    cell = unpacked(cell)
    cell = cell.get("messages") if isinstance(cell, Mapping) and "messages" in cell else cell
    turn = cell[-1] if isinstance(cell, list) and cell else cell
    if not isinstance(turn, Mapping) or role_of(turn) != "assistant":
        return None
    with suppress(InputError):
        return _said(to_messages([{"role": "user", "content": "?"}, *read_turns([turn])])[-1])
    return None


def ends_with(cell: Any, key: str) -> bool:
    """Whether the cell is a chat, in whatever form, whose last turn says `key`."""
    if said := final_answer_in(cell):
        return said.strip() == key.strip()
    match unpacked(cell):
        case [*_, {**before}, {**last}] if not role_of(last) and _has_speakers(before, last):
            return key.strip() in (as_text(value).strip() for value in last.values())
    return False


def _has_speakers(*turns: Mapping[Any, Any]) -> bool:
    return all({"speaker", "author", "sender", "from"} & set(map(fold, turn)) for turn in turns)


def reply_in(output: Any) -> Any:
    """What the model said in a logged response, or `output` itself if that is no response.

    It reads OpenAI's completions and responses, and Anthropic's, Gemini's and LangChain's forms.
    Calls count before any words beside them. A response that says nothing gives None.
    """
    match output:
        case {"choices": [{"message": message}, *_]}:
            return reply_in({"role": "assistant", **message})
        case {"choices": [{"text": str(text)}, *_]} | {"generations": [[{"text": text}, *_], *_]}:
            return text or None
        case {"object": "response", "output": [*items]}:
            said = (reply_in(item) for item in items if item.get("type") == "message")
            calls = [item for item in items if item.get("type") == "function_call"]
            return calls or "\n".join(filter(None, said)) or None
        case {"candidates": [{"content": {"parts": [*parts]}}, *_]}:
            calls = [part for part in parts if part.get("functionCall")]
            said = (part.get("text") or "" for part in parts if not part.get("thought"))
            return calls or "".join(said) or None
        case {"role": "assistant"} | {"type": "ai", "content": _}:
            content = output.get("content")
            if not isinstance(content, list):
                return output.get("tool_calls") or content or None
            blocks = [block for block in content if isinstance(block, Mapping)]
            calls = [block for block in blocks if block.get("type") == "tool_use"]
            return calls or "".join(block.get("text") or "" for block in blocks) or None
        case {"messages": [*_, {"role": "assistant"} | {"type": "ai"} as message]}:
            return reply_in(message)
    return output


def _said(answer: Message) -> str:
    """Its calls, without their ids, or else its words."""
    calls = [call for sent in answer.get("tool_calls", ()) if (call := read_call(sent))]
    return calls_as_text(calls) if calls else text_of(answer)


def _sole_chat(column: str, cell: Any) -> list[Message] | None:
    match unpacked(cell) if _TURNS.fullmatch(fold(column)) else None:
        case [str(words)]:
            return [{"role": "user", "content": words}]
    return _turns(cell)


def _joined(cells: Mapping[str, Any]) -> list[Message] | None:
    """A chat that follows other words is left as text, since they may ask for it to be graded."""
    system = [column for column in cells if _SYSTEM.fullmatch(fold(column))]
    others = [column for column in cells if column not in system]
    for column in [*filter(_HISTORY.fullmatch, others), *others[:1]]:
        history = _turns(cells[column], needs_user=False)
        if history is None and not (unpacked(cells[column]) == [] and _TURNS.fullmatch(column)):
            continue
        opening = _turn("system", [cells[name] for name in system])
        asking = _turn("user", [cells[name] for name in others if name != column])
        return [*opening, *(history or ()), *asking]
    return None


def _turn(role: str, cells: Sequence[Any]) -> list[Message]:
    words = paragraphs(*map(as_text, cells))
    return [{"role": role, "content": words}] if words.strip() else []


def _turns(cell: Any, *, needs_user: bool = True) -> list[Message] | None:
    if isinstance(cell, str) and (opening := _CHAT_AS_TEXT.match(cell)):
        cell = unpacked(cell)
        is_broken = isinstance(cell, str) and re.search("""["']content["']""", cell)
        if is_broken and opening[1] in ("role", "lc"):
            raise InputError(
                "the prompt starts as a list of chat messages, but is not valid JSON. Correct it."
            )
    match cell:
        case {"messages": inner} if len(cell) == 1:
            cell = inner
        case {"lc": _, "kwargs": {"messages": inner}}:
            cell = inner
    match cell:
        case [[{}, *_] as inner]:  # LangChain logs a batch of one chat
            cell = inner
        case [[{} as first, *_], [{}, *_], *_] if role_of(first):
            raise InputError("the prompt is a list of several chats. Give each a row of its own.")
    if not isinstance(cell, list):
        return None
    has_roles = any(isinstance(turn, Mapping) and "role" in turn for turn in cell)
    roles = list(map(role_of, cell))
    is_chat = has_roles or "user" in roles or (not needs_user and bool(roles) and all(roles))
    return read_turns(cell) if is_chat else None


def _extended(message: Message, text: str) -> Message:
    content = message["content"]
    joined = (
        paragraphs(content, text)
        if isinstance(content, str)
        else [*content, {"type": "text", "text": text}]
    )
    return {**message, "content": joined}
