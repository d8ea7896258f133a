"""Which model to call, and how."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PlainSerializer, field_validator, model_validator

from directives.credentials import masked_text, referenced, resolved
from directives.digest import digest
from directives.errors import InputError
from directives.wire import Api, anthropic, families
from evaluators.models.shapes import as_response_format, without_shape
from evaluators.models.usage import Price
from evaluators.settings import Settings
from evaluators.workers.references import addresses, code_digest, short_name, stored_reference

Provider = Literal[
    "local", "openai", "anthropic", "gemini", "azure", "groq", "deepseek", "openrouter",
    "ollama", "vllm", "llamacpp", "function", "command",
]  # fmt: skip

PRESETS: dict[str, dict[str, Any]] = {
    "local": {"name": "HuggingFaceTB/SmolLM2-360M-Instruct", "max_tokens": 48, "context": 2048},
    "openai": {"base_url": "https://api.openai.com/v1", "api_key_env": "OPENAI_API_KEY"},
    "anthropic": {
        "base_url": "https://api.anthropic.com/v1",
        "api_key_env": "ANTHROPIC_API_KEY",
        "api": "anthropic",
    },
    "gemini": {
        "base_url": "https://generativelanguage.googleapis.com/v1beta/openai",
        "api_key_env": "GEMINI_API_KEY",
    },
    "azure": {"api_key_env": "AZURE_OPENAI_API_KEY"},
    "groq": {"base_url": "https://api.groq.com/openai/v1", "api_key_env": "GROQ_API_KEY"},
    "deepseek": {"base_url": "https://api.deepseek.com", "api_key_env": "DEEPSEEK_API_KEY"},
    "openrouter": {"base_url": "https://openrouter.ai/api/v1", "api_key_env": "OPENROUTER_API_KEY"},
    "ollama": {"base_url": "http://127.0.0.1:11434/v1"},
    "vllm": {"base_url": "http://127.0.0.1:8000/v1"},
    "llamacpp": {"base_url": "http://127.0.0.1:8080/v1"},
}
DEFAULT_TEMPERATURE = 0.7
ENDPOINT_FIELDS = {"provider", "base_url", "api_key_env"}
OWN_REQUEST_FIELDS = (
    "model",
    "messages",
    "tools",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "stream",
    "n",
)


class ModelConfig(Settings):
    """Settings of one model and its endpoint.

    A provider's preset fills in what is not set. With a `base_url` alone, no preset applies and no
    key is sent.
    """

    provider: Provider = "local"
    name: str = Field(min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None
    # With None, none is ever sent.
    temperature: float | None = Field(DEFAULT_TEMPERATURE, ge=0, le=2)
    max_tokens: int = Field(2048, ge=1)
    # Added to max_tokens. Default: what the model is known to need, or 0 if max_tokens is typed.
    reasoning_tokens: int | None = Field(None, ge=0)
    context: int = Field(32_000, ge=256)  # traces for an analyst or reflector are trimmed to fit
    price: Price | None = None  # default: the list price, if it is known
    params: dict[str, Any] = Field(default_factory=dict)
    timeout: float = Field(300.0, gt=0)  # seconds for one whole call
    retries: int = Field(8, ge=0)
    api: Api = "chat"
    cache_marks: bool = True  # on the stable prefix, where the provider caches nothing without
    response_format: Annotated[dict[str, Any] | None, BeforeValidator(as_response_format)] = None
    # Each header with the variable that holds its value.
    headers_env: dict[str, str] = Field(default_factory=dict)
    # Any other client, as `path.py:name` or `module:name`; from Python also the function itself.
    function: Annotated[
        Any, PlainSerializer(lambda given: given and stored_reference(given), when_used="json")
    ] = None

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"provider": given}
        elif callable(given):
            given = {"function": given}
        if not isinstance(given, Mapping):
            return given
        if "max_tokens" in given:  # which is then the whole cap
            given = {"reasoning_tokens": 0, **given}
        if given.get("function"):
            return {"provider": "function", "name": short_name(given["function"]), **given}
        if given.get("provider") == "function":
            raise ValueError(
                "needs a function. Add function=path.py:name, or one such as litellm:completion"
            )
        if given.get("provider") == "azure":
            given = {**given, "base_url": _azure_url(given.get("base_url"))}
        if "provider" not in given and given.get("base_url"):
            return {"provider": "openai", **given}
        name = str(given.get("name", "/"))
        if "provider" not in given and "/" not in name and not Path(name).is_dir():
            raise ValueError(
                f'"{name}" names no endpoint. Add model=openai, another provider, or model.base_url'
            )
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
            raise ValueError(
                "must hold no credentials, because it is logged. Name a variable in api_key_env"
            )
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError(
                "must be the name of an environment variable, such as OPENAI_API_KEY, "
                "not the key itself"
            )
        return name

    @field_validator("headers_env")
    @classmethod
    def _headers_name_variables(cls, headers: dict[str, str]) -> dict[str, str]:
        for header, variable in headers.items():
            if not re.fullmatch("[A-Za-z0-9_.-]+", header):
                raise ValueError(
                    "holds a name that no HTTP header can have. Use one such as api-key"
                )
            if not variable.isidentifier():
                raise ValueError(
                    f"{header} must name an environment variable, not hold the "
                    "value, which is logged"
                )
        return headers

    @field_validator("params")
    @classmethod
    def _no_own_fields(cls, params: dict[str, Any]) -> dict[str, Any]:
        if taken := [field for field in OWN_REQUEST_FIELDS if field in params]:
            raise ValueError(
                f'cannot set "{taken[0]}", which beatblind sends itself. '
                "Use the model's own settings"
            )
        return params

    @model_validator(mode="after")
    def _endpoint_matches_provider(self) -> Self:
        if self.function and self.provider != "function":
            raise ValueError(f"a function replaces provider={self.provider}. Remove one of them")
        self._check_endpoint()
        if self.response_format and "response_format" in self.params:
            raise ValueError(
                "has both response_format and params.response_format. Remove one of them"
            )
        if self.api == "anthropic":
            try:
                anthropic.translated(self.request_params)
            except InputError as error:
                raise ValueError(str(error)) from None
        if self.provider in ("local", "function", "command"):
            idle = [
                "api",
                "headers_env",
                *(["base_url", "api_key_env"] if self.function else ["response_format"]),
            ]
            if unused := [
                key
                for key in idle
                if key in self.model_dump(include=set(idle), exclude_defaults=True)
            ]:
                raise ValueError(
                    f"{unused[0]} does nothing for provider={self.provider}. Remove it"
                )
        return self

    def _check_endpoint(self) -> None:
        if self.provider == "command":
            raise ValueError(
                "cannot be a program. Use worker.command for an agent, or reflector.command"
            )
        if self.provider == "local" and self.base_url:
            raise ValueError(
                "the embedded model has no base_url. "
                "Use model=openai for any OpenAI-compatible endpoint"
            )
        if self.provider not in ("local", "function") and not self.base_url:
            raise ValueError("needs a base_url, such as http://127.0.0.1:8000/v1")

    @property
    def identity(self) -> str:
        """Models with one identity share cached replies."""
        place = self._source() if self.function else self.base_url
        # Anthropic's replies count alike, whether they were cached by the chat format or its own.
        changes: list[object] = ["responses"] if self.api == "responses" else []
        if self.reasoning_tokens:
            changes.append(self.reasoning_tokens)
        if not self.cache_marks:
            changes.append("unmarked")
        return digest(place, self.name, self.request_params, *changes)

    @property
    def reasons(self) -> bool:
        """Whether it is known to write hidden reasoning."""
        return bool(self.reasoning_tokens) or families.reasons(
            self.name, self.provider, self.params
        )

    @property
    def cap(self) -> int:
        """The most tokens that a call may write: its reply, and any reasoning."""
        room = self.reasoning_tokens
        if room is None:
            room = families.reasoning_room(self.name, self.provider, self.params)
        return self.max_tokens + room

    @property
    def marks_prefix(self) -> bool:
        return self.cache_marks and bool(families.cache_mark(self.name, self.provider, self.api))

    @property
    def request_params(self) -> dict[str, Any]:
        return (
            {**self.params, "response_format": self.response_format}
            if self.response_format
            else self.params
        )

    def hashed(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """The settings to hash.

        Headers are left out, since like the key they only let a request in. A function counts by
        its source and its URLs.
        """
        unhashed = {"headers_env", *(exclude or ())}
        # A run that was stored without these two defaults must still resume.
        if not self.reasoning_tokens:
            unhashed.add("reasoning_tokens")
        if self.api == "anthropic":
            unhashed.add("api")
        settings = super().hashed(unhashed)
        return settings | {"function": self._source()} if "function" in settings else settings

    def _source(self) -> str:
        try:
            return digest(code_digest(self.function), addresses(self.function))[:16]
        except InputError as error:  # which names the worker's setting
            raise InputError(f"model.function:{str(error).partition(':')[2]}") from error

    def without_secrets(self) -> Self:
        """A copy that needs no secrets, for a dry run, which sends nothing."""
        keyless = resolved(
            {"base_url": self.base_url, "params": self.params},
            dict.fromkeys(referenced([self.base_url, self.params]), "none"),
        )
        return self.model_copy(update={"api_key_env": None, "headers_env": {}, **keyless})

    def as_given(self) -> dict[str, Any]:
        """Its settings, from which a copy can tell whether `context` was typed."""
        return self.model_dump(exclude={"context"} - self.model_fields_set)

    @property
    def address(self) -> str:
        """Where it answers, for a person to read."""
        if self.function:
            return stored_reference(self.function)
        return masked_text(self.base_url or "this process")

    @property
    def on_loopback(self) -> bool:
        host = urlsplit(self.base_url or "").hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def derive(self, overrides: Mapping[str, Any]) -> ModelConfig:
        """A config that inherits what it does not set, except what belongs to another model."""
        inherited = self.as_given()
        implied = "openai" if overrides.get("base_url") and not self.base_url else self.provider
        if (
            overrides.get("provider", "function" if overrides.get("function") else implied)
            != self.provider
        ):
            inherited = {"temperature": self.temperature}
        elif (
            overrides.get("base_url", self.base_url) != self.base_url
            or overrides.get("function", self.function) != self.function
        ):
            usual_api = PRESETS.get(self.provider, {}).get("api", "chat")
            inherited |= {"price": None, "headers_env": {}, "api": usual_api}
        if "max_tokens" in overrides:
            inherited.pop("reasoning_tokens", None)
        if overrides.get("name", self.name) != self.name:
            inherited.pop("price", None)
        return ModelConfig.model_validate({**inherited, **overrides})

    def for_helper(self, overrides: Mapping[str, Any]) -> ModelConfig:
        """The settings of an analyst, a reflector or a judge, derived from these.

        Each writes in a form of its own, so it inherits no shape of reply.
        """
        return self.model_copy(
            update={"params": without_shape(self.params), "response_format": None}
        ).derive(overrides)


def _azure_url(given: object) -> str:
    """A resource's own address, as its portal shows it, gets the path of the v1 API."""
    url = str(given or os.environ.get("AZURE_OPENAI_ENDPOINT", "")).strip().rstrip("/")
    if not url:
        raise ValueError(
            "needs your resource's address. Set AZURE_OPENAI_ENDPOINT, or base_url, to it"
        )
    return url if urlsplit(url).path else f"{url}/openai/v1"
