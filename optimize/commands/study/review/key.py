"""What each arm of a finished study answered, and which row of which sheet that is.

Reviewers never see this.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import count
from typing import Any, Literal

from directives.digest import digest
from optimize.views.sheets.sheet import Turn

REVIEWERS = ("A", "B")
SETTLER = "S"
# Consonants spell no word, and no spreadsheet takes them for a number or a date.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_ID_LENGTH = 6


@dataclass(frozen=True)
class Output:
    """`condition` names the model and budget, and `score` is the grader's.

    `prompt` has all the task's `turns` as one text. `context` is what else the model was shown.
    """

    condition: str
    arm: Literal["directive", "baseline"]
    task: str
    family: str
    repeat: int
    prompt: str
    text: str
    score: float
    expected: str = ""
    turns: tuple[Turn, ...] = ()
    context: tuple[Turn, ...] = ()


@dataclass(frozen=True)
class Outputs:
    manifest: str  # its hash
    seed: int
    outputs: list[Output]


@dataclass(frozen=True)
class Item:
    """One text at one task, graded once for all the `outputs` that gave it.

    It has another id on each sheet.
    """

    ids: dict[str, str]
    outputs: tuple[Output, ...]

    def stored(self) -> dict[str, Any]:
        made_by = [
            {"condition": output.condition, "arm": output.arm, "repeat": output.repeat}
            for output in self.outputs
        ]
        return {"ids": self.ids, "task": self.outputs[0].task, "outputs": made_by}


def blind(study: Outputs) -> list[Item]:
    """Ids are hashes that arm, model and score have no part in, so a sheet sorted by id
    is shuffled.
    """
    alike: defaultdict[tuple[str, str, str], list[Output]] = defaultdict(list)
    for output in sorted(study.outputs, key=astuple):
        alike[output.task, output.prompt, output.text].append(output)
    taken: set[str] = set()

    def new_id(sheet: str, shown: tuple[str, str, str]) -> str:
        draws = (
            _spell(sheet, digest(study.manifest, study.seed, sheet, shown, turn))
            for turn in count()
        )
        taken.add(free := next(draw for draw in draws if draw not in taken))
        return free

    sheets = (*REVIEWERS, SETTLER)
    return [
        Item({sheet: new_id(sheet, shown) for sheet in sheets}, tuple(alike[shown]))
        for shown in sorted(alike)
    ]


def texts_digest(items: Sequence[Item]) -> str:
    return digest([(item.stored(), item.outputs[0].prompt, item.outputs[0].text) for item in items])


def _spell(sheet: str, hashed: str) -> str:
    number, base = int(hashed, 16), len(_LETTERS)
    return (
        f"{sheet}-{''.join(_LETTERS[number // base**place % base] for place in range(_ID_LENGTH))}"
    )
