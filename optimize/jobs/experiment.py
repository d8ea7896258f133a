"""A config with its files read and its defaults settled. All bad input is found here, before anything is written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from directives.compose import fill, placeholders
from directives.digest import digest
from directives.directive import Directive, Selector, Surface
from directives.errors import InputError
from evaluators.measure.judges import infer_labels
from evaluators.models.config import ModelConfig
from evaluators.scoring.answers import normalize
from evaluators.scoring.functions import source_digest
from evaluators.scoring.graders import GraderConfig
from evaluators.strategies.builtin import find_strategy
from evaluators.tasks.dataset import load_examples
from evaluators.tasks.splits import Splits, data_digest, split
from evaluators.tasks.task import Example
from optimize.jobs.config import Config
from optimize.jobs.texts import TextReader, overlay, promoted, starter_texts
from optimize.search.config import Seed

IMPLIED_STRATEGIES: dict[Surface, str] = {"refine": "refine", "analyst": "refine", "lenses": "diverse"}
DEFAULT_K = {"sample": 1, "diverse": 4}
FEWEST_TRAIN = FEWEST_HELDOUT = 3
# What a model answers does not depend on these, so a resume may change them.
_PATIENCE = {"api_key_env", "timeout", "retries", "provider"}


@dataclass(frozen=True)
class Experiment:
    """Candidates are `template` with other texts, and the controls run `base`. A gate job has one seed."""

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
    def examples(self) -> list[Example]:
        return [*self.splits.train, *self.splits.heldout, *self.splits.test]

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: data_digest(examples) for name, examples in self.splits.named().items()}

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that a resume may not change, each part under the name that its user knows."""
        config, template = self.config, self.template
        code = find_strategy(template.strategy)
        return {
            "job": self.job,
            "name": config.name,
            "surface": "+".join(template.surfaces),
            "strategy": template.strategy if code.is_built_in else f"{code.name} {source_digest(code.function)}",
            "k": template.k,
            "selector": template.selector,
            "normalizer": template.normalizer,
            "seed": config.seed,
            "data": digest(self.digests),
            "base": digest(self.base.texts),
            "seeds" if self.job == "optimize" else "directive": digest([one.texts for one in self.seeds], self.fixed),
            "current": self.current and self.current.fingerprint,
            "check": _grader_identity(config.check),
            "judge": _grader_identity(config.judge),
            **{
                f"{role}.{setting}": value
                for role, model in self.models.items()
                for setting, value in model.model_dump(mode="json", exclude=_PATIENCE).items()
            },
        }

    @property
    def models(self) -> dict[str, ModelConfig]:
        """The models that this job may call, by their config key."""
        texts = [seed.texts for seed in self.seeds] + ([self.current.texts] if self.current else [])
        used = {"model": True, "analyst": any("analyst" in own for own in texts), "reflector": self.job == "optimize"}
        judge = {"judge.model": self.config.judge_model} if self.config.judge.needs_model else {}
        return {**{role: getattr(self.config, role) for role in used if used[role]}, **judge}

    @property
    def question(self) -> str:
        """All that a verdict rests on beside the finalist. To change any of it is to take another look."""
        kept = ("base", "current", "check", "judge", "strategy", "model", "analyst")
        parts = {key: value for key, value in self.identity.items() if key.partition(".")[0] in kept}
        return digest(parts, self.digests["test"], self.config.gate.model_dump(exclude={"enabled", "require"}))

    @property
    def out(self) -> Path:
        search = self.config.search.model_dump(exclude={"max_calls", "patience"})
        return self.config.out or Path("runs") / f"{self.config.name}-{digest(self.identity, search)[:8]}"


def prepare(config: Config) -> Experiment:
    reader = TextReader()
    template = _template(config)
    base_texts = {"system": reader.read(config.base, ["system"], "base").get("system", "") if config.base else ""}
    standing = dict(base_texts)
    for surface in find_strategy(template.strategy).uses:
        standing |= starter_texts(surface, template.k) if surface not in config.surface else {}
    for surface, source in config.texts.items():
        standing = overlay(standing, reader.read({surface: source}, [surface], f"texts.{surface}"))
    if config.directive is None:
        seeds = reader.seeds(config.seeds, config.surface, standing, template.k)
    else:
        texts = overlay(standing, reader.read(config.directive, config.surface, "directive"))
        seeds = [Seed(config.directive if isinstance(config.directive, str) else "given text", texts)]
    current = promoted(config.current)
    if config.current and not current:
        current = replace(template, texts=overlay(standing, reader.read(config.current, config.surface, "current")))
    all_texts = [base_texts, *(seed.texts for seed in seeds), current.texts if current else {}]
    splits, labels = _load(config, [text for texts in all_texts for text in texts.values()])
    template = replace(template, labels=labels, settings={**template.settings, "fixed": reader.fixed})
    current = current and (replace(current, evidence={}) if current.version else replace(template, texts=current.texts))
    base = replace(template, texts=base_texts, strategy="sample", k=1)
    experiment = Experiment(config, splits, template, base, seeds, current, reader.fixed)
    _require_prices(experiment)
    return experiment


