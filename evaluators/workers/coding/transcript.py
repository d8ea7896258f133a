"""A coding agent's stream of JSON events, gathered into turns, tool calls and spend."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from directives.compose import Message, paragraphs
from directives.credentials import without_variables
from evaluators.models.backend import Status, ToolCall
from evaluators.models.usage import Price
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.files.cells import parse_json
from evaluators.workers.agents.reports import Used, as_text, kept_result, sum_usage

Event = Mapping[str, Any]

NOT_JSON = "a line that is no JSON object"
# The same task would meet these again, so they are the attempt's failures and not the service's.
_OWN_FAULTS: dict[Status, re.Pattern[str]] = {
    "overflow": re.compile(
        r"(?i)prompt is too long|ran out of room|exceeds the context window|context_length_exceed"
    ),
    "refused": re.compile(r"(?i)usage polic(y|ies)|(was|been) flagged|content[_ ]filter"),
}


@dataclass(slots=True)
class Turn:
    """One reply of a model. Texts are kept by a key, so that a repeated event replaces its text."""

    texts: dict[str, str] = field(default_factory=dict)
    calls: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return paragraphs(*self.texts.values())


class Transcript(ABC):
    """What a coding agent did, filled in from the events of its stream.

    Turns and calls are kept by their ids, so none counts twice.
    """

    closing = b""  # the type of an event that the program always prints last

    def __init__(self, printed: bytes) -> None:
        self._last_line = printed.rstrip().rpartition(b"\n")[2]
        self.turns: dict[str, Turn] = {}
        self.calls: dict[str, ToolCall] = {}
        self.spend: dict[
            str, Used | None
        ] = {}  # None stands for a part that the stream does not give
        self.answer: str | None = None
        self.status: Status = "ok"
        self.closed = False  # the event that ends an attempt was seen
        self.fault = ""  # of the agent or its service, and so no answer at all
        self.cautions: set[str] = set()  # each completes "The agent ..."
        self.unknown: set[str] = set()  # the shapes that were not understood
        for event in _events(printed):
            try:
                if event is None or not self.read(event):
                    self.unknown.add(NOT_JSON if event is None else shape(event))
            except ValidationError:
                self.unknown.add(shape(event))

    @abstractmethod
    def read(self, event: Event) -> bool:
        """Takes in one event. False if it was not understood."""

    def turn(self, key: str) -> Turn:
        return self.turns.setdefault(key, Turn())

    def call(self, turn: str, key: str, name: str, arguments: object) -> None:
        if key not in self.calls:
            self.turn(turn).calls.append(key)
        known = self.calls.get(key) or ToolCall(as_text(key), "", "")
        self.calls[key] = replace(known, name=as_text(name), arguments=storable(arguments))

    def settle(self, key: str, result: object, *, failed: bool) -> None:
        self.calls[key] = replace(
            self.calls[key], result=kept_result(storable(_words(result))), failed=failed
        )

    def fail(self, message: str) -> None:
        attempt_status = next(
            (status for status, words in _OWN_FAULTS.items() if words.search(message)), None
        )
        self.status = attempt_status or "ok"
        self.fault = "" if attempt_status else message or "(no reason)"
        self.closed = True

    def delegated_unseen(self) -> None:
        self.spend["delegated"] = None
        self.cautions.add(
            "handed work to a sub-agent, whose tokens and tool calls its stream leaves out, so "
            "that attempt's cost is unknown. "
            "To compare costs, turn sub-agents off in the agent's own settings."
        )

    @property
    def last_words(self) -> str:
        """The last turn, if it called nothing. Text before a call is a remark and no answer."""
        last = next(reversed(self.turns.values()), Turn())
        return "" if last.calls else last.text

    @property
    def is_answered(self) -> bool:
        """Whether the agent gave its final answer.

        Words alone may be a remark before a call that never came, so the closing event must at
        least have begun.
        """
        return self.closed or bool(self.last_words and self.closing in self._last_line)

    def attempt(self, price: Price | None) -> Attempt:
        return Attempt(
            storable(self.last_words if self.answer is None else self.answer),
            tuple(message for turn in self.turns.values() for message in self._messages(turn)),
            tuple(self.calls.values()),
            status=self.status,
            usage=sum_usage(list(self.spend.values()), price),
        )

    def _messages(self, turn: Turn) -> Iterator[Message]:
        calls = [self.calls[key] for key in turn.calls]
        asked = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in calls
        ]
        yield {
            "role": "assistant",
            "content": storable(turn.text),
            **({"tool_calls": asked} if asked else {}),
        }
        for call in calls:
            yield {"role": "tool", "tool_call_id": call.id, "content": call.result or ""}


def storable(value: object) -> str:
    """Remove secrets from what an agent printed.

    An agent may print its environment, and what it prints goes into the journal and to other
    models.
    """
    return without_variables(as_text(value))


def shape(value: object, depth: int = 2) -> str:
    """The keys and the type tags. Other values are left out, since they may be long or private."""
    if not isinstance(value, Mapping):
        return type(value).__name__
    parts = []
    for key, inner in sorted(value.items())[:16]:
        if key in ("type", "subtype", "status") and isinstance(inner, str):
            parts.append(f"{key}={inner:.40}")
        else:
            parts.append(
                f"{key:.40}"
                f"{shape(inner, depth - 1) if depth and isinstance(inner, Mapping) else ''}"
            )
    return storable(f"{{{', '.join(parts)}}}")


def _events(printed: bytes) -> Iterator[Event | None]:
    wide = printed.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Not splitlines, which also breaks at characters that a JSON string may hold unescaped.
    for line in re.split(
        r"[\r\n]+", printed.decode("utf-16" if wide else "utf-8", errors="replace")
    ):
        if line := line.lstrip("\ufeff").strip():
            event = parse_json(line)
            yield event if isinstance(event, dict) else None


def _words(result: object) -> str:
    """Of a result that may be a list of content blocks. A picture is named and not kept."""
    match result:
        case None:
            return ""
        case list():
            return "\n".join(map(_words, result))
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image" | "audio" | "document" as kind}:
            return f"[{kind}]"
    return as_text(result)
