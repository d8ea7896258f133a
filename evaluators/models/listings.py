"""Looks up a model's list price and context window, offline, in the table of genai-prices."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from evaluators.models.config import ModelConfig
from evaluators.models.usage import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, PriceCalculation

# On a machine with little memory Ollama keeps no more, and cuts a longer prompt without a word.
OLLAMA_CONTEXT = 4096
# The table's name for each provider that bills.
# It reads a name such as anthropic/claude-haiku-4-5 under "litellm".
_SELLERS = {"gemini": "google", "function": "litellm"} | {
    name: name for name in ("openai", "openrouter", "anthropic", "azure", "groq", "deepseek")
}


@dataclass(frozen=True, slots=True)
class Listing:
    """A model's list price and context window.

    `source` says whose price it is. A run stores the listings that it began with.
    """

    price: Price | None = None
    context: int | None = None
    source: str = ""

    def fill(self, config: ModelConfig) -> ModelConfig:
        """Fill in the settings that the user did not type.

        A large window is not used up unasked, since every token in it is paid for.
        """
        fitted = config.context
        if self.context and "context" not in config.model_fields_set:
            fitted = min(fitted, self.context)
        return config.model_copy(update={"price": self._beside(config.price), "context": fitted})

    def _beside(self, typed: Price | None) -> Price | None:
        """A typed price that leaves out the cache's rates gets them in the listed proportion."""
        if typed is None or self.price is None or not self.price[0]:
            return typed or self.price
        return (*typed, *(typed[0] * rate / self.price[0] for rate in self.price[len(typed) :]))


def look_up(config: ModelConfig) -> Listing:
    if config.provider not in _SELLERS:
        return Listing(context=OLLAMA_CONTEXT if config.provider == "ollama" else None)
    return _listing(config.name, config.base_url, _SELLERS[config.provider])


@cache
def _listing(name: str, url: str | None, seller: str) -> Listing:
    import genai_prices

    if not (found := _find(name, url, seller)):
        return Listing()
    # Where the price follows the time of day, only the dearest hour's keeps a cap.
    hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))
    price = max(
        filter(None, (_rates(found.model.get_prices(hour)) for hour in hours)), default=None
    )
    source = (
        f"{found.provider.name}'s list price of {found.model.id} in genai-prices "
        f"{genai_prices.__version__}"
    )
    return Listing(price, found.model.context_window, source)


def _find(name: str, url: str | None, seller: str) -> "PriceCalculation | None":
    """Find a model's entry, by the host if the table knows it.

    Any other host is taken for a gateway to the preset's provider.
    """
    from genai_prices import Usage, calc_price

    with suppress(LookupError):
        if url:
            return calc_price(Usage(), name, provider_api_url=url)
    with suppress(LookupError):
        return calc_price(Usage(), name, provider_id=seller)
    return None


def _rates(listed: "ModelPrice") -> Price | None:
    """Of the first tier, where very long prompts cost more."""
    rates: list[Any] = [
        listed.input_mtok,
        listed.output_mtok,
        listed.cache_read_mtok,
        listed.cache_write_mtok,
    ]
    if None in rates[:2]:
        return None
    while rates[-1] is None:
        rates.pop()
    rates = [rates[0] if rate is None else rate for rate in rates]
    return tuple(float(getattr(rate, "base", rate)) for rate in rates)
