"""Every candidate's held-out figures, and the choice of the finalist."""

from collections.abc import Callable, Mapping

import numpy as np

from evaluators.measure.compare import Pairing, compare
from evaluators.measure.pool import Pool
from optimize.search.candidate import Candidate
from optimize.search.config import Problem
from optimize.search.objective.protocol import Contender
from optimize.search.objective.results import NEARLY_COMPLETE
from optimize.state.events import Standing


def standing(candidate: Candidate, pool: Pool, heldout: int) -> Standing:
    rollouts = list(candidate.heldout.values())
    usage = candidate.heldout_usage
    if not rollouts:
        return Standing(heldout=None, complete=False, tokens=None, usd=None, seconds=(0.0, 0.0))
    median, slow = np.percentile([rollout.seconds for rollout in rollouts], [50, 95]).tolist()
    return Standing(
        heldout=compare(Pairing(candidate.arm.directive, rollouts, pool)),
        complete=len(candidate.claimed) >= heldout,
        tokens=None if usage.tokens is None else usage.tokens / len(rollouts),
        usd=None if usage.usd is None else usage.usd / len(rollouts),
        seconds=(median, slow),
    )


def choose_finalist(
    estimates: Mapping[Candidate, float],
    standings: Mapping[str, Standing],
    problem: Problem,
    affordable: Callable[[Candidate], bool],
) -> Candidate | None:
    """The objective's choice among the candidates that may win and were measured well enough."""
    eligible = {
        candidate: standings[candidate.id] for candidate in estimates if problem.may_win(candidate)
    }
    # A lucky few tasks are no lead while a rival that finished the set has none.
    any_finished = any(figures.complete for figures in eligible.values())
    fewest_tasks = NEARLY_COMPLETE * len(problem.heldout) if any_finished else 0
    contenders = {
        candidate: Contender(
            heldout=figures.heldout,
            estimate=estimates[candidate] - problem.length.of(candidate),
            is_complete=figures.complete,
            affords_gate=affordable(candidate),
        )
        for candidate, figures in eligible.items()
        if figures.heldout and len(candidate.claimed) >= fewest_tasks
    }
    if problem.objective.meets_retries:  # a lead that is all owed to length would waste a look
        contenders = {
            candidate: contender
            for candidate, contender in contenders.items()
            if contender.heldout.lift.mean >= problem.length.of(candidate)
        }
    return problem.objective.choose_finalist(contenders)
