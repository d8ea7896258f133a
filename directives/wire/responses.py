"""OpenAI's Responses API. The server is asked to store nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

from directives.compose import text_of
from directives.wire.call import RESPONSE_ITEMS, Call, as_object

PATH = "/responses"
REPLY_NAME = "response"
HEADERS: dict[str, str] = {}
SDK_FIELDS = {
    *("model", "input", "max_output_tokens", "temperature", "top_p", "text", "reasoning"),
    *("store", "include", "tools", "tool_choice"),
}


def request(call: Call) -> dict[str, Any]:
    # Here an assistant's text is output, which cannot carry a mark.
    messages = call.marked_messages("responses", on_assistant=False)
    body = {
        "model": call.name,
        "input": [item for message in messages for item in _items(message)],
        "store": False,
        **_params(call.settings),
    }
    if call.max_tokens:
        body["max_output_tokens"] = call.max_tokens
    if call.tools:
        # Here a tool is strict unless it says otherwise, which makes every argument required.
        body["tools"] = [
            {"type": "function", "strict": False, "parameters": None, **tool["function"]}
            for tool in call.tools
        ]
        if "include" not in call.refused:
            body["include"] = ["reasoning.encrypted_content"]
    return body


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
    role = message["role"]
    content = message.get("content")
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
        # The message's calls go in their places, since a malformed one has a stand-in there.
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
            mark = {key: part[key] for key in part if key == "prompt_cache_breakpoint"}
            return {"type": "input_text", "text": text, **mark}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return dict(part)


def as_completion(document: Mapping[str, Any]) -> Mapping[str, Any]:
    if document.get("status") in ("failed", "cancelled"):
        return {"choices": [{"finish_reason": "error"}]}
    if not isinstance(document.get("output"), list):
        return {}
    items = list(map(as_object, document["output"]))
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
    # Reasoning that is not stored can only come back encrypted, with the items that followed it.
    if message["tool_calls"] and any(item.get("encrypted_content") for item in items):
        message[RESPONSE_ITEMS] = items
    ending = "stop"
    if document.get("status") == "incomplete":
        filtered = as_object(document.get("incomplete_details")).get("reason") == "content_filter"
        ending = "content_filter" if filtered else "length"
    usage = {
        key.replace("input_", "prompt_").replace("output_", "completion_"): value
        for key, value in as_object(document.get("usage")).items()
    }
    return {"choices": [{"message": message, "finish_reason": ending}], "usage": usage}
