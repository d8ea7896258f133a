"""One call of a model, in the terms that all wire formats share."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from directives.compose import Message, text_of
from directives.wire import families

# No provider caches fewer than 512 tokens, and a token has some three bytes or more.
SHORTEST_MARKED_BYTES = 1500
# What a turn carries for one API, and for no other.
RESPONSE_ITEMS, CONTENT_BLOCKS = "response_items", "content_blocks"
# The fields that an endpoint may refuse, after which they are left out or renamed.
OPTIONAL_FIELDS = (
    *("max_tokens", "temperature", "seed", "include"),
    *("prompt_cache_breakpoint", "cache_control"),
)


@dataclass(frozen=True, slots=True)
class Call:
    """One call of a model, in no wire format yet.

    `params` are further fields, as written for the chat format.

    `stable` counts the characters at the start of the messages that no task changes.
    `refused` names the optional fields that the endpoint has turned down.
    """

    name: str
    messages: Sequence[Message]
    max_tokens: int | None = None
    temperature: float | None = None
    provider: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)
    tools: Sequence[Mapping[str, Any]] = ()
    stable: int = 0
    refused: Collection[str] = ()

    @staticmethod
    def of(
        model: Mapping[str, Any],
        messages: Sequence[Message],
        *,
        tools: Sequence[Mapping[str, Any]],
        stable: int,
        refused: Collection[str],
    ) -> "Call":
        """A call of the `model` that a directive stores."""
        name = model["name"]
        provider = model.get("provider", "openai")
        params = dict(model.get("params", {}))
        if model.get("response_format"):
            params["response_format"] = model["response_format"]
        cap = model.get("max_tokens")
        room = model.get("reasoning_tokens", 0)  # a model stored without it gets no room
        if room is None:
            room = families.reasoning_room(name, provider, params)
        return Call(
            name,
            messages,
            max_tokens=cap and cap + room,
            temperature=model.get("temperature"),
            provider=provider,
            params=params,
            tools=tools,
            stable=stable if model.get("cache_marks", True) else 0,
            refused=refused,
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The temperature and the params, as far as the model takes them."""
        settings = dict(self.params)
        # A user's own client gets what was typed, since it may translate it.
        is_taken = self.provider == "function" or families.takes_temperature(
            self.name, self.provider, self.params
        )
        if self.temperature is not None and is_taken:
            settings = {"temperature": self.temperature, **settings}
        return {name: value for name, value in settings.items() if name not in self.refused}

    def cache_mark(self, api: str) -> dict[str, Any]:
        mark = families.cache_mark(self.name, self.provider, api)
        return {name: value for name, value in mark.items() if name not in self.refused}

    def marked_messages(self, api: str, *, on_assistant: bool = True) -> list[Message]:
        """The messages, with the end of the stable prefix marked if the provider needs that."""
        messages = list(self.messages)
        mark = self.cache_mark(api)
        if not (mark and self.stable):
            return messages
        heads = []
        remaining = self.stable
        for message in messages:
            text = _leading_text(message)
            heads.append(text[:remaining])
            remaining -= len(text)
            if remaining <= 0:
                break
        tools = json.dumps(list(self.tools)) if self.tools else ""
        if len("".join([tools, *heads]).encode(errors="replace")) < SHORTEST_MARKED_BYTES:
            return messages
        for at, head in reversed(list(enumerate(heads))):
            if head.strip() and (on_assistant or messages[at]["role"] != "assistant"):
                messages[at] = _marked(messages[at], len(head), mark)
                break
        return messages


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def parts_of(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _leading_text(message: Message) -> str:
    return text_of({"content": parts_of(message)[:1]})


def _marked(message: Message, length: int, mark: Mapping[str, Any]) -> Message:
    """The message with its first text split after `length` characters, where the mark goes."""
    first, *others = parts_of(message)
    head, tail = first["text"][:length], first["text"][length:]
    if not tail.strip():  # Anthropic refuses a blank part
        return {**message, "content": [{**first, **mark}, *others]}
    split = [{"type": "text", "text": head, **mark}, {**first, "text": tail}]
    return {**message, "content": [*split, *others]}
