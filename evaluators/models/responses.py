"""The wire format of OpenAI's Responses API, translated from and to the chat format. The server stores nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from directives.compose import text_of
from evaluators.models.backend import Reply, Request
from evaluators.models.chat_completions import RESPONSE_ITEMS, ChatCompletions
from evaluators.models.config import ModelConfig
from evaluators.models.transport import as_object


class Responses:
    path = "/responses"
    reply_name = "response"
    optional_fields: Mapping[str, str] = {"temperature": "", "seed": "", "include": ""}

    def fields(self, request: Request, config: ModelConfig) -> dict[str, Any]:
        # Unlike in the chat format, a tool is strict unless it says otherwise, which makes every argument required.
        tools = [
            {"type": "function", "strict": False, "parameters": None, **one["function"]}
            for one in request.tools
        ]
        return {
            "model": config.name,
            "input": [item for message in request.messages for item in _items(message)],
            **({} if request.temperature is None else {"temperature": request.temperature}),
            "max_output_tokens": request.max_tokens,
            "store": False,
            **_params(config.request_params),
            **({"tools": tools, "include": ["reasoning.encrypted_content"]} if tools else {}),
        }

    def nested_error(self, document: Mapping[str, Any]) -> Any:
        return {} if document.get("status") in ("failed", "cancelled") else None

    def reply(self, document: Mapping[str, Any], request: Request) -> Reply | None:
        if not isinstance(document.get("output"), list):
            return None
        items = list(map(as_object, document["output"]))
        reply = ChatCompletions().reply(_as_completion(document, items), request)
        # Reasoning that is not stored can only come back encrypted, and then with the items that followed it.
        if reply and reply.tool_calls and any(item.get("encrypted_content") for item in items):
            return replace(reply, carried={RESPONSE_ITEMS: items})
        return reply


def _params(given: Mapping[str, Any]) -> dict[str, Any]:
    """Settings written for the chat format move to where this API takes them."""
    params = dict(given)
    if shape := as_object(params.pop("response_format", None)):
        flat = {"type": shape.get("type"), **as_object(shape.get("json_schema"))}
        params["text"] = {**as_object(params.get("text")), "format": flat}
    for name, section, key in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
    ):
        if name in params:
            params[section] = {**as_object(params.get(section)), key: params.pop(name)}
    if named := as_object(as_object(params.get("tool_choice")).get("function")):
        params["tool_choice"] = {"type": "function", **named}
    return params


def _items(message: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    role, content = message["role"], message.get("content")
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    if role == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": text_of(message),
        }
    elif RESPONSE_ITEMS in message:
        # The message's own calls go in their places, since a malformed one has a stand-in there.
        remaining = iter(calls)
        for item in message[RESPONSE_ITEMS]:
            yield item | next(remaining) if item.get("type") == "function_call" else item
    else:
        if isinstance(content, list) and role != "assistant":
            yield {"role": role, "content": list(map(_part, content))}
        elif content or not calls:
            yield {"role": role, "content": text_of(message)}
        yield from calls


def _part(part: Mapping[str, Any]) -> dict[str, Any]:
    match part:
        case {"text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return dict(part)


def _as_completion(document: Mapping[str, Any], items: list[dict[str, Any]]) -> dict[str, Any]:
    said = [
        item
        for item in items
        if item.get("type") == "message" and isinstance(item.get("content"), list)
    ]
    answers = [item for item in said if item.get("phase") != "commentary"] or said
    message = {
        "content": [part for item in answers for part in item["content"]],
        "tool_calls": [
            {"id": item.get("call_id"), "function": item}
            for item in items
            if item.get("type") == "function_call"
        ],
    }
    ending = "stop"
    if document.get("status") == "incomplete":
        filtered = as_object(document.get("incomplete_details")).get("reason") == "content_filter"
        ending = "content_filter" if filtered else "length"
    usage = {
        key.replace("input_", "prompt_").replace("output_", "completion_"): value
        for key, value in as_object(document.get("usage")).items()
    }
    return {"choices": [{"message": message, "finish_reason": ending}], "usage": usage}
