"""Tasks and attempts as text for an analyst or a reflector to read."""

from collections.abc import Iterable

from directives.compose import Message, text_of
from directives.tools import calls_in_text
from evaluators.models.backend import ToolCall
from evaluators.models.model import Model
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Task
from evaluators.workers.worker import own_turns

BYTES_PER_TOKEN = 3
SMALLEST_ROOM = 600


def render_task(task: Task) -> str:
    return task.prompt if len(task.messages) == 1 else _render(task.messages)


def render_attempt(attempt: Attempt) -> str:
    """The tool calls with their results, then the whole reply."""
    calls = map(render_call, attempt.tool_calls)
    remarks = [
        turn for turn in own_turns(attempt)[:-1] if turn["role"] == "assistant" and text_of(turn)
    ]
    said = [f"[assistant] {text_of(turn)}" for turn in remarks]
    repeats_calls = attempt.tool_calls and calls_in_text(attempt.output)
    output = "" if repeats_calls else attempt.output
    return "\n".join(filter(None, [*said, *calls, output])) or "(no reply)"


def room_for(model: Model, *fixed: str) -> int:
    """The bytes of trace that fit in a model's context beside its reply and the `fixed` texts."""
    tokens = model.config.context - min(model.config.max_tokens, model.config.context // 2)
    return max(SMALLEST_ROOM, tokens * BYTES_PER_TOKEN - sum(len(text.encode()) for text in fixed))


def trim(text: str, size: int) -> str:
    """At most about `size` bytes. The middle goes, since a trace's start and end say the most."""
    data = text.encode()
    if len(data) <= size:
        return text
    half = max(1, size // 2 - 16)
    return (
        f"{data[:half].decode(errors='ignore')}\n[... trimmed ...]\n"
        f"{data[-half:].decode(errors='ignore')}"
    )


def render_call(call: ToolCall) -> str:
    outcome = "" if call.result is None else f"\n[result] {call.result}"
    return f"[{'failed call' if call.failed else 'call'}] {call.name}({call.arguments}){outcome}"


def render_message(message: Message) -> str:
    """A message as text: its words, and its calls."""
    functions = (sent["function"] for sent in message.get("tool_calls") or ())
    calls = (f"[call] {function['name']}({function['arguments']})" for function in functions)
    return "\n".join(filter(None, [text_of(message), *calls]))


def _render(messages: Iterable[Message]) -> str:
    return "\n".join(f"[{message['role']}] {render_message(message)}" for message in messages)
