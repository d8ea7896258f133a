"""Every candidate's held-out figures, and the choice of the finalist."""

from collections.abc import Callable, Mapping

import numpy as np

from evaluators.measure.compare import Pairing, compare
from evaluators.measure.pool import Pool
from optimize.search.population import Candidate
from optimize.state.events import Standing

# Between candidates that held-out data cannot tell apart at all, the cheaper wins.
_TIE = 9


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
    base: str,
    affordable: Callable[[Candidate], bool],
) -> Candidate | None:
    """Of those that lead their strongest control, the one with the best evidence of lift.

    The evidence is the schedule's estimate of its score, which pools its relatives' results, less that control.
    `base` is the arm of the controls themselves, whose lead could only be noise.
    """
    merits = {}
    for candidate, estimate in estimates.items():
        own = standings[candidate.id]
        if own.heldout and own.heldout.lift.mean > 0 and candidate.arm.id != base:
            lift = estimate - own.heldout.controls[own.heldout.strongest].score
            merits[candidate] = (own.complete, affordable(candidate), round(lift, _TIE), -own.heldout.cost)
    # A lucky few tasks are no lead while a candidate that finished the set has none.
    if any(own.complete for own in standings.values()):
        merits = {candidate: merit for candidate, merit in merits.items() if merit[0]}
    return max(merits, key=merits.__getitem__, default=None)
