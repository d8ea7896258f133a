"""What the analyst, the reflector and the teacher inherit from the worker's model."""

from collections.abc import Mapping
from typing import Any

from evaluators.models.command import ReflectorConfig
from evaluators.models.config import ModelConfig

LOCAL_REFLECTOR = {"max_tokens": 120, "context": 1024}
HOSTED_REFLECTOR = {"max_tokens": 4096}


class NoModel(ReflectorConfig):
    """The `model` of an agent that was given none.

    It is never called, and a role inherits only its temperature.
    """

    def derive(self, overrides: Mapping[str, Any]) -> ModelConfig:
        return (
            ModelConfig.model_validate({"temperature": self.temperature, **overrides})
            if names_endpoint(overrides)
            else self
        )


def reflector_of(model: ModelConfig, given: Any) -> Any:
    if isinstance(given, Mapping):
        if given.get("command") or given.get("provider") == "command":
            return {
                **HOSTED_REFLECTOR,
                **given,
            }  # a program has nothing in common with the worker's model
        given = {key: value for key, value in given.items() if key != "command"}
        # A worker's cap on its reply may suit a one-word label, which would cut off every
        # reflection.
        is_local = model.for_helper(given).provider == "local"
        room = LOCAL_REFLECTOR if is_local else hosted_room(model, given)
        if isinstance(inherited := model.for_helper({**room, **given}), NoModel):
            return inherited
        reflector = ReflectorConfig.model_validate(inherited.as_given())
        return reflector if "temperature" in given else reflector.warmed()
    return given.as_given() if type(given) is ModelConfig else given


def teacher_of(model: ModelConfig, typed: Any) -> Any:
    """The settings of the teacher.

    It has a reflector's room to reason, and answers at temperature 0 unless told otherwise.
    """
    if isinstance(typed, Mapping) and not typed.get("command"):
        typed = {"temperature": 0, **typed}
    return reflector_of(model, typed)


def hosted_room(model: ModelConfig, typed: Mapping[str, Any]) -> dict[str, Any]:
    """The cap of a reflector or a judge, with room for reasoning, unless its own was typed."""
    if "max_tokens" in typed:
        return {}
    return {**HOSTED_REFLECTOR, "reasoning_tokens": model.reasoning_tokens or None}


def names_endpoint(model: Mapping[str, Any]) -> bool:
    return bool(model.get("provider") or model.get("base_url") or model.get("function"))
