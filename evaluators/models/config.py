"""Which model to call, and how."""

from __future__ import annotations

import ipaddress
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from directives.digest import digest
from evaluators.settings import Settings

Provider = Literal["local", "openai", "openrouter", "ollama", "vllm", "llamacpp", "command"]

PRESETS: dict[str, dict[str, Any]] = {
    "local": {"name": "HuggingFaceTB/SmolLM2-360M-Instruct", "max_tokens": 48, "context": 2048},
    "openai": {"base_url": "https://api.openai.com/v1", "api_key_env": "OPENAI_API_KEY"},
    "openrouter": {"base_url": "https://openrouter.ai/api/v1", "api_key_env": "OPENROUTER_API_KEY"},
    "ollama": {"base_url": "http://127.0.0.1:11434/v1"},
    "vllm": {"base_url": "http://127.0.0.1:8000/v1"},
    "llamacpp": {"base_url": "http://127.0.0.1:8080/v1"},
}
ENDPOINT_FIELDS = {"provider", "base_url", "api_key_env"}
SECRET_ENDINGS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
OWN_REQUEST_FIELDS = ("model", "messages", "tools", "temperature", "max_tokens", "max_completion_tokens", "stream", "n")


class ModelConfig(Settings):
    """A provider's preset fills in what is not set. With a `base_url` alone, no preset applies and no key is sent."""

    provider: Provider = "local"
    name: str = Field(min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None
    temperature: float = Field(0.7, ge=0, le=2)
    max_tokens: int = Field(2048, ge=1)
    context: int = Field(32_000, ge=256)  # tokens; traces shown to an analyst or reflector are trimmed to fit
    price: Annotated[tuple[NonNegativeFloat, NonNegativeFloat], Field(strict=False)] | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    timeout: float = Field(300.0, gt=0)  # seconds for one whole call
    retries: int = Field(8, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"provider": given}
        if not isinstance(given, Mapping):
            return given
        if "provider" not in given and given.get("base_url"):
            return {"provider": "openai", **given}
        name = str(given.get("name", "/"))
        if "provider" not in given and "/" not in name and not Path(name).is_dir():
            raise ValueError(f'"{name}" names no endpoint. Add model=openai, another provider, or model.base_url')
        return {**PRESETS.get(given.get("provider", "local"), {}), **given}

    @field_validator("base_url")
    @classmethod
    def _plain_http_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be a URL such as http://127.0.0.1:8000/v1")
        if parts.username or parts.password:
            raise ValueError("must hold no credentials, because it is logged. Name a variable in api_key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("must be the name of an environment variable, such as OPENAI_API_KEY, not the key itself")
        return name

    @field_validator("params")
    @classmethod
    def _no_own_fields(cls, params: dict[str, Any]) -> dict[str, Any]:
        if taken := [field for field in OWN_REQUEST_FIELDS if field in params]:
            raise ValueError(f'cannot set "{taken[0]}", which beatblind sends itself. Use the model\'s own settings')
        secrets = [value for name, value in os.environ.items() if name.endswith(SECRET_ENDINGS) and len(value) >= 8]
        if any(secret in str(params) for secret in secrets):
            raise ValueError("holds a key from the environment, and params are logged. Use api_key_env for the key")
        return params

    @model_validator(mode="after")
    def _endpoint_matches_provider(self) -> Self:
        self._check_endpoint()
        return self

    def _check_endpoint(self) -> None:
        if self.provider == "command":
            raise ValueError("cannot be a program. Use worker.command for an agent, or reflector.command")
        if self.provider == "local" and self.base_url:
            raise ValueError("the embedded model has no base_url. Use model=openai for any OpenAI-compatible endpoint")
        if self.provider != "local" and not self.base_url:
            raise ValueError("needs a base_url, such as http://127.0.0.1:8000/v1")

    @property
    def identity(self) -> str:
        """Models with one identity share cached replies."""
        return digest(self.base_url, self.name, self.params)

    @property
    def address(self) -> str:
        """Where it answers, for a person to read."""
        return self.base_url or "this process"

    @property
    def on_loopback(self) -> bool:
        host = urlsplit(self.base_url or "").hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def derive(self, own: Mapping[str, Any]) -> ModelConfig:
        """The config of a helper role: it inherits what it does not set, except what belongs to another model."""
        inherited = self.model_dump()
        if own.get("provider", self.provider) != self.provider or (self.provider == "local" and own.get("base_url")):
            inherited = {"temperature": self.temperature}
        elif own.get("base_url", self.base_url) != self.base_url:
            inherited |= {"price": None}
        if own.get("name", self.name) != self.name:
            inherited.pop("price", None)
        return ModelConfig.model_validate({**inherited, **own})
