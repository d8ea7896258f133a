"""One strategy's attempts at one task, graded."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evaluators.models.usage import Usage, total
from evaluators.scoring.attempt import Score
from evaluators.strategies.run import Work
from evaluators.strategies.selectors import Shot

CostUnit = Literal["usd", "tokens", "attempts"]
Trial = tuple[str, int]  # a task's id, and the repeat


@dataclass(frozen=True, slots=True)
class Rollout:
    """`lost` holds the cause if an outage took the rollout. It then has no shots, and its grade means nothing."""

    purpose: str
    arm: str
    task: str
    family: str
    repeat: int
    work: Work
    grade: Score
    lost: str = ""
    late: bool = False  # a control's retry, made after the arms had taken their turns at this trial

    @property
    def trial(self) -> Trial:
        return self.task, self.repeat

    @property
    def score(self) -> float:
        return self.grade.value

    @property
    def chosen(self) -> Shot:
        return self.work.shots[self.work.chosen]

    @property
    def metrics(self) -> dict[str, float]:
        """The further figures of its judge and of its check."""
        judged, checked = self.grade.metrics, self.chosen.check.metrics if self.chosen.check else {}
        return {
            **judged,
            **{f"check.{name}" if name in judged else name: one for name, one in checked.items()},
        }

    @property
    def usage(self) -> Usage:
        """Of the deployed roles alone (worker, analyst, check), cache hits included."""
        return total(self.work.usages())

    @property
    def seconds(self) -> float:
        shots, critiques = self.work.shots, self.work.critiques
        return sum(shot.attempt.seconds for shot in shots) + sum(
            reply.seconds for reply in critiques
        )

    def cost(self, unit: CostUnit) -> float:
        if unit == "attempts":
            return len(self.work.shots) + len(self.work.critiques)
        return sum(
            usage.known_usd if unit == "usd" else usage.known_tokens for usage in self.work.usages()
        )


def cost_unit(usage: Usage) -> CostUnit:
    """Dollars if every call is priced, else tokens if every call reported them, else attempts."""
    return "usd" if usage.usd else "tokens" if usage.tokens else "attempts"


def kept(rollouts: Iterable[Rollout]) -> list[Rollout]:
    return [rollout for rollout in rollouts if not rollout.lost]
