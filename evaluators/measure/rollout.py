"""One strategy's attempts at one task, graded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from evaluators.models.usage import Usage, total
from evaluators.scoring.attempt import Score
from evaluators.strategies.run import Work
from evaluators.strategies.selectors import Shot

CostUnit = Literal["usd", "tokens", "estimated usd", "estimated tokens", "attempts"]
Trial = tuple[str, int]  # a task's id, and the repeat
# So few estimates, such as of a reply that broke off, cannot tilt a comparison of reported counts.
NEGLIGIBLE_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class Classified:
    """A task's class and the one `given` to it, for a `metric` that averages over `classes`."""

    metric: str
    classes: int
    truth: str
    given: str | None


@dataclass(frozen=True, slots=True)
class Rollout:
    """One arm's graded work on one repeat of a task.

    `lost` holds the cause if an outage took the rollout.

    It then has no shots, and its grade means nothing.
    """

    purpose: str
    arm: str
    task: str
    family: str
    repeat: int
    work: Work
    grade: Score
    lost: str = ""
    late: bool = False  # a control's retry, made after the arms had taken their turns at this trial
    classified: Classified | None = None  # under `judge.metric`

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
        metrics = dict(self.grade.metrics)
        if self.chosen.check:
            for name, figure in self.chosen.check.metrics.items():
                metrics[f"check.{name}" if name in self.grade.metrics else name] = figure
        return metrics

    @property
    def usage(self) -> Usage:
        """Of the deployed roles alone (worker, analyst, check), cache hits included."""
        return total(self.work.usages())

    @property
    def seconds(self) -> float:
        shots = self.work.shots
        critiques = self.work.critiques
        return sum(shot.attempt.seconds for shot in shots) + sum(
            reply.seconds for reply in critiques
        )

    def cost(self, unit: CostUnit) -> float:
        if unit == "attempts":
            return len(self.work.shots) + len(self.work.critiques)
        usages = self.work.usages()
        if unit.startswith("estimated"):
            usages = (usage.by_length or usage for usage in usages)
        if unit.endswith("usd"):
            return sum(usage.known_usd for usage in usages)
        return sum(usage.known_tokens for usage in usages)


Mixture = Sequence[tuple[float, Rollout]]  # the attempts that an arm may keep, each by its chance


def cost_unit(usage: Usage) -> CostUnit:
    """The best unit in which all the calls in `usage` are counted alike.

    A reported count and an estimate of the same text differ by a third or so. Where they are
    mixed, or an agent reported nothing, every call is counted from the length of its texts.
    Attempts are left only for recorded work whose texts are not known.
    """
    is_mixed = NEGLIGIBLE_SHARE * usage.calls < usage.estimated_calls < usage.calls
    is_unknown = not usage.usd and not usage.tokens
    if usage.by_length and usage.by_length.tokens and (is_mixed or is_unknown):
        return "estimated usd" if usage.by_length.usd else "estimated tokens"
    if usage.usd:
        return "usd"
    return "tokens" if usage.tokens else "attempts"


def kept(rollouts: Iterable[Rollout]) -> list[Rollout]:
    return [rollout for rollout in rollouts if not rollout.lost]
