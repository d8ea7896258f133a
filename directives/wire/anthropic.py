"""Anthropic's Messages API, in the version that its current SDKs speak."""

import json
import re
from collections.abc import Mapping
from typing import Any

from directives.compose import Message
from directives.errors import InputError
from directives.examples import INSTRUCTING_ROLES
from directives.wire.anthropic_schema import closed_schema
from directives.wire.call import CONTENT_BLOCKS, Call, as_object, parts_of

PATH = "/messages"
REPLY_NAME = "message"
HEADERS = {"anthropic-version": "2026-10-21"}
SDK_FIELDS = {
    *("model", "system", "messages", "max_tokens", "stop_sequences", "output_config", "thinking"),
    *("tools", "tool_choice", "cache_control", "metadata"),
}
# This version of the API answers 400 to each of these, on every model.
UNSUPPORTED = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
DEFAULT_MAX_TOKENS = 4096  # the API has no default

_DATA_URL = re.compile(r"data:(?P<media_type>[^;,]+);base64,(?P<data>.*)", re.DOTALL)
_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "schema_enforcement_failed": "malformed",
}


def request(call: Call) -> dict[str, Any]:
    system: list[dict[str, Any]] = []
    turns: list[dict[str, Any]] = []
    for message in call.marked_messages("anthropic"):
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = _blocks(message)
        if message["role"] in INSTRUCTING_ROLES:
            system += blocks
        elif turns and turns[-1]["role"] == role:  # as the results of one turn's calls must be
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    body = {
        "model": call.name,
        **({"system": system} if system else {}),
        "messages": turns,
        "max_tokens": call.max_tokens or DEFAULT_MAX_TOKENS,
        **translated(call.settings),
    }
    if call.tools:
        body["tools"] = [_tool(tool["function"]) for tool in call.tools]
        if call.stable:  # each turn of a tool loop reads the turns before it from the cache
            body |= call.cache_mark("anthropic")
    else:
        body.pop("tool_choice", None)
    return body


def translated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that were written for the chat format, moved to where this API takes them."""
    fields = {name: value for name, value in settings.items() if name not in UNSUPPORTED}
    output = dict(as_object(fields.pop("output_config", None)))
    shape = as_object(fields.pop("response_format", None))
    if shape.get("type") == "json_object":
        raise InputError("Anthropic has no json_object mode. Give response_format a JSON Schema")
    if "json_schema" in shape:
        schema = closed_schema(as_object(shape["json_schema"].get("schema")))
        output["format"] = {"type": "json_schema", "schema": schema}
    effort = fields.pop("reasoning_effort", None)
    if effort == "none":
        fields.setdefault("thinking", {"type": "disabled"})
    elif effort:
        output["effort"] = "low" if effort == "minimal" else effort
    if output:
        fields["output_config"] = output
    if stop := fields.pop("stop", None):
        fields["stop_sequences"] = [stop] if isinstance(stop, str) else list(stop)
    if user := fields.pop("user", None):
        fields["metadata"] = {"user_id": user}
    choice = fields.get("tool_choice")
    if isinstance(choice, str):
        fields["tool_choice"] = {"type": _TOOL_CHOICES.get(choice, choice)}
    elif named := as_object(as_object(choice).get("function")):
        fields["tool_choice"] = {"type": "tool", "name": named.get("name")}
    if fields.pop("parallel_tool_calls", True) is False:
        choice = fields.get("tool_choice", {"type": "auto"})
        fields["tool_choice"] = {**choice, "disable_parallel_tool_use": True}
    return fields


def as_completion(document: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(document.get("content"), list):
        return {}
    blocks = list(map(as_object, document["content"]))
    calls = [
        {
            "id": block.get("id"),
            "function": {"name": block.get("name"), "arguments": block.get("input")},
        }
        for block in blocks
        if block.get("type") == "tool_use"
    ]
    message: dict[str, Any] = {"content": blocks, "tool_calls": calls}
    # A turn that thought before its calls must come back with that thinking, in the same order.
    if calls and any("thinking" in str(block.get("type")) for block in blocks):
        message[CONTENT_BLOCKS] = blocks
    counts = as_object(document.get("usage"))
    fresh, read, written = (
        count if isinstance(count := counts.get(f"{kind}input_tokens"), int) else 0
        for kind in ("", "cache_read_", "cache_creation_")
    )
    usage = {
        "prompt_tokens": fresh + read + written,  # its input_tokens leave the cache's out
        "completion_tokens": counts.get("output_tokens"),
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }
    ending = _FINISH_REASONS.get(str(document.get("stop_reason")), "stop")
    return {"choices": [{"message": message, "finish_reason": ending}], "usage": usage}


def _blocks(message: Message) -> list[dict[str, Any]]:
    if CONTENT_BLOCKS in message:
        return list(message[CONTENT_BLOCKS])
    # The API refuses a text block that is blank.
    blocks = [_block(part) for part in parts_of(message) if part.get("text", "other").strip()]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
        return [{**result, "content": blocks} if blocks else result]
    return blocks + [_tool_use(call) for call in message.get("tool_calls") or ()]


def _block(part: Mapping[str, Any]) -> dict[str, Any]:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source(url)}
    return dict(part)


def _source(url: str) -> dict[str, Any]:
    inline = _DATA_URL.fullmatch(url)
    return {"type": "base64", **inline.groupdict()} if inline else {"type": "url", "url": url}


def _tool_use(call: Mapping[str, Any]) -> dict[str, Any]:
    function = call["function"]
    try:
        arguments = json.loads(function.get("arguments") or "{}")
    except ValueError:  # a logged chat may hold a call that was malformed
        arguments = {}
    return {
        "type": "tool_use",
        "id": call["id"],
        "name": function["name"],
        "input": as_object(arguments),
    }


def _tool(function: Mapping[str, Any]) -> dict[str, Any]:
    tool = {key: function[key] for key in ("name", "description", "strict") if function.get(key)}
    return {**tool, "input_schema": {"type": "object", **(function.get("parameters") or {})}}
