"""Reading a chat completion, in the many ways that servers write one."""

import json
from collections.abc import Mapping
from typing import Any

from directives.wire.call import CONTENT_BLOCKS, RESPONSE_ITEMS, as_object
from evaluators.models.backend import Reply, Request, Status, ToolCall, estimate_tokens
from evaluators.models.reasoning import strip_reasoning
from evaluators.models.usage import Usage

# Providers refuse the next turn of a tool loop unless these come back as they were sent.
_CARRIED = (
    *("extra_content", "reasoning_content", "reasoning_details"),
    *(RESPONSE_ITEMS, CONTENT_BLOCKS),
)


def nested_error(completion: Mapping[str, Any]) -> Any:
    """An error that lies inside the reply, or None."""
    choice = _first_choice(completion)
    return choice.get("error") or ({} if choice.get("finish_reason") == "error" else None)


def read_reply(completion: Mapping[str, Any], request: Request) -> Reply | None:
    """None if the completion holds no reply."""
    choice = _first_choice(completion)
    ending = choice.get("finish_reason")
    if not isinstance(choice.get("message"), dict) and ending != "content_filter":
        return None
    message = as_object(choice.get("message"))
    content = _text(message.get("content"))
    refusal = _text(message.get("refusal")) or _parts(message.get("content"), "refusal")
    text = strip_reasoning(content) or refusal
    listed = message["tool_calls"] if isinstance(message.get("tool_calls"), list) else []
    calls = tuple(map(_tool_call, listed))
    status = _status(ending, refused=bool(refusal), answered=bool(text.strip() or calls))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    written = [content, refusal, reasoning, *(call.name + call.arguments for call in calls)]
    carried = _carried(message) if request.tools else {}
    carried_by_calls = [_carried(as_object(entry)) for entry in listed]
    if any(carried_by_calls):
        carried["tool_calls"] = carried_by_calls
    counts = as_object(completion.get("usage"))
    usage = _usage(counts, request, written)
    return Reply(text, usage, status, calls, carried=carried, billed_usd=_cost(counts))


def _carried(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: fields[key] for key in _CARRIED if fields.get(key) is not None}


def _first_choice(document: Mapping[str, Any]) -> dict[str, Any]:
    choices = document.get("choices")
    return as_object(choices[0]) if isinstance(choices, list) and choices else {}


def _tool_call(entry: Any) -> ToolCall:
    function = as_object(as_object(entry).get("function"))
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
    return ToolCall(
        str(as_object(entry).get("id") or ""), str(function.get("name") or ""), arguments
    )


def _status(finish_reason: Any, *, refused: bool, answered: bool) -> Status:
    if refused or finish_reason in ("content_filter", "refusal"):
        return "refused"
    if finish_reason in ("length", "max_tokens", "model_length"):
        return "cut_off"
    if finish_reason == "malformed":
        return "malformed"
    return "ok" if answered else "empty"


def _usage(counts: Mapping[str, Any], request: Request, written: list[str]) -> Usage:
    prompt, completion, total = (
        _count(counts.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    if prompt and total > prompt:
        # Some gateways leave reasoning out of the completion count.
        completion = max(completion, total - prompt)
    completion = max(
        completion,
        _count(as_object(counts.get("completion_tokens_details")).get("reasoning_tokens")),
    )
    # No prompt is free, nor is any text, so a zero is a count that the server does not keep.
    estimated = not prompt or (not completion and any(written))
    prompt = prompt or request.estimate_prompt_tokens()
    completion = completion or sum(map(estimate_tokens, written))
    details = as_object(counts.get("prompt_tokens_details"))
    read = (
        details.get("cached_tokens")
        or counts.get("prompt_cache_hit_tokens")
        or counts.get("cached_tokens")
    )
    cached = min(_count(read), prompt)
    stored = min(_count(details.get("cache_write_tokens")), prompt - cached)
    return Usage(
        1, prompt, completion, cached, estimated_calls=int(estimated), cache_write_tokens=stored
    )


def _cost(counts: Mapping[str, Any]) -> float | None:
    """With the user's own key at the provider, OpenRouter's `cost` is only its fee."""
    parts = [counts.get("cost")]
    if counts.get("is_byok"):
        parts.append(as_object(counts.get("cost_details")).get("upstream_inference_cost"))
    amounts = [float(part) for part in parts if isinstance(part, int | float) and 0 <= part < 1e6]
    return sum(amounts) if len(amounts) == len(parts) else None


def _count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 <= value < 1e12 else 0


def _text(content: Any) -> str:
    return content if isinstance(content, str) else _parts(content, "text")


def _parts(content: Any, kind: str) -> str:
    """The parts of one kind, joined. Other kinds, such as reasoning and images, are left out."""
    if isinstance(content, list):
        listed = content
    elif isinstance(content, dict):
        listed = [content]
    else:
        listed = []
    parts = ({"text": part} if isinstance(part, str) else as_object(part) for part in listed)
    texts = (part.get(kind) for part in parts if part.get("type", kind) in (kind, f"output_{kind}"))
    return "".join(text for text in texts if isinstance(text, str))
