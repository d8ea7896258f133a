"""From a worker's config to the worker."""

from evaluators.models.gateway import Gateway
from evaluators.models.model import Model
from evaluators.workers.agent import AgentWorker
from evaluators.workers.chat import ChatWorker
from evaluators.workers.config import WorkerConfig


def build_worker(config: WorkerConfig, model: Model | None, gateway: Gateway) -> AgentWorker | ChatWorker:
    """An agent needs no model. Await the worker's `close` before the event loop ends."""
    if config.is_agent:
        return AgentWorker(config, gateway)
    assert model
    return ChatWorker(model, config)
