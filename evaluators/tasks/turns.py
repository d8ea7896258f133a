"""The turns of a logged chat, in OpenAI's chat form and with only the fields that it knows.

It reads that form and its older one, and those of the Responses API, Anthropic, Gemini, ShareGPT
and LangChain.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from directives.compose import Message
from directives.errors import InputError
from directives.tools import read_call
from evaluators.tasks.files.cells import as_text, unpacked
from evaluators.tasks.task import ROLES

_ROLES = {
    **{role: role for role in ROLES},
    "human": "user",
    **dict.fromkeys(("gpt", "ai", "model", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("function", "observation", "function_response", "tool_response"), "tool"),
}
_CALLING_ROLES = ("function_call", "tool_call")
# Endpoints that think before a call refuse a history that lacks these.
_KEPT_WITH_CALLS = ("reasoning_content", "reasoning_details", "extra_content")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_TEXTS = ("input_text", "output_text")


def role_of(turn: Any) -> str | None:
    """None for what is no turn in a known form."""
    return _ROLES.get(_opened(turn)[0])


def read_turns(turns: Sequence[Any]) -> list[Message]:
    """Raises InputError that names a turn which cannot be read."""
    messages: list[dict[str, Any]] = []
    for number, turn in enumerate(turns, 1):
        if isinstance(turn, Mapping) and turn.get("type") == "reasoning":
            continue
        try:
            for message in _messages(turn):
                _append(messages, message)
        except InputError as error:
            raise InputError(f"turn {number} of the chat {error}") from error
    return list(messages)


def _opened(turn: Any) -> tuple[str, Mapping[str, Any]]:
    """The role as it is written, and the turn's fields without any wrapping."""
    fields: Any
    match turn:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": {**fields}}:
            role = fields.get("role") or kind.removesuffix("Chunk").removesuffix("Message")
        case {"role": role, **fields}:
            pass
        case {"from": role, "value": content, **fields}:
            fields["content"] = content
        case {"type": "function_call", "name": _}:
            role = "assistant"
            fields = {"tool_calls": [turn]}
        case {"type": "function_call_output", "output": content}:
            role = "tool"
            fields = {"content": content, "tool_call_id": turn.get("call_id")}
        case {"type": role, "content": _}:
            fields = turn
        case {"type": role, "data": {"content": _} as fields}:
            role = fields.get("role") or role
        case [str(role), str(content)]:
            fields = {"content": content}
        case _:
            return "", {}
    return str(role).lower(), fields


def _messages(turn: Any) -> list[dict[str, Any]]:
    """Several where one turn holds the results of calls."""
    written, fields = _opened(turn)
    if written not in _ROLES:
        form = f'has the role "{written}"' if written else f"is in an unknown form, {turn!r:.60}"
        raise InputError(
            f'{form}: each chat message needs a "content" and a "role" ({", ".join(ROLES)}). '
            "Fix the list."
        )
    role = _ROLES[written]
    content = fields.get("content")
    calls = _calls_beside(fields)
    results: list[Any] = []
    if written in _CALLING_ROLES:
        content, calls = None, _listed(content)
    elif isinstance(fields.get("parts"), list):
        parts, calls, results = _sorted_parts(fields["parts"])
        content = "".join(as_text(part["text"]) for part in _only_words(parts))
    elif role == "tool":
        content = content if _is_words(content) else as_text(content)
    elif isinstance(content, list):
        parts, in_content, results = _sorted_parts(content)
        calls = calls or in_content
        content = parts if parts or not calls else None

    message = {"role": role, "content": content}
    if calls:
        message["tool_calls"] = list(map(_as_sent, calls))
        message |= {name: fields[name] for name in _KEPT_WITH_CALLS if fields.get(name)}
    elif content is None and role == "assistant" and "content" in fields:
        message["content"] = fields.get("refusal") or ""
    if role == "tool":
        message["tool_call_id"] = fields.get("tool_call_id")
    if fields.get("name") and "role" in turn:
        message["name"] = fields["name"]
    return [*results, message] if content or not results else results


