"""From a worker's config to the worker."""

from collections.abc import Sequence

from directives.errors import InputError
from evaluators.models.gateway import Gateway
from evaluators.models.model import Model
from evaluators.tasks.task import Example
from evaluators.workers.agents.agent import AgentWorker
from evaluators.workers.chat import ChatWorker
from evaluators.workers.config import WorkerConfig
from evaluators.workers.research.environment import CUTOFF_COLUMN, Research


def build_worker(
    config: WorkerConfig, model: Model | None, gateway: Gateway
) -> AgentWorker | ChatWorker:
    """An agent needs no model. Await the worker's `close` before the event loop ends."""
    if config.is_agent:
        return AgentWorker(config, gateway)
    assert model
    return ChatWorker(model, config)


def require_cutoffs(config: WorkerConfig, examples: Sequence[Example]) -> None:
    """Check every task's `as_of` date against the documents, before any call is paid for."""
    if config.kind == "research" and isinstance(research := config.load_environment(), Research):
        for example in examples:
            if column := next(filter(CUTOFF_COLUMN.fullmatch, example.key.fields), None):
                raise InputError(
                    f'{example.place}: the column "{column}" is hidden, so the documents '
                    "would have no cutoff. "
                    "Take it out of data.hidden: the model sees it only if the prompt holds it."
                )
            research.cutoff(example.task, example.place)
