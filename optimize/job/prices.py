"""What a job must know of its models' prices."""

from collections.abc import Mapping

from directives.errors import InputError
from evaluators.models.config import ModelConfig
from optimize.job.config import Config


def require_prices(config: Config, models: Mapping[str, ModelConfig]) -> None:
    worker = config.worker
    if config.budget.usd and worker.is_agent and worker.price is None:
        raise InputError(
            "budget.usd cannot be kept without the price of the agent's tokens. "
            "Add 'worker.price=[in,out]', in dollars for a million prompt and completion tokens."
        )
    for role, model in models.items():
        require_price(config, role, model)


def require_price(config: Config, role: str, model: ModelConfig) -> None:
    if config.budget.usd and model.price is None:
        named = "" if role != "analyst" or model == config.analyst else f"analyst.name={model.name} "
        raise InputError(
            f'budget.usd cannot be kept without the price of "{model.name}". '
            f"Add {named}'{role}.price=[in,out]', in dollars for a million prompt and completion tokens."
        )
