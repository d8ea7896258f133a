"""A worker that is a model."""

from directives.digest import digest
from evaluators.models.books import Amount
from evaluators.models.model import Model
from evaluators.scoring.attempt import Attempt
from evaluators.tasks.task import Task
from evaluators.workers.worker import Brief


class ChatWorker:
    keeps_best = True

    def __init__(self, model: Model) -> None:
        self.model = model
        self.identity = digest(model.identity, model.config.max_tokens)

    def estimate(self, prompt_tokens: float) -> Amount:
        return self.model.estimate(prompt_tokens)

    async def attempt(self, task: Task, brief: Brief) -> Attempt:
        follow_up = brief.follow_up()
        reply = await self.model.ask([*brief.opening(task), *follow_up], brief.draw, temperature=brief.temperature)
        return Attempt(
            reply.text,
            (*follow_up, {"role": "assistant", "content": reply.text}),
            status=reply.status,
            seconds=reply.seconds,
            usage=reply.usage,
            texts_used=brief.standing_texts,
        )
