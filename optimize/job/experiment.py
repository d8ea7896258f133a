"""A config with its files read and its defaults settled.

All bad input is found here, before anything is written.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from directives.digest import digest
from directives.directive import Directive
from directives.errors import InputError
from directives.surfaces import kind_of
from evaluators.models.config import ModelConfig
from evaluators.scoring.functions import source_digest
from evaluators.scoring.graders import GraderConfig, scorers_with_models
from evaluators.strategies.builtin import find_strategy
from evaluators.tasks.splits import Splits, data_digest
from evaluators.tasks.task import Example
from evaluators.workers.references import code_digest
from optimize.gate.config import BESIDE_THE_QUESTION
from optimize.gate.labels.questions import Labelling
from optimize.gate.protect import Protected, classes_of, protected_by
from optimize.job.config import Config
from optimize.job.given import read_given
from optimize.job.inheritance import graded_by_model_in_use
from optimize.job.labelling import labelling_of, with_labels
from optimize.job.prices import require_prices
from optimize.job.roles import NoModel
from optimize.search.config import Seed

# What a model answers does not depend on these, so a resume may change them.
_PATIENCE = {"api_key_env", "timeout", "retries", "provider"}
_JUDGES_OF_CLASSES = ("label", "exact", "choice", "numeric")
_CHEAPER = ("goal", "margin", "min_saving")


@dataclass(frozen=True)
class Experiment:
    """Everything that a job runs on.

    Candidates are `template` with other texts, and the controls run `base`. A gate job has one
    seed.
    """

    config: Config
    splits: Splits
    template: Directive
    base: Directive
    seeds: Sequence[Seed]
    current: Directive | None
    fixed: Sequence[str]

    @property
    def job(self) -> str:
        return "optimize" if self.config.directive is None else "gate"

    @property
    def searches_for_cheaper(self) -> bool:
        return self.job == "optimize" and self.config.gate.goal == "cheaper"

    @property
    def worker_name(self) -> str:
        """The model's, or the outside agent's."""
        return str(self.template.settings["model"]["name"])

    @property
    def needs_writer(self) -> bool:
        return any(kind_of(surface).is_written for surface in self.template.surfaces)

    @property
    def chooses_examples(self) -> bool:
        return self.job == "optimize" and not all(
            kind_of(surface).is_written for surface in self.template.surfaces
        )

    @property
    def examples(self) -> list[Example]:
        return [*self.splits.train, *self.splits.heldout, *self.splits.test]

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: data_digest(examples) for name, examples in self.splits.named().items()}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that a resume may not change, each part under the name that its user knows."""
        config = self.config
        template = self.template
        code = find_strategy(template.strategy)
        return {
            "job": self.job,
            "name": config.name,
            "surface": "+".join(template.surfaces),
            "strategy": template.strategy
            if code.is_built_in
            else f"{code.name} {source_digest(code.function)}",
            "k": template.k,
            "selector": template.selector,
            "normalizer": template.normalizer,
            "seed": config.seed,
            "data": digest(self.digests),
            "base": digest(self.base.texts),
            "seeds" if self.job == "optimize" else "directive": digest(
                [seed.texts for seed in self.seeds], self.fixed
            ),
            "current": self.current and self.current.fingerprint,
            "worker": config.worker.identity(),
            "model.temperature": config.model.temperature,
            "check": _grader_identity(config.check),
            "judge": _grader_identity(config.judge),
            **({"judge.labels": digest(template.labels)} if config.data.labels else {}),
            **(
                {f"gate.{key}": getattr(config.gate, key) for key in _CHEAPER}
                if self.searches_for_cheaper
                else {}
            ),
            **(
                {"search.proposer": code_digest(config.search.proposer)}
                if config.search.proposer
                else {}
            ),
            **{
                f"{role}.{setting}": value
                for role, model in self.models.items()
                for setting, value in model.hashed(exclude=_PATIENCE).items()
            },
        }

    @property
    def models(self) -> dict[str, ModelConfig]:
        """The models that this job may call, by their config key."""
        directives = [
            *(replace(self.template, texts=seed.texts) for seed in self.seeds),
            *filter(None, [self.current]),
        ]
        used = {
            "model": not self.config.worker.is_agent,
            "baseline": self.config.baseline is not None,
            "analyst": any(map(needs_analyst, directives)),
            "reflector": self.job == "optimize"
            and self.needs_writer
            and self.config.search.proposer is None,
            "teacher": self.job == "optimize" and self.config.teacher is not None,
        }
        judge = {"judge.model": self.config.judge_model} if self.config.judge.needs_model else {}
        return {**{role: getattr(self.config, role) for role in used if used[role]}, **judge}

    @cached_property
    def is_judged_by_model(self) -> bool:
        """As far as that can be known: a function of the user's may call one unseen."""
        judge = self.config.judge
        grader, role = (self.config.check, "check") if judge.kind == "none" else (judge, "judge")
        return judge.needs_model or bool(scorers_with_models(grader, role))

    @cached_property
    def protected(self) -> Protected:
        config = self.config
        has_metrics = bool(
            config.check.function or config.judge.function or config.worker.kind != "model"
        )
        labels = self.template.labels
        protected = protected_by(
            config.gate.protect, self.examples, labels, has_metrics=has_metrics
        )
        if self.is_judged_by_model and not self.labelling:
            return replace(protected, from_length=True)
        if config.judge.kind not in _JUDGES_OF_CLASSES:
            return protected
        return replace(protected, classes=classes_of(self.examples, labels))

    @staticmethod
    def decided_on(splits: Splits) -> Sequence[Example]:
        """The tasks that this kind of job may decide on."""
        return splits.test

    @property
    def labelling(self) -> Labelling | None:
        seeds = (replace(self.template, texts=seed.texts) for seed in self.seeds)
        directives = [self.template, self.base, *seeds]
        return labelling_of(self.config, self.decided_on(self.splits), directives)

    @property
    def question(self) -> str:
        """All that a verdict rests on beside the finalist.

        To change any of it is to take another look.
        """
        kept = (
            "base",
            "current",
            "check",
            "judge",
            "strategy",
            "worker",
            "model",
            "analyst",
            "baseline",
        )
        parts = {
            key: value for key, value in self.identity.items() if key.partition(".")[0] in kept
        }
        return digest(
            parts, self.digests["test"], self.config.gate.hashed(exclude=BESIDE_THE_QUESTION)
        )

    @property
    def out(self) -> Path:
        search = self.config.search.hashed(exclude={"max_calls", "patience"})
        return (
            self.config.out
            or Path("runs") / f"{self.config.name}-{digest(self.identity, search)[:8]}"
        )


