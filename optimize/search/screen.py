"""Tests whether a child mends a failure that it was written for.

Each such task gets a sequential probability ratio test. It is evidence, and no veto: a change that
helps a little everywhere often mends neither of two given tasks. The result sets the child's prior
in `beliefs`, and the size of its first held-out batch.
"""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence

from optimize.search.candidate import Candidate
from optimize.search.training import expected_score

# A fix is taken to close this share of the gap between the parent's score on a task and a perfect
# one.
FIX = 0.55
PASS, GIVE_UP = 1.2, -0.6  # log odds
MOST_ROUNDS = 4
LOWEST, HIGHEST = 0.03, 0.9

RunTasks = Callable[[Candidate, Sequence[str]], Awaitable[None]]


def is_screened(origin: str) -> bool:
    return origin in ("rewrite", "add")


async def screen(child: Candidate, parent_score: float, run_tasks: RunTasks) -> None:
    """Run the child on the tasks that its proposer was shown, and set `child.mended`."""
    if expected := _expected(child, parent_score):
        child.mended = await mends(child, expected, run_tasks)


def recall_screen(child: Candidate, parent_score: float) -> None:
    """Set `child.mended` from stored rollouts, for a child screened before a resume."""
    if expected := _expected(child, parent_score):
        child.mended = _has_mended(child, expected)


async def mends(child: Candidate, expected: Mapping[str, float], run_tasks: RunTasks) -> bool:
    """Try the child until it has clearly mended a task, or is unlikely to.

    `expected` is the parent's score on each task that was shown. Rollouts from before a resume
    count.
    """
    for _ in range(MOST_ROUNDS):
        odds = {
            task: log_odds_of_fix(_scores(child, task), before) for task, before in expected.items()
        }
        open_tasks = [
            task
            for task in odds
            if odds[task] > GIVE_UP and len(_scores(child, task)) < MOST_ROUNDS
        ]
        if not open_tasks or max(odds.values()) >= PASS:
            break
        await run_tasks(child, open_tasks)
    return _has_mended(child, expected)


def log_odds_of_fix(scores: Sequence[float], before: float) -> float:
    before = min(HIGHEST, max(LOWEST, before))
    for_success = math.log((before + FIX * (1 - before)) / before)
    for_failure = math.log(1 - FIX)
    return sum(score * for_success + (1 - score) * for_failure for score in scores)


def _has_mended(child: Candidate, expected: Mapping[str, float]) -> bool:
    tried = [
        (scores, before) for task, before in expected.items() if (scores := _scores(child, task))
    ]
    # A graded score may rise by less than a fix would give. Outages are no evidence against a
    # child.
    return not tried or any(
        log_odds_of_fix(scores, before) > 0 or min(scores) > before for scores, before in tried
    )


def _expected(child: Candidate, parent_score: float) -> dict[str, float]:
    shown = child.proposal.shown if is_screened(child.proposal.origin) else ()
    return {task: expected_score(child.parents[0], parent_score, task) for task in shown}


def _scores(child: Candidate, task: str) -> list[float]:
    return [rollout.score for rollout in child.train.get(task, ())]
