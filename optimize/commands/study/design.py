"""A study's config, settled into one gate experiment for each model and budget."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from directives.directive import Directive
from directives.errors import InputError
from directives.store import Store
from evaluators.models.config import ModelConfig
from evaluators.settings import flatten, one_or_many
from optimize.cli.overrides import validate_section
from optimize.commands.study.config import StudyConfig, StudySettings
from optimize.commands.study.scenarios import read_scenarios
from optimize.gate.config import BESIDE_THE_QUESTION
from optimize.job.config import validate
from optimize.job.experiment import Experiment
from optimize.job.prepare import prepare
from optimize.job.prices import require_prices

ALL_TO_TEST = (0, 0, 1)


@dataclass(frozen=True)
class Condition:
    label: str
    budget: int | None
    experiment: Experiment

    @property
    def directive(self) -> Directive:
        return self.experiment.directive


@dataclass(frozen=True)
class Design:
    config: StudyConfig
    conditions: Sequence[Condition]

    @property
    def first(self) -> Experiment:
        """Its tasks, texts and graders are those of every condition."""
        return self.conditions[0].experiment

    @property
    def folder(self) -> Path:
        return self.config.out or Path("studies") / self.config.name

    @cached_property
    def in_use(self) -> Directive | None:
        """The promoted version, which is a control as in the gate.

        None if it is `current`, or has the texts under study.
        """
        name = self.config.name
        store = Store()
        current = self.first.current
        if not store.versions(name):
            return None
        promoted = replace(store.load(name), evidence={})
        studied = self.conditions[0].directive
        is_studied = replace(studied, texts=promoted.texts).fingerprint == studied.fingerprint
        if is_studied or (current and current.fingerprint == promoted.fingerprint):
            return None
        return promoted

    @cached_property
    def frozen(self) -> dict[str, Any]:
        """All that may not change once it is frozen, under the names that its user knows."""
        config = self.config
        first = _parts(self.first)
        others = {
            f"{key} for {condition.label}": value
            for condition in self.conditions[1:]
            for key, value in _parts(condition.experiment).items()
            if value != first.get(key)
        }
        gate = config.gate.hashed(exclude=BESIDE_THE_QUESTION)
        sections = {"gate": gate, "budget": config.budget.hashed(), "study": config.study.hashed()}
        # The settings of each model are among the parts already, with the retry rule apart.
        sections["study"]["models"] = [condition.label for condition in self.conditions]
        graders = {"check.kind": config.check.kind, "judge.kind": config.judge.kind}
        # The fingerprint covers the order of lenses too.
        first["directive"] = (self.conditions[0].directive.fingerprint, first["directive"])
        first["the version in use"] = (
            self.in_use and f"v{self.in_use.version} ({self.in_use.fingerprint[:12]})"
        )
        parts = {
            **first,
            "job": "study",
            **others,
            **graders,
            **flatten(sections),
            "code": code_version(),
        }
        return dict(json.loads(json.dumps(parts)))


def design_study(given: Mapping[str, Any]) -> Design:
    """Settle the config into a design. All bad input is found here, and nothing is written."""
    settings = validate_section(StudySettings, "study", given.get("study", {}))
    given = _with_defaults(given, settings)
    config = validate(
        StudyConfig,
        _with_model(given, settings.models[0]) if _is_unnamed(given, settings) else given,
    )
    if _is_unnamed(given, settings) and len(settings.models) > 1 and given["model"].get("price"):
        raise InputError(
            "model.price: it is one model's. Give each its own: "
            "'study.models=[{name:a,price:[1,4]},...]'."
        )
    if config.judge.needs_model:  # one grader for all conditions, whichever model is the worker
        given["judge"]["model"] = config.judge_model.model_dump()
    conditions = [
        _condition(_with_model(given, model) if model else given, settings, budget)
        for model in settings.models or [{}]
        for budget in sorted(set(settings.budgets)) or (None,)
    ]
    labels = [condition.label for condition in conditions]
    if twice := next((label for label in labels if labels.count(label) > 1), None):
        raise InputError(f'study.models: "{twice}" is named twice. Remove one.')
    return Design(config, conditions)


@cache
def code_version() -> str:
    """The release and a hash of its source, since an edited checkout keeps its release number."""
    source = hashlib.sha256()
    for package in ("directives", "evaluators", "optimize"):
        folder = Path(str(files(package)))
        for path in sorted(folder.rglob("*.py")):
            # A wheel holds conf here, and a checkout elsewhere.
            if "conf" not in path.relative_to(folder).parts:
                source.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('beatblind')}+{source.hexdigest()[:12]}"


def _with_defaults(given: Mapping[str, Any], settings: StudySettings) -> dict[str, Any]:
    filled: dict[str, Any] = {"data": {}, "model": {}, **deepcopy(dict(given))}
    if filled.get("directive") is None:
        if not filled.get("strategy"):
            raise InputError(
                "directive is not set. Add directive=<file>, the text that the study tests."
            )
        filled["directive"] = {}
    if isinstance(data := filled["data"], dict):
        if data.get("path") or data.get("test"):
            data.setdefault("split", ALL_TO_TEST)
        if "steers" in settings.rule:
            data["hidden"] = [*one_or_many(data.get("hidden", ())), settings.steer]
    return filled


def _is_unnamed(given: Mapping[str, Any], settings: StudySettings) -> bool:
    return (
        bool(settings.models) and isinstance(given["model"], dict) and "name" not in given["model"]
    )


def _with_model(given: Mapping[str, Any], model: str | Mapping[str, Any]) -> dict[str, Any]:
    overrides = {"name": model} if isinstance(model, str) else model
    try:
        section = (
            ModelConfig.model_validate({"name": overrides.get("name"), **given["model"]})
            .derive(overrides)
            .model_dump()
        )
    except ValueError:
        # It may be whole only with both. If not, validation names the key.
        section = {**given["model"], **overrides}
    return {**given, "model": section}


def _condition(given: Mapping[str, Any], settings: StudySettings, budget: int | None) -> Condition:
    varied = deepcopy(dict(given))
    if budget:
        section, _, key = settings.budget_of.rpartition(".")
        (varied.setdefault(section, {}) if section else varied)[key] = budget
    experiment = prepare(validate(StudyConfig, varied))
    require_prices(settings.pilot.budget, experiment.config.worker, experiment.models)
    label = experiment.worker_name
    if budget:
        label += f" {settings.budget_of}={budget}"
    condition = Condition(label, budget, experiment)
    baseline = experiment.current or experiment.base
    if condition.directive.fingerprint == baseline.fingerprint:
        raise InputError(
            "directive: it is the same as its baseline, so there is nothing to study. Name "
            "another text."
        )
    if "steers" in settings.rule:
        read_scenarios(experiment.splits.test, settings.steer)
        if condition.directive.k < 2 and not experiment.config.worker.is_agent:
            raise InputError(
                "study.rule: a steer comes after a first attempt. Add surface=analyst, or "
                "surface=refine."
            )
    return condition


def _parts(experiment: Experiment) -> dict[str, Any]:
    config = experiment.config
    retry_rule = {
        f"{role}.{key}": getattr(model, key)
        for role, model in experiment.models.items()
        for key in ("retries", "timeout")
    }
    timeouts = {
        f"{section}.timeout": getattr(config, section).timeout
        for section in ("worker", "check", "judge")
    }
    return {**experiment.identity, **retry_rule, **timeouts}