Kind = TypeVar("Kind", bound=Experiment)


def prepare(config: Config) -> Experiment:
    return prepare_as(Experiment, config)


def prepare_as(kind: type[Kind], config: Config) -> Kind:
    given = read_given(config)
    config = with_labels(graded_by_model_in_use(given.config), kind.decided_on(given.splits))
    experiment = kind(
        config=config,
        splits=given.splits,
        template=given.template,
        base=given.base,
        seeds=given.seeds,
        current=given.current,
        fixed=given.fixed,
    )
    for role, model in experiment.models.items():
        require_named(role, model)
    require_prices(config, experiment.models)
    return experiment


def needs_analyst(directive: Directive) -> bool:
    """Under a strategy that never asks for a critique, an analyst text is for an agent to run."""
    return "analyst" in directive.texts and "analyst" in find_strategy(directive.strategy).shows


def require_named(role: str, model: ModelConfig) -> None:
    if isinstance(model, NoModel):
        key = "provider" if role == "judge.model" else ""
        agent_hint = ""
        if role == "analyst":
            agent_hint = " If the agent runs its own analyst, use strategy=sample k=1 instead."
        raise InputError(
            f"{role}: the worker is an agent, so there is no model to inherit from. "
            f"Name one, as in {'.'.join(filter(None, [role, key]))}=openai "
            f"{role}.name=<model>, or with {role}.base_url.{agent_hint}"
        )


def _grader_identity(config: GraderConfig) -> Mapping[str, Any]:
    settings = config.hashed(exclude={"timeout", "function", "model"})
    name = config.function.rpartition(":")[2] if isinstance(config.function, str) else ""
    return (
        {**settings, "function": f"{name} {source_digest(config.function)}"}
        if config.function
        else settings
    )
