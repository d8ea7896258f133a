"""Which addresses in the promoted folder may be sent a key. Anyone may have committed them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from directives.credentials import referenced
from directives.errors import InputError
from evaluators.models.config import PRESETS, ModelConfig


def require_known_address(
    stored: ModelConfig, typed_urls: Iterable[str | None], *, owner: str, setting: str
) -> None:
    """Raises unless a key would go only to a provider, this machine, or a host that was typed.

    `owner` is the version that stores the model, and `setting` the key that names its address.
    """
    variables = [
        *filter(None, [stored.api_key_env]),
        *stored.headers_env.values(),
        *referenced([stored.base_url, stored.params]),
    ]
    if not (variables and stored.base_url) or stored.on_loopback:
        return
    providers = [preset.get("base_url") for preset in PRESETS.values()]
    known = filter(None, [*providers, os.environ.get("AZURE_OPENAI_ENDPOINT"), *typed_urls])
    if _origin(stored.base_url) not in map(_origin, known):
        raise InputError(
            f"{owner} stores the address {stored.address}, and would send it the key in "
            f"{' and '.join(variables)}. A key goes only to a provider or to an address that you "
            f"name. If you trust this one, add {setting}={stored.address}"
        )


def without_credentials(params: Mapping[str, Any]) -> dict[str, Any]:
    """A model's `params` for another address than the one that their keys were for."""
    return {name: value for name, value in params.items() if not referenced(value)}


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.strip())
    return parts.scheme, parts.netloc.lower()
