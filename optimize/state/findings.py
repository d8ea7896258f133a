"""What a study found. These are stored: a field may be added only with a default."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from evaluators.measure.compare import Comparison, Lift

Outcome = Literal["proven", "not_proven", "inconclusive"]


@dataclass(frozen=True)
class Ruling:
    """One success rule, applied under one condition.

    A ruling that is not `final` can be changed by resuming.
    """

    rule: str
    outcome: Outcome
    reason: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    final: bool = True


@dataclass(frozen=True)
class Measured:
    """One model at one budget.

    `lift` is over the control named `against`, and None if every task was lost.
    """

    label: str
    model: str
    budget: int | None
    score: float | None
    against: str
    control_score: float | None
    lift: Lift | None
    comparison: Comparison | None
    rulings: tuple[Ruling, ...] = ()


@dataclass(frozen=True)
class Findings:
    """A study's results.

    A study is partial until its findings are `final`. `look` is 0 while only its pilot has run.
    """

    outcome: Outcome
    reason: str
    next_step: str
    final: bool = True
    look: int = 0
    alpha: float = 0.0
    conditions: tuple[Measured, ...] = ()
    pilot: tuple[Measured, ...] = ()
    flips: tuple[str, ...] = ()
    # At any of the same tasks, by name.
    other_looks: Mapping[str, int] = field(default_factory=dict)
