"""OpenAI's Chat Completions, which many other servers imitate."""

from collections.abc import Mapping
from typing import Any

from directives.wire import families
from directives.wire.call import CONTENT_BLOCKS, RESPONSE_ITEMS, Call

PATH = "/chat/completions"
REPLY_NAME = "chat completion"
HEADERS: dict[str, str] = {}
SDK_FIELDS = {
    *("model", "messages", "max_tokens", "max_completion_tokens", "temperature", "top_p", "seed"),
    *("stop", "response_format", "reasoning_effort", "tools", "tool_choice"),
}


def request(call: Call) -> dict[str, Any]:
    messages = [
        {key: message[key] for key in message if key not in (RESPONSE_ITEMS, CONTENT_BLOCKS)}
        for message in call.marked_messages("chat")
    ]
    body: dict[str, Any] = {"model": call.name, "messages": messages, **call.settings}
    if call.max_tokens:
        # The older name is the default, because Ollama silently ignores its successor.
        is_renamed = "max_tokens" in call.refused or families.refuses_max_tokens(
            call.name, call.provider
        )
        body["max_completion_tokens" if is_renamed else "max_tokens"] = call.max_tokens
    if call.tools:
        body["tools"] = [dict(tool) for tool in call.tools]
    return body


def as_completion(document: Mapping[str, Any]) -> Mapping[str, Any]:
    return document
