"""All that a person is shown. Whatever could name an arm has no place in these types."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from directives.compose import Message, text_of

ID = "id"
PROMPT = "prompt"
NOTE = "note"


class UnreadableAnswer(ValueError):
    """Its message gives the cause and the remedy. The reader of the sheet adds the place."""


@dataclass(frozen=True)
class Turn:
    """A message, or a field that the prompt shows to the model. `images` are data URLs."""

    title: str
    text: str
    images: tuple[str, ...] = ()


@dataclass(frozen=True)
class Choice:
    """An answer, and the key that gives it, as a browser names that key."""

    answer: str
    key: str = ""
    title: str = ""


@dataclass(frozen=True)
class Item:
    """One row. The spreadsheet has its `cells`, by column.

    The page shows the `turns`, and below them the cells that the sheet names as `panels`.
    It offers the row's own `choices` before those of the sheet.
    """

    id: str
    turns: Sequence[Turn]
    cells: Mapping[str, str]
    choices: Sequence[Choice] = ()


@dataclass(frozen=True)
class Sheet:
    """Answers go in `column`, and `read` gives the answer that such a cell means.

    A browser keeps the answers under `storage_key`. A page that `takes_text` accepts any typed
    answer; on another, typing searches the choices. `hand_in` says what to do with the saved file.
    """

    title: str
    question: str
    storage_key: str
    column: str
    items: Sequence[Item]
    read: Callable[[Item, str], str] = field(repr=False)
    choices: Sequence[Choice] = ()
    panels: Sequence[str] = ()
    takes_text: bool = False
    takes_notes: bool = False
    hand_in: str = ""

    @property
    def to_fill(self) -> list[str]:
        return [self.column, NOTE] if self.takes_notes else [self.column]

    def blank_rows(self) -> list[dict[str, str]]:
        blanks = dict.fromkeys(self.to_fill, "")
        return [{ID: item.id, **item.cells, **blanks} for item in self.items]


def turns_of(messages: Sequence[Message], fields: Mapping[str, str]) -> list[Turn]:
    return [*(Turn(name, text) for name, text in fields.items()), *map(_turn, messages)]


def as_one_text(turns: Sequence[Turn]) -> str:
    """For a cell. A lone message needs no title."""
    texts = [turn.text + "\n[an image, which the page shows]" * len(turn.images) for turn in turns]
    if len(turns) == 1:
        return texts[0]
    return "\n\n".join(f"{turn.title}: {text}" for turn, text in zip(turns, texts, strict=True))


def _turn(message: Message) -> Turn:
    content = message.get("content")
    lines = [text_of(message).strip("\n")]
    images = []
    for part in content if isinstance(content, list) else ():
        image = part.get("image_url")
        url = str(image.get("url", "") if isinstance(image, Mapping) else image or "")
        if url.startswith("data:image/"):
            images.append(url)
        elif "text" not in part:
            lines.append(f"[{part.get('type', 'attachment')}] {url}".strip())
    for call in message.get("tool_calls") or ():
        lines.append(f"[tool call] {json.dumps(call, ensure_ascii=False)}")
    return Turn(message["role"], "\n".join(filter(None, lines)), tuple(images))
