"""From a train task and an answer to a worked example."""

from collections.abc import Iterable, Sequence

from directives.compose import INSTRUCTING_ROLES, fill, paragraphs, placeholders, text_of
from directives.examples import WorkedExample
from evaluators.tasks.task import Example, Task


class ExampleMaker:
    """An example must hold all that its answer rests on: the columns that `texts` name, and its own instructions."""

    def __init__(self, train: Sequence[Example], texts: Iterable[str]) -> None:
        self._columns = sorted({name for text in texts for name in placeholders(text)})
        self._instructions_differ = len({_instructions(example.task) for example in train}) > 1

    def make(self, task: Task, answer: str) -> WorkedExample | None:
        """None for a task that holds more than words, such as an image or a tool call."""
        turns = [(one["role"], one.get("content")) for one in task.messages if one["role"] not in INSTRUCTING_ROLES]
        said = [(role, words) for role, words in turns if role != "tool" and isinstance(words, str) and words.strip()]
        if said != turns or said[-1][0] != "user" or not answer.strip():
            return None
        columns = (fill(f"{name}: {{{{{name}}}}}", task.fields) for name in self._columns)
        context = paragraphs(_instructions(task) if self._instructions_differ else "", *columns)
        return WorkedExample(said[-1][1], answer.strip(), tuple(said[:-1]), context)


def _instructions(task: Task) -> str:
    return paragraphs(*(text_of(message) for message in task.messages if message["role"] in INSTRUCTING_ROLES))
