"""Whether a child mends a failure that it was written for: a sequential probability ratio test on each such task.

A change shows far more on those tasks than on a random one, so a few calls here save many on the held-out split.
"""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence

from optimize.search.population import Candidate

SCREENED = ("rewrite", "add")
# A fix is taken to close this share of the gap between the parent's score on a task and a perfect one.
FIX = 0.55
# Log odds. Giving up early is right: another reflection costs less than saving a doubtful child.
PASS, GIVE_UP = 1.2, -0.6
MOST_ROUNDS = 4
LOWEST, HIGHEST = 0.03, 0.9


async def mends(
    child: Candidate, expected: Mapping[str, float], practise: Callable[[Candidate, Sequence[str]], Awaitable[None]]
) -> bool:
    """`expected` is the parent's score on each task that was shown. Rollouts from before a resume count."""

    def scores(task: str) -> list[float]:
        return [rollout.score for rollout in child.train.get(task, ())]

    for _ in range(MOST_ROUNDS):
        odds = {task: log_odds_of_fix(scores(task), before) for task, before in expected.items()}
        open_tasks = [task for task in odds if odds[task] > GIVE_UP and len(scores(task)) < MOST_ROUNDS]
        if not open_tasks or max(odds.values()) >= PASS:
            break
        await practise(child, open_tasks)
    tried = [(own, before) for task, before in expected.items() if (own := scores(task))]
    # A graded score may rise by less than a fix would give. Outages are no evidence against a child.
    return not tried or any(log_odds_of_fix(own, before) > 0 or min(own) > before for own, before in tried)


def log_odds_of_fix(scores: Sequence[float], before: float) -> float:
    before = min(HIGHEST, max(LOWEST, before))
    for_success, for_failure = math.log((before + FIX * (1 - before)) / before), math.log(1 - FIX)
    return sum(score * for_success + (1 - score) * for_failure for score in scores)
