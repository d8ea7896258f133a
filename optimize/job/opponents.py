"""What a finalist must face, each with the model and the analyst that it is deployed with."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from directives.directive import Directive
from directives.errors import InputError
from directives.store import Store, from_manifest
from evaluators.measure.compare import BEST
from evaluators.models.config import ENDPOINT_FIELDS, ModelConfig
from evaluators.models.model import Model
from evaluators.strategies.arm import Arm
from evaluators.workers.worker import Worker
from optimize.gate.contest import Opponents
from optimize.gate.look import model_of
from optimize.job.config import Config
from optimize.job.experiment import Experiment, needs_analyst
from optimize.job.prices import require_price

BASELINE, BEST_MODEL = "baseline", "baseline of the best version"


@dataclass(frozen=True)
class Lineup:
    """`best` is the version that a chain of cheaper ones began with. It ran on `best_model`, if that is another."""

    experiment: Experiment
    in_use: Directive | None
    best: Directive | None = None
    best_model: Mapping[str, Any] | None = None

    @staticmethod
    def of(experiment: Experiment, store: Store) -> "Lineup":
        name = experiment.config.name
        in_use = store.load(name) if store.versions(name) else None
        _require_baseline(experiment, in_use)
        noted = in_use and experiment.config.gate.goal == "cheaper" and in_use.evidence.get(BEST)
        # One that proved better too is now the best itself. An audit still holds it to what it replaced.
        if not (in_use and noted) or (noted.get("surpassed") and experiment.job != "audit"):
            return Lineup(experiment, in_use)
        own = noted["directive"]
        best = store.load(name, own) if isinstance(own, int) else from_manifest(own, own["texts"])
        return Lineup(experiment, in_use, replace(best, evidence={}), noted["model"])

    @property
    def baseline(self) -> ModelConfig | None:
        """A version that was proven on `model` runs there, whatever it once replaced."""
        config, in_use = self.experiment.config, self.in_use
        if not (config.baseline and in_use and model_of(in_use) == config.model.name):
            return config.baseline
        is_namesake = config.baseline.name == config.model.name  # as on two endpoints
        return config.baseline if is_namesake and "baseline" not in in_use.evidence else None

    def models(self) -> dict[str, ModelConfig]:
        """By role, those that only opponents need."""
        config, promoted = self.experiment.config, (self.in_use, self.experiment.current, self.best)
        analysts = {
            f"analyst of {one.name} v{one.version}": _as_measured(
                "analyst", one.settings["analyst"], one, config
            )
            for one in promoted
            if one and one.version and needs_analyst(one)
        }
        if self.best_model is None or self.in_use is None:
            return analysts
        return {
            **analysts,
            BEST_MODEL: _as_measured(BASELINE, self.best_model, self.in_use, config),
        }

    def opponents(
        self, base: Arm, models: Mapping[str, Model], work: Callable[[Model], Worker]
    ) -> Opponents:
        analysts = {
            model.config.name: model
            for role, model in models.items()
            if role.startswith("analyst of")
        }
        opponents = Opponents(base, analysts)
        if self.baseline:
            settings = {**base.directive.settings, "model": self.baseline.model_dump(mode="json")}
            baseline = replace(base.running(settings=settings), worker=work(models[BASELINE]))
            opponents = replace(opponents, baseline=baseline)
        if self.best is None:
            return opponents
        best = opponents.arm_of(self.best)
        return replace(
            opponents,
            best=replace(best, worker=work(models[BEST_MODEL])) if self.best_model else best,
        )

    def evidence(self, opponents: Opponents) -> dict[str, Any]:
        """What a version that is promoted as cheaper must hand on, so that the next cannot lose a second margin."""
        if self.experiment.config.gate.goal != "cheaper":
            return {}
        best = (
            self.best
            or self.in_use
            or self.experiment.current
            or (opponents.baseline or opponents.base).directive
        )
        is_stored = best.version and best.name == self.experiment.config.name
        model = self.best_model or (self.baseline and self.baseline.model_dump(mode="json"))
        noted = {
            "directive": best.version if is_stored else asdict(replace(best, evidence={})),
            "model": model,
        }
        replaced = (
            self.baseline.name
            if self.baseline
            else self.in_use and self.in_use.evidence.get("baseline")
        )
        return {BEST: noted, **({"baseline": replaced} if replaced else {})}


def _require_baseline(experiment: Experiment, in_use: Directive | None) -> None:
    """Otherwise what is in use would run on the new model too, and to be as good would mean nothing."""
    config = experiment.config
    if (
        experiment.job == "audit"
        or config.gate.goal != "cheaper"
        or config.baseline
        or config.worker.is_agent
    ):
        return
    if in_use and (old := model_of(in_use)) not in ("", config.model.name):
        raise InputError(
            f'gate.goal: v{in_use.version} was promoted on "{old}", and this run is on "{config.model.name}". Add '
            f"baseline.name={old} to compare with it there, or baseline.name={config.model.name} if it has moved."
        )


def _as_measured(
    role: str, stored: Mapping[str, Any], promoted: Directive, config: Config
) -> ModelConfig:
    """The model that it was measured with, since a weaker one would weaken it as a control."""
    model: ModelConfig | None = getattr(config, role)
    if model is None or stored["name"] != model.name:
        # One that shared the worker's endpoint moves with it.
        worker = promoted.settings["model"]
        moves = not config.worker.is_agent and all(
            stored[key] == worker.get(key) for key in ENDPOINT_FIELDS
        )
        model = ModelConfig.model_validate(
            {**stored, **config.model.model_dump(include=ENDPOINT_FIELDS if moves else set())}
        )
    require_price(config, role, model)
    return model
