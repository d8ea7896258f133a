"""Which texts a job's finalist must meet, on which models, and what a promotion hands on."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from directives.compose import columns_named
from directives.directive import Directive
from directives.errors import InputError
from directives.store import Store, from_manifest
from evaluators.measure.compare import BEST
from evaluators.models.config import ModelConfig
from evaluators.strategies.arm import Arm
from optimize.gate.opponents import Opponents, model_of
from optimize.gate.promotion import PROVEN_WITH
from optimize.job.experiment import Experiment
from optimize.job.incumbents.deployed import Deployer
from optimize.job.incumbents.inheritance import WHICH_MODEL, evidence_for, proven_with
from optimize.job.incumbents.stored_addresses import without_credentials
from optimize.job.inputs.unnamed_code import (
    CODE,
    is_other_code,
    is_same_model,
    model_code,
    stored_code,
)
from optimize.job.prices import price_of


class Lineup:
    """A promoted version runs as it was promoted, unless `baseline.*` says that it has moved."""

    def __init__(self, experiment: Experiment, store: Store, deployer: Deployer) -> None:
        self._experiment = experiment
        self._config = config = experiment.config
        self._store = store
        self._deployer = deployer
        self.in_use = store.load(config.name) if store.versions(config.name) else None

    def opponents(self, base: Arm) -> Opponents:
        has_best = self._config.gate.goal == "cheaper" and self._best_to_meet() is not None
        return Opponents(
            base,
            deploy=self._deploy,
            best=self._deploy_best if has_best else None,
            price_of=self._deployer.price_of,
        )

    @property
    def model_in_use(self) -> str:
        return model_of(self._as_it_runs(self._replaced))

    def on_this_model(self, directive: Directive) -> Arm:
        """The arm of a text with its own settings, but on this job's model."""
        return self._deployer.arm(self._with_this_model(directive), "")

    def best_replaced(self) -> Arm:
        """For an audit: the best version before the cheaper one in use.

        If the two shared a model, it follows the audit to another.
        """
        best = self._best()
        assert best and self.in_use
        if _share_a_model(best, self.in_use) or "best" in self._config.gate.moved:
            return self.on_this_model(best)
        return self._deployer.arm(self._moved(best), self._remedy(best))

    def evidence(self) -> dict[str, Any]:
        """What a version that is promoted hands on to later looks and audits."""
        evidence: dict[str, Any] = {PROVEN_WITH: proven_with(self._config)}
        if self._baseline:
            evidence[PROVEN_WITH]["baseline"] = self._baseline.model_dump(mode="json")
        if replaced := self._model_replaced():
            evidence["baseline"] = replaced
        if self._config.gate.goal == "cheaper":
            # So that the next cheaper text cannot lose a second margin.
            best = self._best_to_meet() or self._as_it_runs(self._replaced)
            is_stored = best.version is not None and best.name == self._config.name
            model = best.settings.get("model")
            evidence[BEST] = {
                "directive": best.version if is_stored else asdict(replace(best, evidence={})),
                "model": None if model == self._experiment.base.settings["model"] else model,
            }
        return evidence

    @property
    def _replaced(self) -> Directive:
        return self.in_use or self._experiment.current or self._experiment.base

    @property
    def _baseline(self) -> ModelConfig | None:
        """None once the version in use has replaced it, as when a command is run again."""
        baseline = self._config.baseline
        in_use = self.in_use
        if baseline is None or in_use is None:
            return baseline
        on_this_model = model_of(in_use) == self._config.model.name != baseline.name
        replaced = in_use.evidence.get(PROVEN_WITH, {}).get("baseline", {})
        has_replaced_it = (
            in_use.evidence.get("baseline") == baseline.name
            and replaced.get("base_url", baseline.base_url) == baseline.base_url
        )
        return None if on_this_model or has_replaced_it else baseline

    def _deploy(self, directive: Directive) -> Arm:
        if directive.version is not None:
            self._require_its_judge(directive)
            self._require_its_columns(directive)
        directive = self._as_it_runs(directive)
        self._require_dollars(directive)
        return self._deployer.arm(directive, self._remedy(directive))

    def _deploy_best(self) -> Arm:
        best = self._best_to_meet()
        assert best
        self._require_dollars(best)
        remedy = (
            "That is the model of the best version so far. If it is gone, add gate.moved=best to "
            "run that text on the model in use."
        )
        return self._deployer.arm(best, remedy)

    def _remedy(self, directive: Directive) -> str:
        if directive.version is None:
            return ""
        name = self._config.model.name
        # A baseline that the version has replaced is taken for a leftover of its own command.
        goes_back = self.in_use and self.in_use.evidence.get("baseline") == name
        setting = "gate.moved=model" if goes_back else f"baseline.name={name}"
        return (
            f"{directive.name} v{directive.version} is in use on that model, and a text must meet "
            f"it there. If it has moved, add {setting} to run it on this job's model, or name its "
            "own with baseline.*."
        )

    def _as_it_runs(self, directive: Directive) -> Directive:
        """A text that is no version stores no model, so it runs on any baseline that is given."""
        baseline = self._config.baseline
        if baseline and directive.version is None:
            return _with_changes(directive, baseline.model_dump(mode="json"), model_code(baseline))
        return self._moved(directive)

    def _with_this_model(self, directive: Directive) -> Directive:
        if self._config.worker.is_agent:
            return directive
        model = self._config.model
        return _with_changes(directive, _which_model(model), model_code(model))

    def _moved(self, directive: Directive) -> Directive:
        """A version takes the baseline's model if one is named, and only the settings typed."""
        baseline = self._baseline
        typed = self._config.typed_for_baseline
        if "model" in self._config.gate.moved:
            return self._with_this_model(directive)
        if baseline is None:
            return directive
        changes = baseline.model_dump(mode="json", include=set(typed))
        is_renamed = "name" in typed and (
            baseline.name != model_of(directive) or baseline.name == self._config.model.name
        )
        # A new address alone is that of the same server, with its own model and key.
        had_address = directive.settings.get("model", {}).get("base_url")
        gains_address = "base_url" in typed and not had_address
        if is_renamed or gains_address or typed & {"provider", "function"}:
            changes |= _which_model(baseline)
        return _with_changes(directive, changes, model_code(baseline))

    def _best(self) -> Directive | None:
        """The version that a chain of cheaper ones began with, on the model that it ran on."""
        noted = self.in_use.evidence.get(BEST) if self.in_use else None
        if not noted:
            return None
        stored = noted["directive"]
        if isinstance(stored, int):
            best = self._store.load(self._config.name, stored)
        else:
            best = from_manifest(stored, stored["texts"])
        code = stored_code(best, "model")
        return _with_changes(replace(best, evidence={}), noted["model"] or {}, code)

    def _best_to_meet(self) -> Directive | None:
        """None if the version in use proved better than it, and so is the best itself."""
        best = self._best()
        in_use = self.in_use
        if best is None or in_use is None or in_use.evidence[BEST].get("surpassed"):
            return None
        if _share_a_model(best, in_use) or "best" in self._config.gate.moved:
            running = self._as_it_runs(in_use)
            model = running.settings.get("model", {})
            which = {key: model[key] for key in WHICH_MODEL & model.keys()}
            return _with_changes(best, which, stored_code(running, "model"))
        return best

    def _model_replaced(self) -> str:
        """The model that programs must stop calling, if any."""
        model = self._config.model
        baseline = self._baseline
        if self._config.worker.is_agent:
            return ""
        if model_of(self._replaced) not in ("", model.name):
            return model_of(self._replaced)
        if baseline and not is_same_model(baseline, model):
            return baseline.name
        is_chain = self.in_use and self._config.gate.goal == "cheaper"
        return str(self._replaced.evidence.get("baseline", "")) if is_chain else ""

    def _require_its_judge(self, version: Directive) -> None:
        """A judge that was left out may be unable to read the version's replies, and score it 0."""
        config = self._config
        if "judge" in config.model_fields_set or version.name != config.name:
            return
        proven = evidence_for(self._store, self._store.load(version.name, version.version))
        if (kind := proven.get("judge", config.judge.kind)) != config.judge.kind:
            raise InputError(
                f"judge: {version.name} v{version.version} was measured with judge={kind}, and "
                f"this job names no judge. Add judge={kind}, or judge={config.judge.kind} if "
                "both texts are now to be graded so."
            )

    def _require_its_columns(self, version: Directive) -> None:
        fields = self._experiment.examples[0].task.fields
        if missing := sorted(columns_named(version.texts) - fields.keys()):
            raise InputError(
                f"data: {version.name} v{version.version} shows the model the "
                f'column "{missing[0]}", and a text must meet it so. '
                "Add that column to the data, and do not hide it."
            )

    def _require_dollars(self, directive: Directive) -> None:
        """A saving in tokens says nothing when the tokens are another model's."""
        config = self._config
        if config.gate.goal != "cheaper" or config.worker.is_agent:
            return
        other = self._deployer.model_config(directive)
        if is_same_model(other, config.model):
            return
        for key, model in (("model", config.model), ("baseline", other)):
            if not price_of(model):
                raise InputError(
                    f'baseline: what is in use runs on "{other.name}", and two models can be '
                    f"compared only in dollars. Add '{key}.price=[in,out]', in dollars for a "
                    "million prompt and completion tokens."
                )


