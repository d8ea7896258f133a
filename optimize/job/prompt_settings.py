"""The `model_config` and `response_format` of a user's registry prompt, as a job's settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from directives.directive import Directive
from directives.errors import InputError
from directives.registry import ORIGIN, REGISTRY_SCHEME, RegistryPrompt, read_prompt
from evaluators.models.config import PRESETS, ModelConfig
from evaluators.models.shapes import as_response_format
from optimize.job.roles import names_endpoint

if TYPE_CHECKING:
    from mlflow.entities.model_registry import PromptVersion

# The keys of a `model_config` that are settings of `model`. The others are sent as `model.params`.
_SETTINGS = {
    "temperature": "temperature",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "response_format": "response_format",
}
_RENAMED_PARAMS = {"stop_sequences": "stop"}
# These do not shape a reply. An address is never followed, since the user's key would go there.
_NOT_PARAMS = {
    *("provider", "model_name", "model", "base_url", "api_base", "api_key"),
    *("stream", "timeout", "max_retries"),
}


def with_prompt_settings(given: Mapping[str, Any]) -> Any:
    """The `model` section of a typed config, over the settings of its registry prompt."""
    typed = given.get("model", {})
    try:
        prompt, _ = _main_prompt(given, given.get("name"))
    except InputError:
        return typed  # the fault is reported where the text is read
    if prompt is None or not (prompt.model_config or prompt.response_format):
        return typed
    if isinstance(typed, ModelConfig):
        typed = typed.model_dump(include=typed.model_fields_set)
    elif isinstance(typed, str):
        typed = {"provider": typed}
    elif callable(typed):
        typed = {"function": typed}
    return _merged(prompt, typed) if isinstance(typed, Mapping) else typed


def origin_of(sources: Mapping[str, Any], name: str) -> dict[str, Any] | None:
    """Which of the user's registry prompts a job starts from, and the text that it was read as."""
    prompt, key = _main_prompt(sources, name)
    if prompt is None:
        return None
    if isinstance(prompt.content, Directive):
        return prompt.content.settings.get(ORIGIN)
    return {"name": _name_in(prompt.uri), "version": int(prompt.uri.split("/")[-1]), "text": key}


def settings_as_measured(prompt: PromptVersion, directive: Directive) -> dict[str, Any]:
    """A prompt's settings for its next version. Those that a run overrode take the measured value.

    The model's name changes only for a version that was proven to replace that model, since a run
    may know the same model by an endpoint's alias.
    """
    response_format = prompt.response_format
    model_config = dict(prompt.model_config or {})
    model = directive.settings.get("model", {})
    origin = directive.settings.get(ORIGIN, {})
    is_measured = origin.get("name") == prompt.name and "params" in model  # an agent has no params
    if not is_measured:
        return {"response_format": response_format, "model_config": model_config}
    for key in model_config.keys() - _NOT_PARAMS - {"response_format"}:
        if key in _SETTINGS:
            model_config[key] = model[_SETTINGS[key]]
        else:
            model_config[key] = model["params"].get(_RENAMED_PARAMS.get(key, key))
    if "baseline" in directive.evidence and "model_name" in model_config:
        model_config["model_name"] = model["name"]
        model_config |= {"provider": model["provider"]} if "provider" in model_config else {}
    measured = model["response_format"] or model["params"].get("response_format")
    if measured != as_response_format(response_format or model_config.get("response_format")):
        response_format = measured
        model_config.pop("response_format", None)
    return {
        "response_format": response_format,
        "model_config": {key: value for key, value in model_config.items() if value is not None},
    }


def _main_prompt(
    given: Mapping[str, Any], name: object
) -> tuple[RegistryPrompt | None, str | None]:
    """The prompt that a promotion would follow, or else the first given, with its text's key."""
    base = given.get("base")
    sources: list[tuple[str | None, Any]] = [
        *(base.items() if isinstance(base, Mapping) else [("system", base)]),
        ("template", given.get("template")),
        (None, given.get("current")),
        (None, given.get("directive")),
    ]
    uris = [
        (key, source)
        for key, source in sources
        if isinstance(source, str) and source.startswith(REGISTRY_SCHEME)
    ]
    if not uris:
        return None, None
    namesakes = [(key, uri) for key, uri in uris if _name_in(uri) == name]
    key, uri = (namesakes or uris)[0]
    return read_prompt(uri), key


def _name_in(uri: str) -> str:
    return uri.removeprefix(REGISTRY_SCHEME).partition("/")[0].partition("@")[0]


def _merged(prompt: RegistryPrompt, typed: Mapping[str, Any]) -> dict[str, Any]:
    model_config = prompt.model_config or {}
    stored = {_SETTINGS[key]: value for key, value in model_config.items() if key in _SETTINGS}
    if prompt.response_format:
        stored["response_format"] = prompt.response_format
    params = {
        _RENAMED_PARAMS.get(key, key): value
        for key, value in model_config.items()
        if key not in _SETTINGS and key not in _NOT_PARAMS
    }
    model = {**stored, **_endpoint(prompt, typed), **typed}
    typed_params = typed.get("params", {})
    if isinstance(typed_params, Mapping):
        removed = {key for key in params if key in typed_params and typed_params[key] is None}
        merged = {**params, **typed_params}
        model["params"] = {key: value for key, value in merged.items() if key not in removed}
        if "response_format" in typed_params and "response_format" not in typed:
            model.pop("response_format", None)
    is_embedded = model.get("provider") == "local" or not names_endpoint(model)
    if is_embedded and model.get("response_format"):
        raise InputError(
            f"model: {prompt.uri} has a response_format, which the embedded model cannot follow. "
            "Add model=openai or another provider, or model.response_format=null"
        )
    return model


def _endpoint(prompt: RegistryPrompt, typed: Mapping[str, Any]) -> dict[str, str]:
    """The prompt's provider and model, as far as they fit what was typed."""
    model_config = prompt.model_config or {}
    provider = str(model_config.get("provider", "")).lower()
    name = model_config.get("model_name") or model_config.get("model")
    if names_endpoint(typed):
        chosen = typed.get("provider")
        is_elsewhere = chosen == "local" or (chosen and provider in PRESETS and chosen != provider)
        return {"name": name} if name and not is_elsewhere else {}
    if not name or "/" in str(typed.get("name", "")):  # such a name is an embedded model's
        return {}
    if provider not in PRESETS:
        raise InputError(
            f'model: {prompt.uri} runs on "{name}", and names no provider that is known here. '
            "Add model=openai, another provider, or model.base_url"
        )
    return {"provider": provider, "name": name}
