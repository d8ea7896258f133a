"""Held-out results that compete, and the rule that spares paying for a lead that is only noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from evaluators.measure.compare import Comparison
from evaluators.measure.statistics import ZERO

# A cap can stop a search a few tasks short, and that should not cost a leader its place.
NEARLY_COMPLETE = 0.8
PROOF = 1.96  # standard errors, as in a 95% interval
# On few tasks even a large gap is within noise, so the score that is given up has limits of its
# own.
LOSS_FOR_A_HALVING = 0.03
MOST_LOSS = 0.05
# The gate has to prove the lift, and a text that is hardly better than the base has none to prove.
LEAST_SHARE_OF_LIFT = 0.75


@dataclass(frozen=True, eq=False)
class HeldoutResult:
    """The figures of a candidate, a job or a trial. `cost` is for each task, in `unit`."""

    score: float
    cost: float
    lift: float
    unit: str = ""
    lift_is_clear: bool = False  # its interval is above zero
    task_scores: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, heldout: Comparison, task_scores: Mapping[str, float]) -> "HeldoutResult":
        return cls(
            score=heldout.score,
            cost=heldout.cost,
            lift=heldout.lift.mean,
            unit=heldout.unit,
            lift_is_clear=heldout.lift.ci[0] > ZERO,
            task_scores=task_scores,
        )


def cheapest_as_good(best: HeldoutResult, results: Sequence[HeldoutResult]) -> HeldoutResult:
    """The cheapest result that is not measurably worse than `best`, which may be `best` itself."""
    stand_ins = [result for result in results if _can_stand_in(result, best)]
    return min(stand_ins, key=lambda result: (result.cost, -result.score), default=best)


def _can_stand_in(rival: HeldoutResult, best: HeldoutResult) -> bool:
    """Whether `rival` costs less, and the same tasks do not show that it is worse."""
    if rival.unit != best.unit or not 0 < rival.cost < best.cost:
        return False
    if rival.lift <= 0 or rival.lift < LEAST_SHARE_OF_LIFT * best.lift:
        return False
    gaps = [
        score - rival.task_scores[task]
        for task, score in best.task_scores.items()
        if task in rival.task_scores
    ]
    if len(gaps) < max(2, NEARLY_COMPLETE * len(best.task_scores)):
        return False
    noise = PROOF * stdev(gaps) / math.sqrt(len(gaps))
    worth_of_saving = LOSS_FOR_A_HALVING * math.log2(best.cost / rival.cost)
    return fmean(gaps) <= min(noise, worth_of_saving, MOST_LOSS) + ZERO
