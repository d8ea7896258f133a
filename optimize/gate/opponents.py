"""The one list of what a text must meet: each opponent with its role, run as it is deployed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from directives.directive import Directive
from directives.surfaces import parts
from evaluators.measure.compare import BEST, INCUMBENT
from evaluators.models.usage import Price
from evaluators.strategies.arm import Arm

Role = Literal["base", "current", "promoted", "best"]


@dataclass(frozen=True)
class Opponent:
    """A text that is in use, or the `best` version that a chain of cheaper ones began with."""

    role: Role
    arm: Arm

    @property
    def title(self) -> str:
        """What a verdict calls it."""
        directive = self.arm.directive
        match self.role:
            case "base":
                return "your base prompt"
            case "best":
                return "the best version so far"
            case _ if directive.version is not None:
                return f"{directive.name} v{directive.version}"
            case _:
                return "the text in current="


@dataclass(frozen=True)
class Opponents:
    """Who a finalist meets in one job.

    `base` is the base prompt under the job's own settings, from which the controls are drawn.
    `other_bases` are the base under other settings, for a finalist whose settings were chosen too
    and so may have made its own controls weak.

    `deploy` gives the arm of a text in use, with its own model, check and analyst. Without it,
    every text runs under the job's settings.

    `best` keeps a chain of cheaper versions from losing a margin at each step.
    """

    base: Arm
    deploy: Callable[[Directive], Arm] | None = None
    best: Callable[[], Arm] | None = None
    other_bases: Sequence[Arm] = ()
    price_of: Callable[[Arm], Price | None] = lambda arm: None

    def facing(self, current: Directive | None, promoted: Directive | None) -> list[Opponent]:
        """List all that a finalist must meet. With nothing else in use, it is the base prompt."""
        found: dict[str, Opponent] = {}
        if current:
            role: Role = "promoted" if current == promoted else "current"
            arm = self.arm_of(current)
            found[arm.id] = Opponent(role, arm)
        if promoted:
            arm = self.arm_of(promoted)
            found[arm.id] = Opponent("promoted", arm)
        opponents = list(found.values()) or [Opponent("base", self.arm_of(self.base.directive))]
        if self.best:
            opponents.append(Opponent("best", self.best()))
        return opponents

    def arm_of(self, in_use: Directive) -> Arm:
        # A pipeline that has gained a step since then cannot run without that step's prompt.
        steps = parts(self.base.directive.texts)
        gained = {key: text for key, text in steps.items() if key not in in_use.texts}
        directive = replace(in_use, texts={**in_use.texts, **gained})
        return self.deploy(directive) if self.deploy else replace(self.base, directive=directive)


def replaced_by_promotion(opponents: Sequence[Opponent]) -> Opponent:
    """The promoted version if there is one, else `current=`, else the base prompt."""
    return [opponent for opponent in opponents if opponent.role != "best"][-1]


def control_names(opponents: Sequence[Opponent]) -> list[str]:
    """The name of each in a comparison. The first is always the incumbent."""
    later = (BEST if opponent.role == "best" else opponent.role for opponent in opponents[1:])
    return [INCUMBENT, *later]


def model_of(directive: Directive) -> str:
    return str(directive.settings.get("model", {}).get("name", ""))