def _template(config: Config) -> Directive:
    strategy = _strategy(config)
    k = config.k or DEFAULT_K.get(strategy, 3)
    has_check = config.check.kind != "none"
    selector: Selector = config.selector or ("check" if has_check else "vote")
    if not has_check and config.judge.kind == "none":
        raise InputError("judge: with judge=none and check=none nothing grades an answer. Set one of them.")
    if not has_check and selector == "check" and k > 1:
        raise InputError("selector: selector=check needs a check. Set one, or use selector=vote.")
    if k == 1 and (retry := [surface for surface in config.surface if surface in ("refine", "analyst")]):
        raise InputError(f"k: surface={retry[0]} acts on attempts 2 and later, so it needs k of at least 2.")
    if k > config.gate.max_attempts:
        raise InputError(
            f"k: the controls stop at gate.max_attempts={config.gate.max_attempts}. Lower k, or raise that."
        )
    settings = {
        "model": config.model.model_dump(mode="json"),
        "analyst": config.analyst.model_dump(mode="json"),
        "check": config.check.model_dump(mode="json", by_alias=True, exclude_defaults=True),
    }
    normalizer = config.normalizer or config.judge.normalizer
    if normalizer == "label" and config.judge.kind != "label":
        raise InputError("normalizer: normalizer=label takes its classes from judge=label. Use that judge.")
    return Directive(config.name, {}, config.surface, strategy, k, selector, normalizer, (), settings)


def _strategy(config: Config) -> str:
    implied = list(dict.fromkeys(IMPLIED_STRATEGIES[one] for one in config.surface if one in IMPLIED_STRATEGIES))
    name = config.strategy or ("diverse_then_refine" if len(implied) > 1 else next(iter(implied), "sample"))
    strategy = find_strategy(name)
    shown = {*strategy.uses, *(["analyst"] if "refine" in strategy.uses else []), "system", "skills"}
    if strategy.is_built_in and (idle := [one for one in (*config.surface, *config.texts) if one not in shown]):
        remedy = f"Use strategy={IMPLIED_STRATEGIES[idle[0]]}"
        raise InputError(f"strategy: strategy={name} never shows the {idle[0]} text to a model. {remedy}.")
    return name


def _load(config: Config, texts: Iterable[str]) -> tuple[Splits, tuple[str, ...]]:
    judge = config.judge
    examples, test = load_examples(config.data, needs_answer=judge.needs_answer, numeric=judge.kind == "numeric")
    for name in sorted({name for text in texts for name in placeholders(text)}):
        for example in (*examples, *test):
            try:
                fill(f"{{{{{name}}}}}", example.task.fields)
            except InputError as error:
                raise InputError(f"{example.place}: {error}") from error
    labels = infer_labels(judge, [*examples, *test])
    stratum = (lambda example: normalize("label", example.key.answer, labels) or "") if labels else None
    splits = split(examples, config.data, test, stratum)
    for name, fewest in (("train", FEWEST_TRAIN), ("heldout", FEWEST_HELDOUT)) if config.directive is None else ():
        if len(own := splits.named()[name]) < fewest:
            rows = f" ({'; '.join(example.place for example in own)})" if own else ""
            raise InputError(
                f"data.split: the {name} split has {len(own)} of the {len(examples)} tasks{rows}, and a search needs "
                f"{fewest}. Add tasks or change the split. Duplicates, and tasks of one family, stay together."
            )
    return splits, labels


def _require_prices(experiment: Experiment) -> None:
    for role, model in experiment.models.items():
        if experiment.config.budget.usd and model.price is None:
            raise InputError(
                f'budget.usd cannot be kept without the price of "{model.name}". '
                f"Add '{role}.price=[in,out]', in dollars for a million prompt and completion tokens."
            )


def _grader_identity(config: GraderConfig) -> Mapping[str, Any]:
    settings = config.model_dump(mode="json", exclude={"timeout", "function", "model"}, exclude_defaults=True)
    name = config.function.rpartition(":")[2] if isinstance(config.function, str) else ""
    return {**settings, "function": f"{name} {source_digest(config.function)}"} if config.function else settings
