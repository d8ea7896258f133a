"""What a job must know of its models' prices, and what it says of them."""

from collections.abc import Iterable, Mapping

from directives.errors import InputError
from directives.wire import anthropic, families
from evaluators.models.config import DEFAULT_TEMPERATURE, ModelConfig
from evaluators.models.listings import Listing, look_up
from evaluators.models.meter import Budget
from evaluators.models.model import Model
from evaluators.workers.config import WorkerConfig
from optimize.state.record import Record

_RATES = ("in", "out", "cached", "written to the cache")


def require_prices(budget: Budget, worker: WorkerConfig, models: Mapping[str, ModelConfig]) -> None:
    if budget.usd and worker.is_agent and worker.price is None:
        raise InputError(
            "budget.usd cannot be kept without the price of the agent's tokens. "
            "Add 'worker.price=[in,out]', in dollars for a million prompt and completion tokens."
        )
    for role, model in models.items():
        require_price(budget, role, model)


def require_price(budget: Budget, role: str, model: ModelConfig, *, is_typed: bool = True) -> None:
    """The remedy names the model too, unless it `is_typed` under that role."""
    if budget.usd and price_of(model) is None:
        named = "" if is_typed else f"{role}.name={model.name} "
        raise InputError(
            f'budget.usd cannot be kept without the price of "{model.name}", and none is listed. '
            f"Add {named}'{role}.price=[in,out]', in dollars for a million prompt and "
            "completion tokens."
        )


def price_of(model: ModelConfig) -> tuple[float, ...] | None:
    return model.price or look_up(model).price


def listing_in(record: Record, model: ModelConfig) -> Listing:
    """The model listing that a run began with.

    A run keeps the prices that it began with, or its earlier and later arms could not be matched on
    cost.
    """
    return (record.opened and record.opened.listings.get(model.identity)) or look_up(model)


def price_notes(models: Iterable[Model]) -> list[str]:
    """For each model, the price and the window that the run will use, and where they come from."""
    notes: dict[str, None] = {}
    for model in models:
        name = model.config.name
        price = model.config.price
        listing = model.listing
        if price:
            rates = ", ".join(
                f"${rate:g} {what}" for rate, what in zip(price, _RATES, strict=False)
            )
            source = "as typed" if model.given.price else listing.source
            if model.given.price and model.given.price != price:
                source += ", with the listed share for the cache"
            window = (
                f" Its window is {listing.context:,} tokens."
                if listing.context and listing.price
                else ""
            )
            notes[f'A million tokens of "{name}" cost {rates}: {source}.{window}'] = None
        if model.role == "worker" and (unsent := _unsent(model.config)):
            notes[f'"{name}" takes no {" or ".join(unsent)} as it is called, so none is sent.'] = (
                None
            )
        if model.config.context < model.given.context:
            fitted = f'Traces for "{name}" are cut to a window of {model.config.context:,} tokens.'
            notes[f"{fitted} If its server has more, set model.context."] = None
    return list(notes)


def _unsent(model: ModelConfig) -> list[str]:
    """The typed settings that this model or its API would refuse."""
    typed = list(model.params)
    if model.temperature not in (None, DEFAULT_TEMPERATURE):
        typed.append("temperature")
    if model.api == "anthropic":
        return [name for name in typed if name in anthropic.UNSUPPORTED]
    if model.function or families.takes_temperature(model.name, model.provider, model.params):
        return []
    return [name for name in typed if name == "temperature"]
