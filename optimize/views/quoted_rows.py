"""`out/rows.json`: the user's rows that the report and the traces quote.

A journal holds neither tasks nor keys, so this file lets `beatblind report` quote them again.
"""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from directives.compose import text_of
from directives.stored import read_json, write_json
from evaluators.tasks.task import Example
from evaluators.workers.trace import trim

FILE = "rows.json"
FORMAT = 1
PROMPT_BYTES = 1200
KEY_BYTES = 600


@dataclass(frozen=True)
class QuotedRow:
    """`place` names the file and the row in it."""

    place: str
    prompt: str
    key: str


def write_rows(out: Path, examples: Iterable[Example], tasks: Collection[str]) -> None:
    """Store those of `examples` whose ids are among `tasks`."""
    rows = {
        example.task.id: asdict(quoted(example)) for example in examples if example.task.id in tasks
    }
    write_json(out / FILE, {"rows": rows}, version=FORMAT)


def read_rows(out: Path) -> dict[str, QuotedRow]:
    """The stored rows, by task id. A folder without the file gets it when its command reruns."""
    if not (out / FILE).exists():
        return {}
    rows = read_json(out / FILE, version=FORMAT)["rows"]
    return {task: QuotedRow(**row) for task, row in rows.items()}


def quoted(example: Example) -> QuotedRow:
    messages = example.task.messages
    prompt = example.task.prompt
    if len(messages) > 1:
        prompt = "\n".join(f"{message['role']}: {text_of(message)}" for message in messages)
    key = trim(example.key.shown, KEY_BYTES)
    if example.key.is_model_labelled:
        key += " (model-labelled)"
    return QuotedRow(example.place, trim(prompt, PROMPT_BYTES), key)
