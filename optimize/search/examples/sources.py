"""From a train task and an answer to a worked example."""

from collections.abc import Mapping, Sequence

from directives.compose import (
    Message,
    columns_named,
    fill,
    paragraphs,
    placeholders,
    question_of,
    template_fields,
    text_of,
)
from directives.examples import INSTRUCTING_ROLES, WorkedExample
from directives.tools import calls_in_text
from evaluators.tasks.task import Example, Task


class ExampleMaker:
    """Makes worked examples from train tasks.

    An example must hold all that its answer rests on: the columns that `texts` name, and its own
    instructions.
    """

    def __init__(self, train: Sequence[Example], texts: Mapping[str, str]) -> None:
        self._in_template = sorted(placeholders(texts.get("template", "")))
        self._columns = sorted(columns_named(texts).difference(self._in_template))
        self._instructions_differ = (
            len({question_of(example.task.messages).instructions for example in train}) > 1
        )

    def make(self, task: Task, answer: str) -> WorkedExample | None:
        """None for a task that holds more than words, such as an image or a tool call."""
        chat = [
            message
            for message in task.messages
            if self._instructions_differ or message["role"] not in INSTRUCTING_ROLES
        ]
        if not all(map(_is_words, chat)) or chat[-1]["role"] != "user" or not answer.strip():
            return None
        earlier = tuple((message["role"], text_of(message)) for message in chat[:-1])
        columns = paragraphs(
            *(fill(f"{name}: {{{{{name}}}}}", task.fields) for name in self._columns)
        )
        cells = template_fields(chat[-1], task.fields)
        fields = tuple((name, fill(f"{{{{{name}}}}}", cells)) for name in self._in_template)
        calls = calls_in_text(answer) if task.tools else None
        if calls == []:  # the key says that no call is right, and not what to say instead
            return None
        return WorkedExample(
            task.prompt, answer.strip(), earlier, columns, fields, is_call=bool(calls)
        )


def _is_words(message: Message) -> bool:
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    calls = message["role"] == "tool" or "tool_calls" in message
    return not calls and all("text" in part for part in parts) and bool(text_of(message).strip())
