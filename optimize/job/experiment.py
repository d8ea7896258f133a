"""A config with its files read and its defaults settled, and what follows from those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from directives.digest import digest
from directives.directive import Directive
from directives.surfaces import kind_of
from evaluators.models.config import ModelConfig
from evaluators.scoring.answers import normalize
from evaluators.scoring.functions import source_digest
from evaluators.scoring.graders import GraderConfig, scorers_with_models
from evaluators.strategies.builtin import find_strategy
from evaluators.tasks.origins import Origins
from evaluators.tasks.splits import Splits, data_digest
from evaluators.tasks.task import Example
from evaluators.workers.references import code_digest
from optimize.gate.config import BESIDE_THE_QUESTION
from optimize.gate.labels.questions import Labelling
from optimize.gate.protect import Protected, classes_of, protected_by, rarest_classes
from optimize.job.config import Config
from optimize.job.inputs.labelling import labelling_of
from optimize.search.config import Seed

# What a model answers does not depend on these, so a resume may change them.
_PATIENCE = {"api_key_env", "timeout", "retries", "provider"}
_JUDGES_OF_SETS = ("labels", "tool_call")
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

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values for these settings. Its texts and tasks are not read again."""
        return replace(self, config=self.config.with_settings(changes))

    @property
    def seed_directives(self) -> list[Directive]:
        return [replace(self.template, texts=seed.texts) for seed in self.seeds]

    @property
    def directive(self) -> Directive:
        """The one that a job with no search measures. For a search, its first seed."""
        return self.seed_directives[0]

    @property
    def limits(self) -> dict[str, float | None]:
        """The caps that can end a search, by their keys."""
        caps = {f"budget.{unit}": cap for unit, cap in self.config.budget.hashed().items()}
        return {**caps, "search.max_calls": self.config.search.max_calls}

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
        return self.splits.examples

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.examples, self.config.data, partial(_answer_in, self.template))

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

    @cached_property
    def models(self) -> dict[str, ModelConfig]:
        """The models that this job may call, by their config key."""
        config = self.config
        is_search = self.job == "optimize"
        directives = [*self.seed_directives, *filter(None, [self.current])]
        used = {
            "model": not config.worker.is_agent,
            "baseline": config.baseline is not None,
            "analyst": any(map(needs_analyst, directives)),
            "reflector": is_search and self.needs_writer and config.search.proposer is None,
            "teacher": is_search and config.teacher is not None,
        }
        judge = {"judge.model": config.judge_model} if config.judge.needs_model else {}
        return {**{role: getattr(config, role) for role in used if used[role]}, **judge}

    @cached_property
    def is_judged_by_model(self) -> bool:
        """As far as that can be known: a function of the user's may call one unseen."""
        judge = self.config.judge
        grader, role = (self.config.check, "check") if judge.kind == "none" else (judge, "judge")
        says_so = getattr(grader.function, "calls_a_model", False) is True
        return judge.needs_model or says_so or bool(scorers_with_models(grader, role))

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
        has_sets = config.judge.kind in _JUDGES_OF_SETS and not self.labelling
        has_cap = "max_tokens" in config.model.model_fields_set | config.typed_for_baseline
        return replace(
            protected,
            classes=(rarest_classes if has_sets else classes_of)(self.examples, labels),
            are_whole_keys=not has_sets,
            from_length=self.is_judged_by_model and not self.labelling,
            from_default_cap=not (has_cap or config.worker.is_agent),
        )

    @staticmethod
    def decided_on(splits: Splits) -> Sequence[Example]:
        """The tasks that this kind of job may decide on."""
        return splits.test

    @cached_property
    def labelling(self) -> Labelling | None:
        directives = [self.template, self.base, *self.seed_directives]
        tasks = self.decided_on(self.splits)
        return labelling_of(self.config.judge, self.config.gate, tasks, directives)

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


def needs_analyst(directive: Directive) -> bool:
    """Under a strategy that never asks for a critique, an analyst text is for an agent to run."""
    return "analyst" in directive.texts and "analyst" in find_strategy(directive.strategy).shows


def _answer_in(directive: Directive, said: str) -> str:
    return normalize(directive.normalizer, said, directive.labels) or said


def _grader_identity(config: GraderConfig) -> Mapping[str, Any]:
    settings = config.hashed(exclude={"timeout", "function", "model"})
    name = config.function.rpartition(":")[2] if isinstance(config.function, str) else ""
    return (
        {**settings, "function": f"{name} {source_digest(config.function)}"}
        if config.function
        else settings
    )
