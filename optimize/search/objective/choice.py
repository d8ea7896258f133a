"""The objective that each `gate.goal` asks for."""

from typing import Protocol

from optimize.search.objective.lift import LiftObjective
from optimize.search.objective.protocol import Objective
from optimize.search.objective.saving import SavingObjective


class Goal(Protocol):
    """The gate's settings that say what a finalist must show."""

    @property
    def goal(self) -> str: ...

    @property
    def margin(self) -> float: ...

    @property
    def min_saving(self) -> float: ...


def objective_for(gate: Goal) -> Objective:
    if gate.goal == "cheaper":
        return SavingObjective(margin=gate.margin, min_saving=gate.min_saving)
    return LiftObjective()