def _share_a_model(first: Directive, second: Directive) -> bool:
    has_other_code = is_other_code(stored_code(first, "model"), stored_code(second, "model"))
    return model_of(first) == model_of(second) and not has_other_code


def _which_model(model: ModelConfig) -> dict[str, Any]:
    return model.model_dump(mode="json", include=WHICH_MODEL)


def _with_changes(directive: Directive, changes: Mapping[str, Any], code: str) -> Directive:
    """The directive with other model settings. An analyst that was its model follows it.

    `code` is the digest of the function that `changes` name, if they name one.
    """
    settings = dict(directive.settings)
    model = settings.get("model", {})
    analyst = settings.get("analyst", {})
    settings["model"] = _changed(model, changes)
    if "function" in changes and code != stored_code(directive, "model"):
        settings[CODE] = {**settings.get(CODE, {}), "model": code}
    if analyst and all(analyst.get(key) == model.get(key) for key in ("provider", "base_url")):
        follows = WHICH_MODEL
        if analyst["name"] != model.get("name"):
            follows = WHICH_MODEL - {"name", "price", "context"}
        followed = {key: changes[key] for key in follows & changes.keys()}
        settings["analyst"] = _changed(analyst, followed)
    return replace(directive, settings=settings)


def _changed(model: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """At another provider's address, a key in `params` stays behind like the one in its header."""
    is_elsewhere = "provider" in changes and changes.get("base_url") != model.get("base_url")
    if is_elsewhere and model.get("params"):
        model = {**model, "params": without_credentials(model["params"])}
    return {**model, **changes}
