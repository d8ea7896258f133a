"""What passes between the harness and anything that answers like a chat model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from directives.compose import text_of
from directives.errors import BeatblindError
from evaluators.models.usage import Usage

# A chat template may add a system prompt of its own.
TEMPLATE_TOKENS = 32
# For an image, a sound or a file. What it costs has little to do with the length of its encoding.
ATTACHMENT_TOKENS = 2000

Status = Literal["ok", "empty", "cut_off", "malformed", "overflow", "refused", "turn_limit"]


@dataclass(frozen=True, slots=True)
class Request:
    """One request to a model.

    Messages and tools are in the OpenAI chat format. With no `temperature`, the model's own
    applies.
    """

    messages: Sequence[Mapping[str, Any]]
    temperature: float | None
    max_tokens: int
    tools: Sequence[Mapping[str, Any]] = ()
    stable: int = 0  # the characters at the start of the messages that no task changes

    @property
    def attachments(self) -> int:
        """How many parts of the messages are not text."""
        contents = (message.get("content") for message in self.messages)
        return sum(
            "text" not in part
            for content in contents
            if isinstance(content, list)
            for part in content
        )

    def estimate_prompt_tokens(self) -> int:
        framing = 4 * len(self.messages) + TEMPLATE_TOKENS
        others = [
            value
            for message in self.messages
            for key, value in message.items()
            if key not in ("role", "content")
        ]
        texts = [
            part if isinstance(part, str) else json.dumps(part)
            for part in [*others, *self.tools]
            if part
        ]
        texts += map(text_of, self.messages)
        return framing + sum(map(estimate_tokens, texts)) + self.attachments * ATTACHMENT_TOKENS


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's call of a tool.

    `arguments` is the model's own text, which may be invalid JSON. The tool loop fills in the
    outcome.
    """

    id: str
    name: str
    arguments: str
    result: str | None = None
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """One answered call.

    `text` holds no reasoning block. Any status but "ok" is the asker's failure.
    """

    text: str
    usage: Usage
    status: Status = "ok"
    tool_calls: tuple[ToolCall, ...] = ()
    seconds: float = 0.0
    # What the endpoint wants back with this turn: fields of the message, and under "tool_calls"
    # those of each call.
    carried: Mapping[str, Any] = field(default_factory=dict)
    billed_usd: float | None = None  # as the endpoint reports it
    # Cached tokens that are owed to measuring the same request more than once.
    replayed_tokens: int = 0
    replayed_writes: int = 0  # those of them that a first request writes to the cache
    # What the endpoint had turned down, so that production can leave it out too.
    refused_fields: tuple[str, ...] = ()
    complaint: str = field(default="", compare=False)  # the endpoint's words, if it gave an error


class Backend(Protocol):
    """Sends one request, once. The caller handles retries, cache, prices, timing, concurrency."""

    async def send(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...


class EndpointError(BeatblindError):
    """A fault that retrying cannot cure, such as a bad key.

    It stops the run, which can be resumed.
    """


class TransientError(Exception):
    """A fault worth retrying.

    `maybe_billed` means that the endpoint may have done the work all the same.
    """

    def __init__(
        self,
        message: str,
        *,
        wait: float | None = None,
        rate_limited: bool = False,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.wait = wait
        self.rate_limited = rate_limited
        self.maybe_billed = maybe_billed


class OutageError(BeatblindError):
    """A call failed on every retry. Its task is lost, which is not the same as answered wrongly."""


def estimate_tokens(text: str) -> int:
    """Estimate one token for every three bytes.

    That is above the truth for prose, and near it for code and non-Latin scripts.
    """
    return -(-len(text.encode(errors="replace")) // 3)
