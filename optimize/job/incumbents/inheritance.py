"""What a version was proven with, and what later jobs of its name take from that."""

from collections.abc import Mapping
from typing import Any

from directives.directive import Directive
from directives.errors import InputError
from directives.store import BASE_VERSION, Store
from evaluators.measure.compare import BEST
from evaluators.models.config import ModelConfig
from evaluators.workers.references import stored_reference
from optimize.gate.promotion import PROVEN_WITH
from optimize.job.config import Config
from optimize.job.incumbents.stored_addresses import require_known_address, without_credentials
from optimize.job.inputs.labelling import DEFAULT_LABELS
from optimize.job.inputs.unnamed_code import is_same_model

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


def evidence_for(store: Store, version: Directive) -> Mapping[str, Any]:
    """That of the look which measured it. The base prompt was measured in the first version's."""
    if version.version == BASE_VERSION:
        return store.load(version.name, store.versions(version.name)[0]).evidence
    return version.evidence


def grader_default(config: Config) -> dict[str, Any]:
    """Gives a model judge that was not named the model in use, so none on trial grades itself."""
    if not config.judge.needs_model or _NAMING & config.judge.model.keys():
        return {}
    grader = _grader_in_use(config)
    if grader is None or is_same_model(grader, config.model):
        return {}
    chosen = grader.for_helper({}).model_dump(include=(WHICH_MODEL | {"params"}) - {"context"})
    return {"judge.model": {**chosen, **config.judge.model}}


def _grader_in_use(config: Config) -> ModelConfig | None:
    store = Store()
    named = _NAMING & config.typed_for_baseline
    if not store.versions(config.name):
        return config.baseline if named else None
    if named - {"base_url"}:
        return config.baseline
    in_use = store.load(config.name)
    judge = in_use.evidence.get(PROVEN_WITH, {}).get("judge", {})
    model = in_use.settings.get("model", {})
    # A cheaper version with no judge on record is graded by the model that it replaced.
    replaced = in_use.evidence.get(BEST, {}).get("model")
    stored = judge.get("model") or replaced or model
    if not stored.get("provider"):
        return None
    if named and config.baseline and stored.get("base_url") == model.get("base_url"):
        if not stored.get("base_url"):
            return config.baseline
        stored = {**stored, "base_url": config.baseline.base_url}  # the server has moved
    if str(stored.get("function")).startswith("<"):
        return _given_again(config, in_use, stored["function"])
    grader = ModelConfig.model_validate(stored)
    require_known_address(
        grader,
        [given.base_url for given in (config.model, config.baseline) if given],
        owner=f"{in_use.name} v{in_use.version}",
        setting="judge.model.base_url",
    )
    return grader


def _given_again(config: Config, version: Directive, reference: str) -> ModelConfig:
    """A grader that is a function with no name can only be this job's own model."""
    if config.model.address != reference:
        raise InputError(
            f"judge.model: {version.name} v{version.version} was graded by a function, "
            f'{reference[1:-1]}, that cannot be found from here. Give it as {{"function": <it>}}.'
        )
    return config.model


def inherit(version: Directive, typed: Mapping[str, Any]) -> dict[str, Any]:
    """The typed config, with all that it leaves out taken from what the version was proven with."""
    settings = version.settings
    evidence = version.evidence
    proven = evidence.get(PROVEN_WITH) or _stored_before_it_was_recorded(evidence)
    given = dict(typed)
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
    given |= {key: section for key, section in sections.items() if section}
    _require_known_addresses(version, given, typed)
    return given


def _require_known_addresses(
    version: Directive, given: Mapping[str, Any], typed: Mapping[str, Any]
) -> None:
    typed_urls = [model.get("base_url") for model in _models_in(typed).values()]
    for key, model in _models_in(given).items():
        if model.get("base_url") in (None, *typed_urls):
            continue
        try:
            stored = ModelConfig.model_validate(model)
        except ValueError:
            continue  # the fault is reported under its own key
        owner = f"{version.name} v{version.version}"
        require_known_address(stored, typed_urls, owner=owner, setting=f"{key}.base_url")


def _models_in(given: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    judge = given.get("judge")
    found = {key: given.get(key) for key in ("model", "analyst", "baseline")}
    found["judge.model"] = judge.get("model") if isinstance(judge, Mapping) else None
    return {key: model for key, model in found.items() if isinstance(model, Mapping)}


def _stored_before_it_was_recorded(evidence: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 holds only the judge's kind, and a cheaper version's margin."""
    return {
        "judge": {"kind": evidence["judge"]} if "judge" in evidence else {},
        "gate": {"margin": evidence["margin"]} if "margin" in evidence else {},
    }


def _is_the_same(settings: Mapping[str, Any]) -> bool:
    """Whether the analyst was the worker's model. It then follows the worker to a typed one."""
    model = settings.get("model", {})
    analyst = settings.get("analyst", {})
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
    params = stored.get("params", {})
    if names_address and not _same_address(stored, section):
        dropped = WHICH_MODEL - {"name"}
        params = without_credentials(params)
    if section.get("provider") == "local" != stored.get("provider"):
        return typed
    kept = {key: value for key, value in stored.items() if key not in dropped}
    if "max_tokens" in section:
        kept.pop("reasoning_tokens", None)
    elif dropped:  # a cap that suited the old model leaves another no room to reason
        kept["reasoning_tokens"] = None
    typed_params = section.get("params", {})
    if params and isinstance(typed_params, Mapping):
        merged = {**params, **typed_params}
        section = {
            **section,
            "params": {key: value for key, value in merged.items() if value is not None},
        }
    else:
        kept.pop("params", None)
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
