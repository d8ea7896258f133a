"""A worker whose attempts are already made, so that the one engine can grade them."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluators.models.accounts import NOTHING, Amount
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Task
from evaluators.workers.worker import Brief


@dataclass(frozen=True)
class Playback:
    """The number of the repeat picks an attempt."""

    attempts: Sequence[Attempt]
    identity = "replay"
    keeps_best = True

    def estimate(self, prompt_tokens: float) -> Amount:
        return NOTHING

    async def attempt(self, task: Task, brief: Brief) -> Attempt:
        return self.attempts[brief.draw.repeat]
