"""The wire format of OpenAI's Chat Completions, as the many servers that imitate it write it."""

import json
from collections.abc import Mapping
from typing import Any

from evaluators.models.backend import Reply, Request, Status, ToolCall, estimate_tokens
from evaluators.models.config import ModelConfig
from evaluators.models.reasoning import strip_reasoning
from evaluators.models.transport import as_object
from evaluators.models.usage import Usage


class ChatCompletions:
    path = "/chat/completions"
    reply_name = "chat completion"
    # max_tokens comes first because Ollama silently ignores its successor.
    optional_fields: Mapping[str, str] = {"max_tokens": "max_completion_tokens", "temperature": "", "seed": ""}

    def fields(self, request: Request, config: ModelConfig) -> dict[str, Any]:
        return {
            "model": config.name,
            "messages": [dict(message) for message in request.messages],
            "temperature": request.temperature,
            "max_tokens": request.max_tokens,
            **config.params,
            **({"tools": [dict(tool) for tool in request.tools]} if request.tools else {}),
        }

    def nested_error(self, document: Mapping[str, Any]) -> Any:
        choice = _first_choice(document)
        return choice.get("error") or ({} if choice.get("finish_reason") == "error" else None)

    def reply(self, document: Mapping[str, Any], request: Request) -> Reply | None:
        choice = _first_choice(document)
        if not isinstance(choice.get("message"), dict) and choice.get("finish_reason") != "content_filter":
            return None
        message = as_object(choice.get("message"))
        content = _text(message.get("content"))
        refusal = _text(message.get("refusal")) or _parts(message.get("content"), "refusal")
        text = strip_reasoning(content) or refusal
        calls = tuple(map(_tool_call, listed)) if isinstance(listed := message.get("tool_calls"), list) else ()
        status = _status(choice.get("finish_reason"), refused=bool(refusal), answered=bool(text.strip() or calls))
        reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
        written = [content, refusal, reasoning, *(call.name + call.arguments for call in calls)]
        return Reply(text, _usage(as_object(document.get("usage")), request, written), status, calls)


def _first_choice(document: Mapping[str, Any]) -> dict[str, Any]:
    choices = document.get("choices")
    return as_object(choices[0]) if isinstance(choices, list) and choices else {}


def _tool_call(entry: Any) -> ToolCall:
    function = as_object(as_object(entry).get("function"))
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
    return ToolCall(str(as_object(entry).get("id") or ""), str(function.get("name") or ""), arguments)


def _status(finish_reason: Any, *, refused: bool, answered: bool) -> Status:
    if refused or finish_reason in ("content_filter", "refusal"):
        return "refused"
    if finish_reason in ("length", "max_tokens", "model_length"):
        return "cut_off"
    return "ok" if answered else "empty"


def _usage(counts: Mapping[str, Any], request: Request, written: list[str]) -> Usage:
    prompt, completion, total = (_count(counts.get(f"{part}_tokens")) for part in ("prompt", "completion", "total"))
    if prompt and total > prompt:
        completion = max(completion, total - prompt)  # some gateways leave reasoning out of the completion count
    completion = max(completion, _count(as_object(counts.get("completion_tokens_details")).get("reasoning_tokens")))
    # No prompt is free, nor is any text, so a zero stands for a count that the server does not keep.
    estimated = not prompt or (not completion and any(written))
    prompt = prompt or request.estimate_prompt_tokens()
    completion = completion or sum(map(estimate_tokens, written))
    details = as_object(counts.get("prompt_tokens_details"))
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    return Usage(1, prompt, completion, min(_count(cached), prompt), estimated_calls=int(estimated))


def _count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 <= value < 1e12 else 0


def _text(content: Any) -> str:
    return content if isinstance(content, str) else _parts(content, "text")


def _parts(content: Any, kind: str) -> str:
    """The parts of one kind, joined. Other kinds, such as reasoning and images, are left out."""
    listed = content if isinstance(content, list) else [content] if isinstance(content, dict) else []
    parts = ({"text": part} if isinstance(part, str) else as_object(part) for part in listed)
    texts = (part.get(kind) for part in parts if part.get("type", kind) in (kind, f"output_{kind}"))
    return "".join(text for text in texts if isinstance(text, str))
