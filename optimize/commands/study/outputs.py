"""What each arm of a finished study answered, for a blind review."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Output:
    """`condition` names the model and budget. `prompt` holds all the task's turns. `score` is the grader's."""

    condition: str
    arm: Literal["directive", "baseline"]
    task: str
    family: str
    repeat: int
    prompt: str
    text: str
    score: float
    expected: str = ""


@dataclass(frozen=True)
class Outputs:
    manifest: str  # its hash
    seed: int
    outputs: list[Output]
