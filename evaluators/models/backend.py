"""What passes between the harness and anything that answers like a chat model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from directives.errors import BeatblindError
from evaluators.models.usage import Usage

# A chat template may add a system prompt of its own.
TEMPLATE_TOKENS = 32

Status = Literal["ok", "empty", "cut_off", "malformed", "overflow", "refused", "turn_limit"]


@dataclass(frozen=True, slots=True)
class Request:
    """Messages and tools are in the OpenAI chat format."""

    messages: Sequence[Mapping[str, Any]]
    temperature: float
    max_tokens: int
    tools: Sequence[Mapping[str, Any]] = ()

    def estimate_prompt_tokens(self) -> int:
        framing = 4 * len(self.messages) + TEMPLATE_TOKENS
        parts = [value for message in self.messages for key, value in message.items() if key != "role" and value]
        texts = [part if isinstance(part, str) else json.dumps(part) for part in [*parts, *self.tools]]
        return framing + sum(map(estimate_tokens, texts))


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`arguments` is the model's own text, which may be invalid JSON. The tool loop fills in the outcome."""

    id: str
    name: str
    arguments: str
    result: str | None = None
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """One answered call. `text` holds no reasoning block. Any status but "ok" is the asker's failure."""

    text: str
    usage: Usage
    status: Status = "ok"
    tool_calls: tuple[ToolCall, ...] = ()
    seconds: float = 0.0


class Backend(Protocol):
    """Sends one request, once. Retries, the cache, prices, timing and concurrency belong to the caller."""

    async def send(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...


class EndpointError(BeatblindError):
    """A fault that retrying cannot cure, such as a bad key. It stops the run, which can be resumed."""


class TransientError(Exception):
    """A fault worth retrying. `maybe_billed` means that the endpoint may have done the work all the same."""

    def __init__(
        self, message: str, *, wait: float | None = None, rate_limited: bool = False, maybe_billed: bool = False
    ) -> None:
        super().__init__(message)
        self.wait, self.rate_limited, self.maybe_billed = wait, rate_limited, maybe_billed


class OutageError(BeatblindError):
    """A call failed on every retry. Its task is lost, which is not the same as answered wrongly."""


def estimate_tokens(text: str) -> int:
    """One token for three bytes: above the truth for prose, and near it for code and non-Latin scripts."""
    return -(-len(text.encode(errors="replace")) // 3)
