"""Building the arm of a text in use from its own stored model, worker, check and analyst."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError

from directives.digest import digest
from directives.directive import Directive
from directives.errors import InputError
from evaluators.deploy import stored_section
from evaluators.models.config import ModelConfig
from evaluators.models.gateway import Gateway
from evaluators.models.model import Model
from evaluators.models.usage import Price
from evaluators.scoring.checks import CheckConfig, build_check
from evaluators.strategies.arm import Arm
from evaluators.workers.config import WorkerConfig
from evaluators.workers.worker import Worker
from optimize.job.experiment import Experiment, needs_analyst
from optimize.job.incumbents.stored_addresses import require_known_address
from optimize.job.inputs.unnamed_code import is_other_code, model_code, stored_code
from optimize.job.prices import require_price

Section = TypeVar("Section", CheckConfig, WorkerConfig)

_ADDRESS = ("provider", "base_url", "function")
# They get a request to its model, and change no reply.
_ACCESS = {"function", "api_key_env", "headers_env", "timeout", "retries"}
_CODE = ("function", "environment", "tools")
_PATIENCE = {"timeout", "concurrency", "attempt_tokens", "price", "sandbox"}


class Deployer:
    """Makes each part only when it is first needed, and shares the job's own where they agree.

    `open_model` takes a role, a config, and what to do if that model cannot be reached.
    """

    def __init__(
        self,
        experiment: Experiment,
        base: Arm,
        gateway: Gateway,
        open_model: Callable[[str, ModelConfig, str], Model],
        open_worker: Callable[[WorkerConfig, Model | None], Worker],
    ) -> None:
        self._experiment = experiment
        self._config = experiment.config
        self._base = base
        self._gateway = gateway
        self._open_model = open_model
        self._open_worker = open_worker
        self._arms: dict[str, Arm] = {}

    def arm(self, directive: Directive, remedy: str) -> Arm:
        """The arm that runs a directive as it is deployed.

        `remedy` is the setting that moves this text to another model.
        """
        key = digest(directive.fingerprint, dict(directive.settings))
        if key not in self._arms:
            arm = replace(self._base, worker=self._worker(directive, remedy))
            if needs_analyst(directive):
                arm = replace(arm, analyst=self._analyst(directive, remedy))
            self._arms[key] = self._with_check(arm, directive)
        return replace(self._arms[key], directive=directive)

    def model_config(self, directive: Directive, role: str = "model") -> ModelConfig:
        """The model that a text stores. At this job's address, it has this job's key and price."""
        present: ModelConfig = getattr(self._config, role)
        stored = directive.settings.get(role) or {}
        if not stored.get("provider"):
            return present
        typed = present.model_dump(mode="json")
        if str(stored.get("function")).startswith("<"):
            function = self._unnamed_model(directive, role)
            if function is not present.function:
                return _validated(directive, role, {**stored, "function": function})
        if any(stored.get(key) != typed[key] for key in _ADDRESS):
            return self._elsewhere(directive, role)
        shared = _ACCESS | ({"price", "context"} if stored["name"] == present.name else set())
        if stored.get("max_tokens") != present.max_tokens:
            stored = {"reasoning_tokens": 0, **stored}  # a cap stored alone gets no room
        differing = {
            key: value
            for key, value in stored.items()
            if key not in shared and value != typed.get(key)
        }
        if not differing:
            return present
        return _validated(directive, role, {**present.as_given(), **differing})

    def price_of(self, arm: Arm) -> Price | None:
        model: Model | None = getattr(arm.worker, "model", None)
        return model.config.price if model else self._config.worker.price

    def _elsewhere(self, directive: Directive, role: str) -> ModelConfig:
        """A stored model at another address than this job's."""
        config = self._config
        model = _validated(directive, role, directive.settings[role])
        typed = filter(None, (config.model, config.baseline, config.analyst))
        require_known_address(
            model,
            [given.base_url for given in typed],
            owner=_title(directive),
            setting="baseline.base_url" if role == "model" else "analyst.base_url",
        )
        return model

    def _unnamed_model(self, directive: Directive, role: str) -> object:
        """A function that cannot be found by its name, from among those that this job was given."""
        config = self._config
        reference = directive.settings[role]["function"]
        is_the_models = reference == directive.settings["model"].get("function")
        code = stored_code(directive, "model") if is_the_models else ""
        for given in filter(None, (getattr(config, role), config.model, config.baseline)):
            is_named_alike = given.function and given.address == reference
            if is_named_alike and not is_other_code(code, model_code(given)):
                return given.function
        setting = "baseline" if is_the_models else role
        raise InputError(
            f"{role}: {_title(directive)} is in use on a function, {reference[1:-1]}, that is none "
            f'of this job\'s. Give the one that it runs on now as {setting}={{"function": <it>}}, '
            "or add gate.moved=model if it now runs on this job's."
        )

    def _worker(self, directive: Directive, remedy: str) -> Worker:
        worker = self._section(self._config.worker, directive, "worker")
        if self._config.judge.kind == "none" and not self._has_this_environment(directive):
            raise _scored_otherwise(directive, "worker")
        if worker.is_agent:
            is_same = worker is self._config.worker
            return self._base.worker if is_same else self._open_worker(worker, None)
        model = self.model_config(directive)
        if worker is self._config.worker and model is self._config.model:
            return self._base.worker
        require_price(self._config.budget, "baseline", model)
        return self._open_worker(worker, self._open_model("baseline", model, remedy))

    def _analyst(self, directive: Directive, remedy: str) -> Model:
        model = self.model_config(directive, "analyst")
        if model is self._config.analyst and self._base.analyst:
            return self._base.analyst
        require_price(self._config.budget, "analyst", model, is_typed=model == self._config.analyst)
        return self._open_model("analyst", model, remedy)

    def _with_check(self, arm: Arm, directive: Directive) -> Arm:
        """One attempt is kept whatever a check says, so a text that makes only one needs none."""
        is_the_score = self._config.judge.kind == "none"
        if is_the_score and directive.k == 1:
            return arm
        check = self._section(self._config.check, directive, "check", needed=directive.k > 1)
        if check is self._config.check:
            return arm
        if is_the_score:
            raise _scored_otherwise(directive, "check")
        built = build_check(check, self._experiment.examples, self._gateway)
        return replace(arm, check=built, check_id=digest(directive.settings["check"])[:16])

    def _has_this_environment(self, directive: Directive) -> bool:
        """An environment checks its own attempts."""
        typed = self._experiment.template.settings["worker"]
        stored = directive.settings.get("worker", typed)
        is_same = all(stored.get(key) == typed.get(key) for key in ("environment", "documents"))
        return is_same or "worker" in self._config.gate.moved

    def _section(
        self, present: Section, directive: Directive, name: str, *, needed: bool = True
    ) -> Section:
        """The stored `check` or `worker`. It is the job's own object if the two behave alike."""
        template = self._experiment.template
        stored = directive.settings.get(name)
        typed = template.settings[name]
        if stored is None or name in self._config.gate.moved:
            return present
        has_other_code = is_other_code(stored_code(directive, name), stored_code(template, name))
        if _alike(stored, typed) and not has_other_code:
            return present
        # Code that was given from Python has no name to be found by, but this job may hold it.
        same_code = {
            key: getattr(present, key)
            for key in _CODE
            if key in stored and stored[key] == typed.get(key) and not has_other_code
        }
        try:
            return stored_section(type(present), directive, name, same_code)
        except InputError as error:
            if not needed:
                return present
            raise InputError(
                f"{name}: {_title(directive)} is in use with a {name} of its own, which cannot be "
                f"run from here ({str(error).partition('. Pass it')[0]}). "
                f"Give the same {name}, or add gate.moved={name} if it now runs with this job's."
            ) from error


def _title(directive: Directive) -> str:
    if directive.version is None:
        return f"An earlier text of {directive.name}"
    return f"{directive.name} v{directive.version}"


def _scored_otherwise(directive: Directive, section: str) -> InputError:
    return InputError(
        f"judge: with judge=none the {section} gives the score, and {_title(directive)} is in use "
        f"with another {section}, so the two scores would not compare. Set a judge, give the same "
        f"{section}, or add gate.moved={section} if it now runs with this job's."
    )


def _alike(stored: Mapping[str, Any], typed: Mapping[str, Any]) -> bool:
    keys = (stored.keys() | typed.keys()) - _PATIENCE
    return all(stored.get(key) == typed.get(key) for key in keys)


def _validated(directive: Directive, role: str, settings: Mapping[str, Any]) -> ModelConfig:
    try:
        return ModelConfig.model_validate(settings)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{_title(directive)} stores a {role} that cannot be used: {cause}. Name the one that "
            "it runs on now with baseline.name=<model>."
        ) from None
