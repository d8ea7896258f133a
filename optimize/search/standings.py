"""Every candidate's held-out figures, and the choice of the finalist."""

from collections.abc import Callable, Mapping

import numpy as np

from evaluators.measure.compare import Comparison, Pairing, compare
from evaluators.measure.pool import Pool
from evaluators.measure.statistics import ZERO
from optimize.search.config import Problem
from optimize.search.population import Candidate
from optimize.state.events import Standing

# A cap can stop the last round a few tasks short, and that should not cost a leader its place.
NEARLY_COMPLETE = 0.8


def standing(candidate: Candidate, pool: Pool, heldout: int) -> Standing:
    rollouts, usage = list(candidate.heldout.values()), candidate.heldout_usage
    if not rollouts:
        return Standing(None, False, None, None, (0.0, 0.0))
    median, slow = np.percentile([rollout.seconds for rollout in rollouts], [50, 95]).tolist()
    return Standing(
        compare(Pairing(candidate.arm.directive, rollouts, pool)),
        len(candidate.claimed) >= heldout,
        None if usage.tokens is None else usage.tokens / len(rollouts),
        None if usage.usd is None else usage.usd / len(rollouts),
        (median, slow),
    )


def choose_finalist(
    estimates: Mapping[Candidate, float],
    standings: Mapping[str, Standing],
    problem: Problem,
    affordable: Callable[[Candidate], bool],
) -> Candidate | None:
    """Of those that lead their strongest control, the one with the best evidence of lift.

    The evidence is the schedule's estimate of its score, which pools its relatives' results, less that control.
    """
    rivals = {one: standings[one.id] for one in estimates if problem.may_win(one)}
    # A lucky few tasks are no lead while a rival that finished the set has none.
    fewest = (
        NEARLY_COMPLETE * len(problem.heldout)
        if any(rival.complete for rival in rivals.values())
        else 0
    )
    if problem.thrift:
        measured = [one for one in rivals if len(one.claimed) >= fewest]
        return problem.thrift.likeliest(
            {one: estimates[one] for one in [*filter(affordable, measured)] or measured}
        )
    leading: dict[Candidate, Comparison] = {}
    for candidate, rival in rivals.items():
        if (own := rival.heldout) and own.lift.mean > 0 and len(candidate.claimed) >= fewest:
            leading[candidate] = own

    def merit(candidate: Candidate) -> tuple[bool, bool, float]:
        own = leading[candidate]
        lift = estimates[candidate] - own.controls[own.strongest].score
        return standings[candidate.id].complete, affordable(candidate), lift

    if not leading:
        return None
    best = leading[max(leading, key=merit)]
    tied = [
        one
        for one, own in leading.items()
        if own.n == best.n and abs(own.score - best.score) <= ZERO
    ]
    return min(tied, key=lambda one: leading[one].cost)