def _calls_beside(fields: Mapping[str, Any]) -> list[Any]:
    for holder in (fields, fields.get("additional_kwargs")):
        for name in ("tool_calls", "function_call"):
            if isinstance(holder, Mapping) and (calls := _listed(holder.get(name))):
                return calls
    return []


def _listed(given: Any) -> list[Any]:
    given = unpacked(given)
    if isinstance(given, list):
        return given
    return [given] if given else []


def _is_words(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, Mapping) and "text" in part for part in content or [None]
    )


def _sorted_parts(parts: Sequence[Any]) -> tuple[list[Any], list[Any], list[dict[str, Any]]]:
    """What is said or shown, the calls, and a message for each result. Thoughts are left out."""
    said = []
    calls = []
    results = []
    for part in parts:
        match part:
            case {"type": "tool_use" | "tool_call"} | {"functionCall": {}} | {"function_call": {}}:
                calls.append(part)
            case {"type": "tool_result"}:
                results.append(_result(part.get("content"), part.get("tool_use_id")))
            case {"functionResponse": {**result}} | {"function_response": {**result}}:
                results.append(_result(result.get("response"), result.get("id")))
            case {"toolUse": _} | {"toolResult": _} | {"type": "tool-call" | "tool-result"}:
                raise InputError(
                    "holds a tool's call or result in Bedrock's or the AI SDK's form. Write it "
                    'as OpenAI does, with "tool_calls" and the role "tool".'
                )
            case {"thought": True}:
                pass
            case {"type": kind, "text": text} if kind in _TEXTS:
                said.append({"type": "text", "text": text})
            case _ if not (isinstance(part, Mapping) and part.get("type") in _THOUGHTS):
                said.append(part)
    return said, calls, results


def _only_words(parts: list[Any]) -> list[Any]:
    if parts and not _is_words(parts):
        raise InputError(
            'has "parts" that are neither text nor calls. Write its "content" as OpenAI does.'
        )
    return parts


def _result(content: Any, call_id: Any) -> dict[str, Any]:
    content = content if _is_words(content) else as_text(content)
    return {"role": "tool", "content": content, "tool_call_id": call_id}


def _as_sent(record: Any) -> dict[str, Any]:
    call = read_call(record)
    if call is None:
        raise InputError(
            f'holds a call in an unknown form, {record!r:.60}. Give it a "name" and "arguments".'
        )
    sent = call.as_sent()
    if isinstance(function := record.get("function"), Mapping):
        written = function.get("arguments")
        sent["function"] |= {"arguments": written} if written and isinstance(written, str) else {}
    return sent | {name: record[name] for name in _KEPT_WITH_CALLS if record.get(name)}


def _append(messages: list[dict[str, Any]], message: dict[str, Any]) -> None:
    """Calls that were logged one by one join one turn. Calls and results that lack ids get them."""
    earlier = [call for turn in messages for call in turn.get("tool_calls", ())]
    for number, call in enumerate(message.get("tool_calls", ()), len(earlier) + 1):
        call["id"] = call["id"] or f"call{number:05}"  # Mistral takes nine letters or digits
    if message["role"] == "tool" and not message["tool_call_id"]:
        answered = {turn.get("tool_call_id") for turn in messages}
        waiting = [call["id"] for call in earlier if call["id"] not in answered]
        if not waiting:
            raise InputError(
                'is a tool\'s result, and no call comes before it. Put the call in "tool_calls" '
                "of the assistant's turn, or make this a user's turn."
            )
        message["tool_call_id"] = waiting[0]
    if messages and "tool_calls" in messages[-1] and "tool_calls" in message:
        messages[-1]["tool_calls"] += message["tool_calls"]
    else:
        messages.append(message)
