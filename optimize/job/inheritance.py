"""What a version was proven with, and what later jobs of its name take from that."""

from collections.abc import Mapping
from typing import Any

from directives.directive import Directive
from directives.store import Store
from evaluators.models.config import ModelConfig
from evaluators.workers.references import stored_reference
from optimize.gate.promotion import PROVEN_WITH
from optimize.job.config import Config
from optimize.job.labelling import DEFAULT_LABELS

# The settings that say which model is called and at what price, and not how it is asked.
WHICH_MODEL = {
    "provider",
    "name",
    "base_url",
    "api_key_env",
    "headers_env",
    "api",
    "function",
    "price",
    "context",
    "reasoning_tokens",
}
_NAMING = {"provider", "name", "base_url", "function"}
_BAR = {"min_lift", "margin", "protect", "max_attempts", "repeats", "labels"}


def proven_with(config: Config) -> dict[str, Any]:
    """The sections that an audit needs and a directive's own settings lack."""
    judge = config.judge.model_dump(mode="json", exclude_defaults=True)
    judge["kind"] = config.judge.kind
    if config.judge.function:
        judge["function"] = stored_reference(config.judge.function)
    if config.judge.needs_model:
        judge["model"] = config.judge_model.model_dump(mode="json")
    # Rows that were given from Python have no name to be found by.
    sources = {"path", "test"}
    files = {key: name for key in sources if isinstance(name := getattr(config.data, key), str)}
    gate = config.gate.model_dump(mode="json", include=_BAR, exclude_defaults=True)
    if config.judge.needs_answer and (config.gate.labels or config.teacher):
        # It says that keys are lacking, or an audit would take logged replies for them.
        gate["labels"] = config.gate.labels or DEFAULT_LABELS
    return {
        "judge": judge,
        "data": config.data.model_dump(mode="json", exclude=sources, exclude_defaults=True) | files,
        "gate": gate,
    }


def graded_by_model_in_use(config: Config) -> Config:
    """Gives a model judge that was not named the model in use, so none on trial grades itself."""
    if not config.judge.needs_model or _NAMING & config.judge.model.keys():
        return config
    grader = _grader_in_use(config)
    if grader is None or (grader.name, grader.address) == (config.model.name, config.model.address):
        return config
    chosen = grader.for_helper({}).model_dump(include=(WHICH_MODEL | {"params"}) - {"context"})
    judge = config.judge.model_copy(update={"model": {**chosen, **config.judge.model}})
    return config.model_copy(update={"judge": judge})


def _grader_in_use(config: Config) -> ModelConfig | None:
    if _NAMING & config.typed_for_baseline:
        return config.baseline
    store = Store()
    if not store.versions(config.name):
        return None
    in_use = store.load(config.name)
    judge = in_use.evidence.get(PROVEN_WITH, {}).get("judge", {})
    stored = judge.get("model") or in_use.settings.get("model", {})
    return ModelConfig.model_validate(stored) if stored.get("provider") else None


def inherit(version: Directive, typed: Mapping[str, Any]) -> dict[str, Any]:
    """The typed config, with all that it leaves out taken from what the version was proven with."""
    settings, evidence = version.settings, version.evidence
    proven = evidence.get(PROVEN_WITH) or _stored_before_it_was_recorded(evidence)
    config = dict(typed)
    worker = _merged(settings.get("worker"), typed.get("worker"))
    sections = {
        "worker": worker,
        "check": _merged(settings.get("check"), typed.get("check")),
        "judge": _merged(proven.get("judge"), typed.get("judge")),
        "model": _merged_model(settings.get("model"), typed.get("model")),
        "data": _merged_data(proven.get("data"), typed.get("data")),
        "gate": {**proven.get("gate", {}), **typed.get("gate", {})},
    }
    if "analyst" in version.texts and not _is_the_same(settings):
        sections["analyst"] = _merged_model(settings.get("analyst"), typed.get("analyst"))
    config |= {key: section for key, section in sections.items() if section}
    return config


def _stored_before_it_was_recorded(evidence: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 holds only the judge's kind, and a cheaper version's margin."""
    return {
        "judge": {"kind": evidence["judge"]} if "judge" in evidence else {},
        "gate": {"margin": evidence["margin"]} if "margin" in evidence else {},
    }


def _is_the_same(settings: Mapping[str, Any]) -> bool:
    """Whether the analyst was the worker's model. It then follows the worker to a typed one."""
    model, analyst = settings.get("model", {}), settings.get("analyst", {})
    return all(analyst.get(key) == model.get(key) for key in (*_NAMING, "temperature"))


def _merged(stored: Mapping[str, Any] | None, typed: Any) -> Any:
    """A section of another kind, or one given as an object, replaces the stored one whole."""
    if typed is None or not stored:
        return stored if typed is None else typed
    section = {"kind": typed} if isinstance(typed, str) else typed
    if not isinstance(section, Mapping) or section.get("kind", stored.get("kind")) != stored.get(
        "kind"
    ):
        return typed
    if "kind" not in section and section.keys() & {"function", "command"}:
        return typed
    merged = {**stored, **section}
    if "model" in stored:
        merged["model"] = _merged_model(stored["model"], section.get("model"))
    return merged


def _merged_model(stored: Mapping[str, Any] | None, typed: Any) -> Any:
    """How the model is asked is kept. A key is never sent to an address that it was not for."""
    if not stored:
        return typed
    if not stored.get("provider"):  # an agent stores only its temperature
        stored = {"temperature": stored.get("temperature")}
    if callable(typed):
        typed = {"function": typed}
    section = {"provider": typed} if isinstance(typed, str) else typed or {}
    if not isinstance(section, Mapping):
        return typed
    dropped: set[str] = set()
    if section.get("name", stored.get("name")) != stored.get("name"):
        dropped = {"price", "context"}
    names_address = section.keys() & {"provider", "base_url", "function"}
    if names_address and not _same_address(stored, section):
        dropped = WHICH_MODEL - {"name"}
    if section.get("provider") == "local" != stored.get("provider"):
        return typed
    kept = {key: value for key, value in stored.items() if key not in dropped}
    if "max_tokens" in section:
        kept.pop("reasoning_tokens", None)
    elif dropped:  # a cap that suited the old model leaves another no room to reason
        kept["reasoning_tokens"] = None
    return kept | dict(section)


def _same_address(stored: Mapping[str, Any], typed: Mapping[str, Any]) -> bool:
    try:
        address = ModelConfig.model_validate({"name": stored.get("name"), **typed}).address
    except ValueError:
        return False  # the fault is reported under its own key
    return bool(address == ModelConfig.model_validate(stored).address)


def _merged_data(stored: Mapping[str, Any] | None, typed: Any) -> Any:
    """Another file has the same columns, but its own encoding, and counts that may not fit it."""
    if not stored:
        return typed
    if typed is not None and not isinstance(typed, Mapping):
        typed = {"path": typed}
    typed = typed or {}
    named = {key: typed[key] for key in ("path", "test") if typed.get(key) is not None}
    if any(not isinstance(file, str) or file != stored.get(key) for key, file in named.items()):
        of_the_file = {"path", "test", "split", "encoding", "decimal", "header"}
        stored = {key: value for key, value in stored.items() if key not in of_the_file}
    return {**stored, **typed}
